import { type Compilable, CompiledQuery, type Kysely } from "kysely";
import type { Claim, Draft } from "./ledger.ts";
import type { Tables } from "./tables.ts";
import { fence } from "./writing.ts";

/** Streamed text of one session, which changes nothing but the history. */
export interface Pieces {
  claim: Claim;
  drafts: readonly Draft[];
  commit: string;
  now: number;
}

/** Builds a query once, with each value's name in its place. Building it for each chunk costs more than running it. */
function template<Name extends string>(
  build: (slot: (name: Name) => never) => Compilable,
): (values: Record<Name, unknown>) => CompiledQuery {
  const { sql, parameters } = build((name) => name as never).compile();
  return (values) =>
    CompiledQuery.raw(
      sql,
      parameters.map((name) => values[name as Name]),
    );
}

/** Gives what stores many sessions' pieces in one transaction, each under its own fence. A fenced one gets nothing. */
export function pieceWriter(db: Kysely<Tables>): (group: Pieces[]) => Promise<(number | undefined)[]> {
  const advance = template<"count" | "commit" | "now" | keyof Claim>((slot) =>
    db
      .updateTable("sessions")
      .set((row) => ({
        last_seq: row("last_seq", "+", slot("count")),
        last_commit: slot("commit"),
        updated_at: slot("now"),
      }))
      .where(fence({ session: slot("session"), key: slot("key"), epoch: slot("epoch") }))
      .where("last_commit", "!=", slot("commit"))
      .returning("last_seq"),
  );
  const insert = template<keyof Tables["events"]>((slot) =>
    db.insertInto("events").values({
      session: slot("session"),
      seq: slot("seq"),
      run: slot("run"),
      at: slot("at"),
      type: slot("type"),
      data: slot("data"),
    }),
  );
  return (group) =>
    db.transaction().execute(async (tx) => {
      const ends: (number | undefined)[] = [];
      for (const { claim, drafts, commit, now } of group) {
        const { rows } = await tx.executeQuery(advance({ ...claim, count: drafts.length, commit, now }));
        const lastSeq = (rows[0] as { last_seq: number } | undefined)?.last_seq;
        ends.push(lastSeq);
        if (lastSeq === undefined) continue;
        for (const [
          index,
          {
            run,
            body: { type, ...data },
          },
        ] of drafts.entries()) {
          const seq = lastSeq - drafts.length + 1 + index;
          await tx.executeQuery(
            insert({ session: claim.session, seq, run, at: now, type, data: JSON.stringify(data) }),
          );
        }
      }
      return ends;
    });
}
