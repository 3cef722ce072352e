import { closeSync, mkdirSync, openSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Dialect, SqliteDialect, type SqliteStatement } from "kysely";
import Database from "libsql";
import { textAt } from "../core/json.ts";
import { LIMITS } from "../core/limits.ts";

const CACHED_STATEMENTS = 200;

export async function openSqlite(file: string): Promise<Dialect> {
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  createPrivately(file);
  const database = new Database(file);
  // NORMAL survives the death of any process. A power cut can cost the last commits, but damages nothing.
  database.exec(`pragma busy_timeout = ${LIMITS.ledgerBusyMs}; pragma synchronous = normal`);
  await useWriteAheadLog(database);

  const statements = new Map<string, SqliteStatement>();
  const prepare = (sql: string): SqliteStatement => {
    if (statements.size > CACHED_STATEMENTS) statements.clear();
    // A deferred transaction that reads first fails at once, with no wait, if another process has written since.
    const statement =
      statements.get(sql) ?? (database.prepare(sql === "begin" ? "begin immediate" : sql) as SqliteStatement);
    statements.set(sql, statement);
    // SQLite rolls back by itself on a full disk, and a second rollback would hide that error behind its own.
    return sql === "rollback" && !database.inTransaction ? prepare("select 1") : statement;
  };
  return new SqliteDialect({ database: { prepare, close: () => database.close() } });
}

/** SQLite gives its log files the mode of this one. An existing file is not opened: closing it would drop our locks. */
function createPrivately(file: string): void {
  try {
    closeSync(openSync(file, "wx", 0o600));
  } catch (error) {
    if (textAt(error, "code") !== "EEXIST") throw error;
  }
}

/** This one statement ignores the busy timeout when several processes make the file at once. */
async function useWriteAheadLog(database: Database.Database): Promise<void> {
  for (const deadline = Date.now() + LIMITS.ledgerBusyMs; ; await sleep(LIMITS.ledgerPollMs)) {
    try {
      database.exec("pragma journal_mode = wal");
      return;
    } catch (error) {
      if (!textAt(error, "code")?.startsWith("SQLITE_BUSY") || Date.now() > deadline) throw error;
    }
  }
}
