import { type Compilable, CompiledQuery, type Kysely } from "kysely";
import type { Claim, Draft } from "./ledger.ts";
import type { Tables } from "./tables.ts";
import { fence } from "./writing.ts";

/** Streamed text of one session, which changes nothing but the history. */
export interface Pieces {
  claim: Claim;
  drafts: readonly Draft[];
  /** The position that its holder last wrote. Asking the database for that would double the cost. */
  afterSeq: number;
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

/** Gives what stores many sessions' pieces in one transaction, each under its own fence. It says which it stored. */
export function pieceWriter(db: Kysely<Tables>): (group: Pieces[]) => Promise<boolean[]> {
  const advance = template<"afterSeq" | "lastSeq" | "commit" | "now" | keyof Claim>((slot) =>
    db
      .updateTable("sessions")
      .set({ last_seq: slot("lastSeq"), last_commit: slot("commit"), updated_at: slot("now") })
      .where(fence({ session: slot("session"), key: slot("key"), epoch: slot("epoch") }))
      .where("last_seq", "=", slot("afterSeq")),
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
      const stored: boolean[] = [];
      for (const { claim, drafts, afterSeq, commit, now } of group) {
        const head = advance({ ...claim, afterSeq, lastSeq: afterSeq + drafts.length, commit, now });
        const isOurs = Boolean((await tx.executeQuery(head)).numAffectedRows);
        stored.push(isOurs);
        for (const [index, { run, body }] of isOurs ? drafts.entries() : []) {
          const { type, ...data } = body;
          const row = { session: claim.session, seq: afterSeq + 1 + index, run, at: now, type };
          await tx.executeQuery(insert({ ...row, data: JSON.stringify(data) }));
        }
      }
      return stored;
    });
}
