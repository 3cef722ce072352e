import type { DatabaseSyncInstance } from "@photostructure/sqlite";
import type { Kysely } from "kysely";
import { messageOf } from "../core/failure.ts";
import { numberAt } from "../core/json.ts";
import type { Reserve } from "./reserve.ts";
import { purgeIndex } from "./search/sqlite-purge.ts";
import { isLocked, LOCKED, type SqliteConnection } from "./sqlite-connection.ts";
import type { Tables } from "./tables.ts";

const PAGES_PER_STEP = 256;
/** Nobody else can write while the file is rebuilt. */
const MOST_REBUILT_BYTES = 16 * 1024 * 1024;

/** Gives the space of deleted rows back to the disk, and takes their text out of the files. */
export async function compact(
  db: Kysely<Tables>,
  connection: SqliteConnection,
  database: DatabaseSyncInstance,
  reserve: Reserve,
): Promise<void> {
  const exec = (text: string): Promise<void> => connection.use(() => database.exec(text));
  await purgeIndex(db, connection, database).catch(unlessInTheWay);
  // In steps, which keeps the log small enough for a nearly full disk and lets other writers in.
  for (let left = await connection.pragma("freelist_count"); left > 0; left -= PAGES_PER_STEP) {
    await exec(`pragma incremental_vacuum(${PAGES_PER_STEP})`);
    await connection.checkpoint();
  }
  if (!(await connection.checkpoint())) return;
  reserve.spent();
  // A row that SQLite has once moved to another page can have left a piece behind, which only this removes.
  if ((await connection.pragma("page_count")) * (await connection.pragma("page_size")) <= MOST_REBUILT_BYTES)
    await exec("pragma temp_store = memory; vacuum").catch(unlessInTheWay);
  const emptyLog = (): void => {
    // This pragma tells of a lock in its row, and not by an error.
    if (numberAt(database.prepare("pragma wal_checkpoint(truncate)").get(), "busy")) throw new Error(LOCKED);
  };
  await connection.use(emptyLog).catch(unlessInTheWay);
}

/** The rows are deleted all the same. */
function unlessInTheWay(error: unknown): void {
  if (!isLocked(error) && !messageOf(error).includes("disk is full")) throw error;
}
