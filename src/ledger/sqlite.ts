import { closeSync, mkdirSync, openSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type DatabaseConnection, Kysely, SqliteDialect, SqliteDriver, type SqliteStatement, sql } from "kysely";
import type Database from "libsql";
import { numberAt, textAt } from "../core/json.ts";
import { LIMITS } from "../core/limits.ts";
import { deferred } from "../core/waiting.ts";
import { loadLibsql } from "./libsql.ts";
import type { Store } from "./migrations.ts";
import { Reserve } from "./reserve.ts";
import type { Tables } from "./tables.ts";

const CACHED_STATEMENTS = 200;
const PAGES_PER_STEP = 256;

/**
 * All connections of this process take turns. SQLite waits for a lock by blocking the thread, so one connection
 * would keep another from ever finishing the transaction that it waits for.
 */
class TurnTakingDriver extends SqliteDriver {
  static #last: Promise<void> = Promise.resolve();
  #turn = deferred();

  override async acquireConnection(): Promise<DatabaseConnection> {
    const [before, turn] = [TurnTakingDriver.#last, deferred()];
    TurnTakingDriver.#last = turn.promise;
    await before;
    this.#turn = turn;
    return super.acquireConnection();
  }

  override async releaseConnection(): Promise<void> {
    await super.releaseConnection();
    this.#turn.resolve();
  }
}

export async function openSqlite(file: string): Promise<Store> {
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  createPrivately(file);
  const reserve = new Reserve(dirname(file));
  reserve.prepare();
  const database = new (loadLibsql())(file);
  // NORMAL survives the death of any process. A power cut can cost the last commits, but damages nothing.
  database.exec(`pragma busy_timeout = ${LIMITS.ledgerBusyMs}; pragma synchronous = normal`);
  database.exec("pragma secure_delete = fast");
  await useWriteAheadLog(database, file);

  const statements = new Map<string, SqliteStatement>();
  const prepare = (text: string): SqliteStatement => {
    if (statements.size > CACHED_STATEMENTS) statements.clear();
    // A deferred transaction that reads first fails at once, with no wait, if another process has written since.
    const statement = statements.get(text) ?? compile(database, text === "begin" ? "begin immediate" : text);
    statements.set(text, statement);
    // SQLite rolls back by itself on a full disk, and a second rollback would hide that error behind its own.
    return text === "rollback" && !database.inTransaction ? prepare("select 1") : statement;
  };
  const config = { database: { prepare, close: () => database.close() } };
  const dialect = Object.assign(new SqliteDialect(config), { createDriver: () => new TurnTakingDriver(config) });
  return {
    db: new Kysely<Tables>({ dialect }),
    clock: sql<number>`cast(round(unixepoch('subsec') * 1000) as integer)`,
    hasFormat: async (db) => (await sql`select 1 from sqlite_master where name = 'format'`.execute(db)).rows.length > 0,
    // Every transaction here begins with the write lock.
    lock: async () => {},
    foreignVersion: () => numberAt(prepare("pragma data_version").all([])[0], "data_version"),
    makeRoom: () => reserve.release(),
    compact: () => compact(database),
  };
}

export function isLedger(file: string): boolean {
  let database: Database.Database | undefined;
  try {
    database = new (loadLibsql())(file, { timeout: LIMITS.ledgerBusyMs });
    return database.prepare("select 1 from sqlite_master where name in ('format', 'events')").all().length === 2;
  } catch (error) {
    if (textAt(error, "code")?.startsWith("SQLITE_BUSY")) throw error;
    return false;
  } finally {
    database?.close();
  }
}

/** libsql works out `reader` anew each time that it is asked. */
function compile(database: Database.Database, text: string): SqliteStatement {
  const statement = database.prepare(text) as SqliteStatement;
  return Object.defineProperty(statement, "reader", { value: statement.reader });
}

/** In steps, which keeps the log small enough for a nearly full disk and lets other writers in. */
function compact(database: Database.Database): void {
  const freePages = (): number => numberAt(database.prepare("pragma freelist_count").all()[0], "freelist_count") ?? 0;
  for (let steps = Math.ceil(freePages() / PAGES_PER_STEP); steps > 0; steps--) {
    database.exec(`pragma incremental_vacuum(${PAGES_PER_STEP}); pragma wal_checkpoint(passive)`);
  }
  database.exec("pragma wal_checkpoint(truncate)");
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
async function useWriteAheadLog(database: Database.Database, file: string): Promise<void> {
  for (const deadline = Date.now() + LIMITS.ledgerBusyMs; ; await sleep(LIMITS.ledgerPollMs)) {
    try {
      // Only a file with no pages yet can be given the means to shrink.
      if (statSync(file).size === 0) database.exec("pragma auto_vacuum = incremental");
      database.exec("pragma journal_mode = wal");
      return;
    } catch (error) {
      if (!textAt(error, "code")?.startsWith("SQLITE_BUSY") || Date.now() > deadline) throw error;
    }
  }
}
