// FTS5 only marks a passage as deleted, until the part that has its terms is written anew. Its `secure-delete` does
// not change that for a `contentless_delete` table.
import { setTimeout as sleep } from "node:timers/promises";
import type { DatabaseSyncInstance } from "@photostructure/sqlite";
import { type Kysely, sql } from "kysely";
import { numberAt } from "../../core/json.ts";
import { LIMITS } from "../../core/limits.ts";
import type { SqliteConnection } from "../sqlite-connection.ts";
import type { Tables } from "../tables.ts";

const MERGED_PAGES = 64;
/** A merge can stop short while another process adds to the index. */
const MOST_MERGES = 3;
const WORK_MS = 100;
/** Each process that waits for the lock tries for it in this time. */
const REST_MS = LIMITS.ledgerPollMs + 5;

/** FTS5 keeps those marks in pages with the highest ids. */
const MARKS = "select 1 from passage_terms_data where id >= 1 << 53";
/** FTS5's default. */
const AUTOMERGE = 4;

/** FTS5 would merge in the same commit, and could write far more than a full disk has room for. */
export async function withoutMerging(tx: Kysely<Tables>, change: () => Promise<unknown>): Promise<void> {
  const mergeAt = (parts: number): Promise<unknown> =>
    sql`insert into passage_terms (passage_terms, rank) values ('automerge', ${sql.lit(parts)})`.execute(tx);
  await mergeAt(0);
  await change();
  await mergeAt(AUTOMERGE);
}

/**
 * A merge of a lone part adds a level to the index, and FTS5 cannot read one with over 2,000. With a second part it
 * keeps to 65, and begins anew a merge that is half done. No passage has this id.
 */
function addPart(tx: Kysely<Tables>): Promise<void> {
  return withoutMerging(tx, async () => {
    await sql`insert into passage_terms (rowid, terms) values (0, 'x')`.execute(tx);
    await sql`delete from passage_terms where rowid = 0`.execute(tx);
  });
}

/** Takes the terms of deleted passages out of the search index, in steps between which others can write. */
export async function purgeIndex(
  db: Kysely<Tables>,
  connection: SqliteConnection,
  database: DatabaseSyncInstance,
): Promise<void> {
  const changes = (): number => numberAt(database.prepare("select total_changes() as count").get(), "count") ?? 0;
  // A negative count begins a merge of all parts, and a positive one goes on. One that did work has changed two rows.
  const merge = async (pages: number): Promise<boolean> => {
    // Otherwise the log would take all of the room that was made on a full disk.
    await connection.checkpoint();
    return connection.use(() => {
      const before = changes();
      database.exec(`insert into passage_terms (passage_terms, rank) values ('merge', ${pages})`);
      return changes() - before >= 2;
    });
  };
  let restedAt = performance.now();
  for (let count = 0; count < MOST_MERGES && (await connection.use(() => database.prepare(MARKS).get())); count++) {
    await db.transaction().execute(addPart);
    for (let pages = -MERGED_PAGES; await merge(pages); pages = MERGED_PAGES) {
      const rests = performance.now() - restedAt > WORK_MS;
      await sleep(rests ? REST_MS : 0);
      if (rests) restedAt = performance.now();
    }
  }
}
