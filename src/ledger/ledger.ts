import type { Kysely, Selectable } from "kysely";
import type { EventBody, LedgerEvent, Outcome } from "../core/events.ts";
import { messageOf, Refusal } from "../core/failure.ts";
import { LIMITS } from "../core/limits.ts";
import type { Rule } from "../core/rules.ts";
import type { Selection } from "../core/selection.ts";
import { GroupCommit } from "./group-commit.ts";
import { changeMemory, Memory, type MemoryChanges } from "./memory.ts";
import { migrate, type Store } from "./migrations.ts";
import { type Pieces, pieceWriter } from "./pieces.ts";
import { describePlace, isPostgres } from "./place.ts";
import { Registry } from "./registry.ts";
import { Signals } from "./signals.ts";
import { isStorable, type Tables } from "./tables.ts";
import { changeWork, trackEvent, Work, type WorkChanges } from "./work.ts";
import { ClaimLost, fence, persevere } from "./writing.ts";

const SESSION_TABLES = [
  ...(["events", "runs", "tickets", "messages", "signals"] as const),
  ...(["conversations", "states", "state_files", "inputs", "served"] as const),
];
// Six values a row, far below either database's limit on parameters.
const ROWS_PER_INSERT = 500;

export interface SessionRecord {
  name: string;
  key: string;
  workspace: string;
  selection: Selection;
  title: string | null;
  /** `terminal`, `library`, `raft`, `http`, or `acp` with its client's name, as in `acp:zed`. Format 1 kept none. */
  origin: string | null;
  grants: Rule[];
  createdAt: number;
  updatedAt: number;
  lastSeq: number;
  lastCommit: string;
  epoch: number;
  holder: string | null;
  heldUntil: number;
}

/** The right to write a session's history. It ends when anyone takes a later epoch. */
export interface Claim {
  session: string;
  /** A session that is deleted and made again has the same name and epochs, but another key. */
  key: string;
  epoch: number;
}

export interface Draft {
  run: string | null;
  body: EventBody;
}

export interface Appended {
  events: LedgerEvent[];
  lastSeq: number;
}

export type LaunchRecord = Tables["launches"];

/** Stored with a batch of events, all or nothing. */
export interface Changes extends WorkChanges, MemoryChanges {
  session?: Pick<SessionRecord, "workspace" | "selection">;
  grants?: Rule[];
  launch?: LaunchRecord;
  release?: boolean;
}

/** The record of every session. Several processes may use one at the same time. */
export class Ledger {
  readonly work: Work;
  readonly memory: Memory;
  readonly signals: Signals;
  readonly registry: Registry;
  /** Hears of the events that this process stores, once they are committed. */
  onStored: ((events: LedgerEvent[]) => void) | undefined;

  readonly #pieces: GroupCommit<Pieces, boolean>;
  private readonly db: Kysely<Tables>;

  private constructor(private readonly store: Store) {
    const { db } = store;
    this.db = db;
    this.work = new Work(db);
    this.memory = new Memory(db);
    this.signals = new Signals(db);
    this.registry = new Registry(db);
    const writePieces = pieceWriter(db);
    this.#pieces = new GroupCommit((group) => this.#write(() => writePieces(group)));
  }

  /** Opens a SQLite file, or a PostgreSQL database by its address. */
  static async open(place: string): Promise<Ledger> {
    let store: Store | undefined;
    try {
      store = isPostgres(place)
        ? (await import("./postgres.ts")).openPostgres(place)
        : await (await import("./sqlite.ts")).openSqlite(place);
      await migrate(store);
      return new Ledger(store);
    } catch (error) {
      await store?.db.destroy();
      if (error instanceof Refusal) throw error;
      throw new Refusal(`The ledger ${describePlace(place)} cannot be opened: ${messageOf(error)}`);
    }
  }

  close(): Promise<void> {
    return this.db.destroy();
  }

  async session(name: string): Promise<SessionRecord | undefined> {
    if (!isStorable(name)) return undefined;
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
  async createSession(name: string, workspace: string, selection: Selection, origin?: string): Promise<void> {
    const now = Date.now();
    const fresh = {
      origin,
      created_at: now,
      updated_at: now,
      last_seq: 0,
      last_commit: "",
      epoch: 0,
      holder: null,
      held_until: 0,
    };
    const insert = this.db
      .insertInto("sessions")
      .values({ name, key: crypto.randomUUID(), workspace, selection: JSON.stringify(selection), ...fresh })
      .onConflict((conflict) => conflict.doNothing());
    await this.#write(() => insert.execute());
  }

  /** Takes the next epoch, unless anyone has taken, renewed or used the claim since `seen` was read. */
  async claim(seen: SessionRecord, holder: string, leaseMs: number): Promise<Claim | undefined> {
    const epoch = seen.epoch + 1;
    const update = this.db
      .updateTable("sessions")
      .set({ epoch, holder, held_until: Date.now() + leaseMs })
      .where("name", "=", seen.name)
      .where("key", "=", seen.key)
      .where("epoch", "=", seen.epoch)
      .where("held_until", "=", seen.heldUntil)
      .where("last_commit", "=", seen.lastCommit);
    const { numUpdatedRows } = await this.#write(() => update.executeTakeFirst());
    return numUpdatedRows > 0 ? { session: seen.name, key: seen.key, epoch } : undefined;
  }

  async renew(claim: Claim, leaseMs: number): Promise<void> {
    const { numUpdatedRows } = await this.#write(() =>
      this.db
        .updateTable("sessions")
        .set({ held_until: Date.now() + leaseMs })
        .where(fence(claim))
        .executeTakeFirst(),
    );
    if (numUpdatedRows === 0n) throw new ClaimLost(claim.session);
  }

  /**
   * Numbers and stores events. The epoch is checked in the same transaction, so a stale holder writes nothing.
   * A holder makes one call at a time. One that gives its last position lets streamed text share a commit.
   */
  async append(claim: Claim, drafts: readonly Draft[], changes: Changes = {}, afterSeq?: number): Promise<Appended> {
    const { session } = claim;
    const commit = crypto.randomUUID();
    const now = Date.now();
    const at = new Date(now).toISOString();
    const numbered = (lastSeq: number): Appended => {
      const firstSeq = lastSeq - drafts.length + 1;
      return {
        lastSeq,
        events: drafts.map(({ run, body }, index) => ({ seq: firstSeq + index, session, run, at, ...body })),
      };
    };
    const write = async (tx: Kysely<Tables>): Promise<Appended> => {
      const [head] = await tx
        .updateTable("sessions")
        .set((row) => ({
          last_seq: row("last_seq", "+", drafts.length),
          last_commit: commit,
          ...(drafts.length > 0 && { updated_at: now }),
          ...(changes.session && { ...changes.session, selection: JSON.stringify(changes.session.selection) }),
          ...(changes.grants && { grants: JSON.stringify(changes.grants) }),
          ...(changes.release && { holder: null }),
        }))
        .where(fence(claim))
        .where("last_commit", "!=", commit)
        .returning("last_seq")
        .execute();
      if (!head) {
        // An earlier try may have landed, with only its answer lost.
        const query = tx.selectFrom("sessions").select("last_seq").where("name", "=", session);
        const [landed] = await query.where("last_commit", "=", commit).execute();
        if (landed) return numbered(landed.last_seq);
        throw new ClaimLost(session);
      }
      const appended = numbered(head.last_seq);
      const firstSeq = head.last_seq - drafts.length + 1;
      const rows = drafts.map(({ run, body: { type, ...data } }, index) => {
        return { session, seq: firstSeq + index, run, at: now, type, data: JSON.stringify(data) };
      });
      for (let start = 0; start < rows.length; start += ROWS_PER_INSERT) {
        await tx
          .insertInto("events")
          .values(rows.slice(start, start + ROWS_PER_INSERT))
          .execute();
      }
      for (const event of appended.events) await trackEvent(tx, event);
      await changeWork(tx, session, changes);
      await changeMemory(tx, session, changes);
      if (changes.launch) await tx.insertInto("launches").values(changes.launch).execute();
      return appended;
    };
    const isStream = drafts.every(({ body }) => body.type === "text" || body.type === "thought");
    const groups = isStream && drafts.length > 0 && Object.values(changes).every((change) => change === undefined);
    // One that the group did not store goes on alone, which finds out why.
    const isStored =
      groups && afterSeq !== undefined && (await this.#pieces.add({ claim, drafts, afterSeq, commit, now }));
    const appended = isStored
      ? numbered(afterSeq + drafts.length)
      : await this.#write(() => this.db.transaction().execute(write));
    this.onStored?.(appended.events);
    return appended;
  }

  /** Paces the reading of agents when many stream at once. */
  nextRound(): Promise<void> | undefined {
    return this.#pieces.nextRound();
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
    beforeSeq: number = Number.MAX_SAFE_INTEGER,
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

  /** Deletes a session with all that is stored of it. */
  remove(claim: Claim): Promise<void> {
    const { session } = claim;
    const remove = async (tx: Kysely<Tables>): Promise<void> => {
      const { numDeletedRows } = await tx.deleteFrom("sessions").where(fence(claim)).executeTakeFirst();
      if (numDeletedRows === 0n) throw new ClaimLost(session);
      for (const table of SESSION_TABLES) await tx.deleteFrom(table).where("session", "=", session).execute();
    };
    return this.#write(() => this.db.transaction().execute(remove));
  }

  /** Comes before deleting, which has to write too, also on a full disk. */
  makeRoom(): void {
    this.store.makeRoom?.();
  }

  /** Gives the space of deleted sessions back to the disk. */
  async compact(): Promise<void> {
    await this.db.connection().execute(async () => this.store.compact?.());
  }

  launches(): Promise<LaunchRecord[]> {
    return this.db.selectFrom("launches").selectAll().execute();
  }

  /** For a process that belongs to no session. Any other is added under its session's claim. */
  async addLaunch(launch: LaunchRecord): Promise<void> {
    await this.db.insertInto("launches").values(launch).execute();
  }

  async removeLaunch(id: string): Promise<void> {
    await this.db.deleteFrom("launches").where("id", "=", id).execute();
  }

  #write<T>(write: () => Promise<T>): Promise<T> {
    return persevere(this.store, write);
  }
}

function toSession(row: Selectable<Tables["sessions"]>): SessionRecord {
  return {
    name: row.name,
    key: row.key,
    workspace: row.workspace,
    selection: JSON.parse(row.selection),
    grants: JSON.parse(row.grants ?? "[]"),
    title: row.title && JSON.parse(row.title),
    origin: row.origin,
    createdAt: row.created_at,
    updatedAt: row.updated_at,
    lastSeq: row.last_seq,
    lastCommit: row.last_commit,
    epoch: row.epoch,
    holder: row.holder,
    heldUntil: row.held_until,
  };
}

function toEvent({ seq, session, run, at, type, data }: Tables["events"]): LedgerEvent {
  return { seq, session, run, at: new Date(at).toISOString(), type, ...JSON.parse(data) };
}
