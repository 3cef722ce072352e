import { statSync } from "node:fs";
import { dirname } from "node:path";
import { DatabaseSync, type DatabaseSyncInstance } from "@photostructure/sqlite";
import { Kysely, SqliteAdapter, SqliteIntrospector, SqliteQueryCompiler, sql } from "kysely";
import { LIMITS } from "../core/limits.ts";
import { driverFor } from "./driver.ts";
import type { Store } from "./migrations.ts";
import { Reserve } from "./reserve.ts";
import { withoutMerging } from "./search/sqlite-purge.ts";
import { SharedSync } from "./shared-sync.ts";
import { compact } from "./sqlite-compact.ts";
import { isLocked, SqliteConnection, type Sync, whenUnlocked } from "./sqlite-connection.ts";
import { createPrivately, SqliteFiles } from "./sqlite-files.ts";
import type { Tables } from "./tables.ts";

export async function openSqlite(file: string): Promise<Store> {
  createPrivately(file);
  const reserve = new Reserve(dirname(file));
  reserve.prepare();
  const database = new DatabaseSync(file);
  await whenUnlocked(() => setUp(database, file)).catch((error) => {
    database.close();
    throw error;
  });
  const connection = new SqliteConnection(database, new SqliteFiles(file));
  const close = (): Promise<void> => {
    reserve.takeBack();
    return connection.close();
  };
  const db = kyselyOn(connection, "full", close);
  return {
    dialect: "sqlite",
    db,
    sharedSync: new SharedSync(db),
    unsynced: kyselyOn(connection, "normal", close),
    clock: sql<number>`cast(round(unixepoch('subsec') * 1000) as integer)`,
    hasFormat: async (db) => (await sql`select 1 from sqlite_master where name = 'format'`.execute(db)).rows.length > 0,
    // Every transaction here begins with the write lock.
    lock: async () => {},
    foreignVersion: () => connection.pragma("data_version"),
    expectMany: () => connection.expectMany(),
    makeRoom: () => reserve.release(),
    deleting: withoutMerging,
    compact: () => compact(db, connection, database, reserve),
  };
}

export function isLedger(file: string): boolean {
  let database: DatabaseSyncInstance | undefined;
  try {
    database = new DatabaseSync(file, { timeout: LIMITS.ledgerBusyMs });
    return database.prepare("select 1 from sqlite_master where name in ('format', 'events')").all().length === 2;
  } catch (error) {
    if (isLocked(error)) throw error;
    return false;
  } finally {
    database?.close();
  }
}

function setUp(database: DatabaseSyncInstance, file: string): void {
  // Only a file with no pages yet can be given the means to shrink.
  if (statSync(file).size === 0) database.exec("pragma auto_vacuum = incremental");
  // On macOS, a plain sync stops at the drive's cache. The read makes the log's files.
  database.exec(`pragma journal_mode = wal; pragma secure_delete = fast; pragma fullfsync = on;
    select 1 from sqlite_master limit 1`);
}

function kyselyOn(connection: SqliteConnection, sync: Sync, close: () => Promise<void>): Kysely<Tables> {
  return new Kysely<Tables>({
    dialect: {
      createAdapter: () => new SqliteAdapter(),
      createIntrospector: (db) => new SqliteIntrospector(db),
      createQueryCompiler: () => new SqliteQueryCompiler(),
      createDriver: () => driverFor(async () => connection.link(sync), close),
    },
  });
}
