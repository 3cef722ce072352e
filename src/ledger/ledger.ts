import { Kysely, type Selectable, type Transaction } from "kysely";
import type { EventBody, LedgerEvent, Outcome } from "../core/events.ts";
import { messageOf, Refusal } from "../core/failure.ts";
import type { JsonObject } from "../core/json.ts";
import { LIMITS } from "../core/limits.ts";
import type { Selection } from "../core/selection.ts";
import { migrate } from "./migrations.ts";
import { openSqlite } from "./sqlite.ts";
import type { Tables } from "./tables.ts";

// Six values a row, far below either database's limit on parameters.
const ROWS_PER_INSERT = 500;

export interface SessionRecord {
  name: string;
  key: string;
  workspace: string;
  selection: Selection;
  createdAt: number;
  updatedAt: number;
  lastSeq: number;
  epoch: number;
  holder: string | null;
  heldUntil: number;
}

/** The right to write a session's history. It ends when anyone takes a later epoch. */
export interface Claim {
  session: string;
  epoch: number;
}

export class ClaimLost extends Error {
  constructor(session: string) {
    super(`Another Gangway process has taken over the session ${session}.`);
  }
}

export interface Draft {
  run: string | null;
  body: EventBody;
}

/** What one agent has of a session. */
export interface Conversation {
  agent: string;
  /** The agent's own id for it. */
  id: string;
  workspace: string;
  /** The agent knows the history up to here. */
  seenSeq: number;
  /** The models and options that the agent offered, for when a restored session does not repeat them. */
  offers: JsonObject;
  /** A digest of the standing prompt, where that had to be sent as part of a prompt. */
  instructed?: string;
}

/** Stored with a batch of events, all or nothing. */
export interface Changes {
  session?: Pick<SessionRecord, "workspace" | "selection">;
  /** Without `seenSeq`, the agent has seen all of this batch. */
  conversation?: Omit<Conversation, "seenSeq"> & { seenSeq?: number };
  release?: boolean;
}

export type LaunchRecord = Tables["launches"];

/** The record of every session. Several processes may use one at the same time. */
export class Ledger {
  private constructor(private readonly db: Kysely<Tables>) {}

  static async open(file: string): Promise<Ledger> {
    try {
      const db = new Kysely<Tables>({ dialect: await openSqlite(file) });
      await migrate(db);
      return new Ledger(db);
    } catch (error) {
      throw error instanceof Refusal ? error : new Refusal(`The ledger ${file} cannot be opened: ${messageOf(error)}`);
    }
  }

  close(): Promise<void> {
    return this.db.destroy();
  }

  async session(name: string): Promise<SessionRecord | undefined> {
    const row = await this.db.selectFrom("sessions").selectAll().where("name", "=", name).executeTakeFirst();
    return row && toSession(row);
  }

  /** Newest first, each with the outcome of its last run: `null` while that is open or there is none. */
  async sessions(): Promise<(SessionRecord & { outcome: Outcome | null })[]> {
    const rows = await this.db
      .selectFrom("sessions")
      .selectAll()
      .select((query) =>
        query
          .selectFrom("runs")
          .select("outcome")
          .whereRef("runs.session", "=", "sessions.name")
          .orderBy("first_seq", "desc")
          .limit(1)
          .as("outcome"),
      )
      .orderBy("updated_at", "desc")
      .execute();
    return rows.map((row) => ({ ...toSession(row), outcome: row.outcome as Outcome | null }));
  }

  /** Makes the session unless one of that name exists. */
  async createSession(name: string, workspace: string, selection: Selection): Promise<void> {
    const now = Date.now();
    const fresh = { created_at: now, updated_at: now, last_seq: 0, epoch: 0, holder: null, held_until: 0 };
    await this.db
      .insertInto("sessions")
      .values({ name, key: crypto.randomUUID(), workspace, selection: JSON.stringify(selection), ...fresh })
      .onConflict((conflict) => conflict.doNothing())
      .execute();
  }

  /** Takes the next epoch, unless someone else has taken or renewed the claim since `seen` was read. */
  async claim(seen: SessionRecord, holder: string, leaseMs: number): Promise<Claim | undefined> {
    const epoch = seen.epoch + 1;
    const { numUpdatedRows } = await this.db
      .updateTable("sessions")
      .set({ epoch, holder, held_until: Date.now() + leaseMs })
      .where("name", "=", seen.name)
      .where("epoch", "=", seen.epoch)
      .where("held_until", "=", seen.heldUntil)
      .executeTakeFirst();
    return numUpdatedRows > 0 ? { session: seen.name, epoch } : undefined;
  }

  async renew({ session, epoch }: Claim, leaseMs: number): Promise<void> {
    const { numUpdatedRows } = await this.db
      .updateTable("sessions")
      .set({ held_until: Date.now() + leaseMs })
      .where("name", "=", session)
      .where("epoch", "=", epoch)
      .executeTakeFirst();
    if (numUpdatedRows === 0n) throw new ClaimLost(session);
  }

  /** Numbers and stores events. The epoch is checked in the same transaction, so a stale holder writes nothing. */
  append({ session, epoch }: Claim, drafts: readonly Draft[], changes: Changes = {}): Promise<LedgerEvent[]> {
    return this.db.transaction().execute(async (tx) => {
      const now = Date.now();
      const head = await tx
        .updateTable("sessions")
        .set((row) => ({
          last_seq: row("last_seq", "+", drafts.length),
          updated_at: now,
          ...(changes.session && { ...changes.session, selection: JSON.stringify(changes.session.selection) }),
          ...(changes.release && { holder: null }),
        }))
        .where("name", "=", session)
        .where("epoch", "=", epoch)
        .returning("last_seq")
        .execute();
      if (!head[0]) throw new ClaimLost(session);
      const lastSeq = Number(head[0].last_seq);
      const firstSeq = lastSeq - drafts.length + 1;

      const rows = drafts.map(({ run, body: { type, ...data } }, index) => {
        return { session, seq: firstSeq + index, run, at: now, type, data: JSON.stringify(data) };
      });
      for (let start = 0; start < rows.length; start += ROWS_PER_INSERT) {
        await tx
          .insertInto("events")
          .values(rows.slice(start, start + ROWS_PER_INSERT))
          .execute();
      }
      const at = new Date(now).toISOString();
      const events = drafts.map(({ run, body }, index) => ({ seq: firstSeq + index, session, run, at, ...body }));
      for (const event of events) if (event.run) await trackRun(tx, event.run, event);
      if (changes.conversation)
        await saveConversation(tx, session, {
          ...changes.conversation,
          seenSeq: changes.conversation.seenSeq ?? lastSeq,
        });
      return events;
    });
  }

  /** One page of the events after `afterSeq`, oldest first. */
  async events(session: string, afterSeq: number): Promise<LedgerEvent[]> {
    const query = this.db.selectFrom("events").selectAll().where("session", "=", session).where("seq", ">", afterSeq);
    return (await query.orderBy("seq").limit(LIMITS.eventsPerPage).execute()).map(toEvent);
  }

  /** The events of these types between two positions, newest first. */
  async *backwards(
    session: string,
    types: EventBody["type"][],
    afterSeq: number,
    beforeSeq: number,
  ): AsyncGenerator<LedgerEvent> {
    const query = this.db.selectFrom("events").selectAll().where("session", "=", session).where("type", "in", types);
    // Most readers want only the last few, so pages start small.
    for (let before = beforeSeq, size = 1; ; size = Math.min(size * 4, LIMITS.eventsPerPage)) {
      const page = await query
        .where("seq", ">", afterSeq)
        .where("seq", "<", before)
        .orderBy("seq", "desc")
        .limit(size)
        .execute();
      yield* page.map(toEvent);
      const last = page[size - 1];
      if (!last) return;
      before = last.seq;
    }
  }

  /** Runs that have not ended, in one session or in all. */
  openRuns(session?: string): Promise<Pick<Tables["runs"], "id" | "session" | "prompted">[]> {
    const query = this.db.selectFrom("runs").select(["id", "session", "prompted"]).where("outcome", "is", null);
    return (session === undefined ? query : query.where("session", "=", session)).execute();
  }

  async conversation(session: string, agent: string): Promise<Conversation | undefined> {
    const query = this.db.selectFrom("conversations").select("data");
    const row = await query.where("session", "=", session).where("agent", "=", agent).executeTakeFirst();
    return row && { agent, ...JSON.parse(row.data) };
  }

  launches(): Promise<LaunchRecord[]> {
    return this.db.selectFrom("launches").selectAll().execute();
  }

  async addLaunch(launch: LaunchRecord): Promise<void> {
    await this.db.insertInto("launches").values(launch).execute();
  }

  async removeLaunch(id: string): Promise<void> {
    await this.db.deleteFrom("launches").where("id", "=", id).execute();
  }
}

async function trackRun(tx: Transaction<Tables>, id: string, event: LedgerEvent): Promise<void> {
  if (event.type === "input" && event.delivery === "prompt") {
    await tx.insertInto("runs").values({ id, session: event.session, first_seq: event.seq, prompted: 0 }).execute();
  } else if (event.type === "run.started") {
    await tx.updateTable("runs").set({ prompted: 1 }).where("id", "=", id).execute();
  } else if (event.type === "run.ended") {
    await tx.updateTable("runs").set({ outcome: event.outcome }).where("id", "=", id).execute();
  }
}

async function saveConversation(
  tx: Transaction<Tables>,
  session: string,
  { agent, ...rest }: Conversation,
): Promise<void> {
  const data = JSON.stringify(rest);
  await tx
    .insertInto("conversations")
    .values({ session, agent, data })
    .onConflict((conflict) => conflict.columns(["session", "agent"]).doUpdateSet({ data }))
    .execute();
}

function toSession(row: Selectable<Tables["sessions"]>): SessionRecord {
  return {
    name: row.name,
    key: row.key,
    workspace: row.workspace,
    selection: JSON.parse(row.selection),
    createdAt: row.created_at,
    updatedAt: row.updated_at,
    lastSeq: row.last_seq,
    epoch: row.epoch,
    holder: row.holder,
    heldUntil: row.held_until,
  };
}

function toEvent({ seq, session, run, at, type, data }: Tables["events"]): LedgerEvent {
  return { seq, session, run, at: new Date(at).toISOString(), type, ...JSON.parse(data) };
}
