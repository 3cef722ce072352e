// The queries that every turn makes.
import { type RawBuilder, type Selectable, sql } from "kysely";
import { type Prepared, prepared } from "./prepared.ts";
import type { Tables } from "./tables.ts";
import { type Claim, fence } from "./writing.ts";

interface OfSession {
  session: string;
}

interface OfRun {
  id: string;
}

/** What is absent stays as it is. */
interface Advance extends Claim {
  count: number;
  commit: string;
  updated_at?: number;
  workspace?: string;
  selection?: string;
  grants?: string;
  holder?: null;
  ifUnheldAt?: string;
}

/** The session as its claimant saw it, and what the claimant asks for. */
interface Bid extends Claim {
  heldUntil: number;
  lastCommit: string;
  holder: string;
  leaseMs: number;
}

/** The two that read the database's clock. */
export interface LeaseQueries {
  selectSession: Prepared<OfSession, Selectable<Tables["sessions"]> & { now: number }>;
  takeNextEpoch: Prepared<Bid>;
}

export function leaseQueries(clock: RawBuilder<number>): LeaseQueries {
  return {
    selectSession: prepared((db, { session }) =>
      db.selectFrom("sessions").selectAll().select(clock.as("now")).where("name", "=", session),
    ),
    takeNextEpoch: prepared((db, { heldUntil, lastCommit, holder, leaseMs, ...claim }) =>
      db
        .updateTable("sessions")
        .set((row) => ({ epoch: row("epoch", "+", 1), holder, held_until: sql<number>`${clock} + ${leaseMs}` }))
        .where(fence(claim))
        .where("held_until", "=", heldUntil)
        .where("last_commit", "=", lastCommit),
    ),
  };
}

export const selectLaunches = prepared((db, { session }: Partial<OfSession>) => {
  const query = db.selectFrom("launches").selectAll();
  return session === undefined ? query : query.where("session", "=", session);
});

export const selectLaunchHolders = prepared((db) => db.selectFrom("launches").select("holder").distinct());

export const selectOpenRuns = prepared((db, { session }: Partial<OfSession>) => {
  const query = db.selectFrom("runs").selectAll().where("outcome", "is", null);
  return session === undefined ? query : query.where("session", "=", session);
});

export const selectMessages = prepared((db, { session }: OfSession) =>
  db
    .selectFrom("messages")
    .select(["id", "position", "state", "data"])
    .where("session", "=", session)
    .orderBy("position"),
);

export const advanceSession = prepared(
  (db, { session, key, epoch, count, commit, ifUnheldAt, ...columns }: Advance) => {
    const query = db
      .updateTable("sessions")
      .set((row) => ({ last_seq: row("last_seq", "+", count), last_commit: commit, ...columns }))
      .where(fence({ session, key, epoch }))
      .where("last_commit", "!=", commit)
      .returning(["last_seq", "selection"]);
    return ifUnheldAt === undefined ? query : query.where("holder", "is", null).where("last_commit", "=", ifUnheldAt);
  },
);

export const insertEvent = prepared((db, row: Tables["events"]) => db.insertInto("events").values(row));

export const insertInput = prepared((db, row: Tables["inputs"]) =>
  db
    .insertInto("inputs")
    .values(row)
    .onConflict((conflict) => conflict.doNothing()),
);

export const insertRun = prepared((db, row: OfRun & OfSession & { first_seq: number }) =>
  db.insertInto("runs").values({ ...row, prompted: 0, crashes: 0 }),
);

export const updateRun = prepared((db, { id, ...columns }: OfRun & Partial<Tables["runs"]>) =>
  db.updateTable("runs").set(columns).where("id", "=", id),
);

export const setFirstTitle = prepared((db, { session, title }: OfSession & { title: string }) =>
  db.updateTable("sessions").set({ title }).where("name", "=", session).where("title", "is", null),
);

function put(table: "conversations" | "states"): Prepared<Tables[typeof table]> {
  return prepared((db, row) =>
    db
      .insertInto(table)
      .values(row)
      .onConflict((conflict) => conflict.columns(["session", "agent"]).doUpdateSet({ data: row.data })),
  );
}

export const putConversation = put("conversations");
export const putState = put("states");
