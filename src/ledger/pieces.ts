import { CompiledQuery, type Kysely } from "kysely";
import { type Batch, rowsOf } from "./batch.ts";
import type { Tables } from "./tables.ts";

/** Few sizes of statement keep SQLite's prepared ones in use. */
const MOST_ROWS = 64;

/** Streamed text of one session, which changes nothing but the history. */
export interface Pieces extends Batch {
  /** The position that its holder last wrote. Asking the database for that would double the cost. */
  afterSeq: number;
}

/** `count` rows of parameters, as both databases take them. Building these with Kysely costs more than running them. */
function slots(count: number, types: string[], mark: (at: number) => string): string {
  const row = (at: number): string =>
    `(${types.map((type, column) => `cast(${mark(at * types.length + column + 1)} as ${type})`)})`;
  return Array.from({ length: count }, (_, at) => row(at)).join();
}

/** Gives what stores many sessions' pieces in one transaction, each under its own fence. It says which it stored. */
export function pieceWriter(db: Kysely<Tables>, mark: (at: number) => string): (group: Pieces[]) => Promise<boolean[]> {
  const statement = (head: string, types: string[], tail: string) => {
    const texts: string[] = [];
    return async <Row>(tx: Kysely<Tables>, rows: unknown[][]): Promise<Row[]> => {
      const results: Row[] = [];
      while (rows.length > 0) {
        const some = rows.splice(0, MOST_ROWS);
        texts[some.length] ??= `${head} values ${slots(some.length, types, mark)} ${tail}`;
        results.push(
          ...(await tx.executeQuery<Row>(CompiledQuery.raw(texts[some.length] as string, some.flat()))).rows,
        );
      }
      return results;
    };
  };
  const advance = statement(
    "with heads (of_name, of_key, of_epoch, after_seq, new_seq, new_commit, new_at) as (",
    ["text", "text", "bigint", "bigint", "bigint", "text", "bigint"],
    `) update sessions set last_seq = new_seq, last_commit = new_commit, updated_at = new_at from heads
      where name = of_name and key = of_key and epoch = of_epoch and last_seq = after_seq returning last_commit`,
  );
  const insert = statement(
    "insert into events (session, seq, run, at, type, data)",
    ["text", "bigint", "text", "bigint", "text", "text"],
    "",
  );
  return (group) =>
    db.transaction().execute(async (tx) => {
      const heads = group.map(({ claim: { session, key, epoch }, afterSeq, drafts, commit, now }) => {
        return [session, key, epoch, afterSeq, afterSeq + drafts.length, commit, now];
      });
      const advanced = await advance<{ last_commit: string }>(tx, heads);
      const ours = new Set(advanced.map((row) => row.last_commit));
      const rows = group.flatMap((pieces) => (ours.has(pieces.commit) ? rowsOf(pieces, pieces.afterSeq) : []));
      await insert(tx, rows.map(Object.values));
      return group.map(({ commit }) => ours.has(commit));
    });
}
