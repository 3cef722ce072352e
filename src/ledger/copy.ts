import { type Kysely, sql } from "kysely";
import { Refusal } from "../core/failure.ts";
import { textAt } from "../core/json.ts";
import { LIMITS } from "../core/limits.ts";
import type { Store } from "./migrations.ts";
import type { Tables } from "./tables.ts";

const UNIQUE_VIOLATION = "23505";

/** The others describe the store itself, processes that have ended, or the search index, which is made again. */
type Kept = Exclude<keyof Tables, "format" | "commands" | "launches" | "workers" | "passages">;

/** Each table, with the rows to copy at a time: fewer where they can be large. */
const PAGES: Record<Kept, number> = {
  ...{ sessions: 500, runs: 500, tickets: 500, inputs: 500, served: 500, tokens: 500, resources: 500 },
  usage: 500,
  ...{ events: LIMITS.eventsPerPage, conversations: 64, states: 64, messages: 8, state_files: 8 },
};

/** From SQLite to PostgreSQL, in one transaction on each side. Gives the number of rows of each table. */
export function copyStore(from: Store, to: Store): Promise<Partial<Record<Kept, number>>> {
  const copy = async (source: Kysely<Tables>, target: Kysely<Tables>): Promise<Partial<Record<Kept, number>>> => {
    const counts: Partial<Record<Kept, number>> = {};
    for (const [table, size] of Object.entries(PAGES) as [Kept, number][]) {
      counts[table] = 0;
      for (let after: number | undefined = 0; after !== undefined; ) {
        const page = sql<Record<string, unknown> & { rowid: number }>`
          select rowid, * from ${sql.table(table)} where rowid > ${after} order by rowid limit ${size}`;
        const rows: { rowid: number; indexed_seq?: number }[] = (await page.execute(source)).rows;
        const values = rows.map(({ rowid: _, indexed_seq: __, ...row }) => row);
        if (rows.length > 0)
          await target
            .insertInto(table)
            .values(values as never)
            .execute();
        counts[table] += rows.length;
        after = rows.at(-1)?.rowid;
      }
    }
    return counts;
  };
  return from.db
    .transaction()
    .execute((source) => to.db.transaction().execute((target) => copy(source, target)))
    .catch((error) => {
      if (textAt(error, "code") !== UNIQUE_VIOLATION) throw error;
      const clash = /=\((.*)\) already/s.exec(textAt(error, "detail") ?? "")?.[1];
      throw new Refusal(`The database has "${clash}" among its ${textAt(error, "table")} already. Nothing was copied.`);
    });
}
