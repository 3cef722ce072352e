import { type Kysely, type RawBuilder, type Selectable, sql } from "kysely";
import type { LedgerEvent, Outcome } from "../core/events.ts";
import { messageOf, Refusal } from "../core/failure.ts";
import type { Rule } from "../core/rules.ts";
import type { Selection } from "../core/selection.ts";
import { type Appended, type Batch, type Changes, isProgress, numbered, writeBatch } from "./batch.ts";
import { StoredCommands } from "./commands.ts";
import type { Draft } from "./draft.ts";
import { GroupCommit } from "./group-commit.ts";
import { History } from "./history.ts";
import { Memory } from "./memory.ts";
import { migrate, type Store } from "./migrations.ts";
import type { Notifier } from "./notifier.ts";
import { type Pieces, pieceWriter } from "./pieces.ts";
import { describePlace, isPostgres } from "./place.ts";
import type { Queue } from "./queue.ts";
import { Registry } from "./registry.ts";
import { chosen, type SessionChoice } from "./session-choice.ts";
import { Survey } from "./survey.ts";
import { isStorable, type Tables } from "./tables.ts";
import { ToolUpdates } from "./tool-updates.ts";
import { type LeaseQueries, leaseQueries, selectLaunches, selectLaunchHolders } from "./turn-queries.ts";
import { Work } from "./work.ts";
import { Workers } from "./workers.ts";
import { WriteProbe } from "./write-probe.ts";
import { type Claim, ClaimLost, fence, persevere, reconnecting, remedyFor, Unwritable } from "./writing.ts";

export type { Changes, Claim, Draft };

const SESSIONS_PER_READ = 200;
const SESSION_TABLES = [
  ...(["events", "runs", "tickets", "messages", "commands"] as const),
  ...(["conversations", "states", "state_files", "inputs", "served", "passages"] as const),
];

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
  /** Whether `heldUntil` lay ahead when this was read, by the database's clock. */
  isLeased: boolean;
}

/** With the outcome of its last run: `null` while that is open or there is none. */
export type ListedSession = SessionRecord & { hasRun: boolean; outcome: Outcome | null };

export type LaunchRecord = Tables["launches"];

/** The record of every session. Several processes may use one at the same time. */
export class Ledger {
  readonly history: History;
  readonly work: Work;
  readonly memory: Memory;
  readonly commands: StoredCommands;
  readonly registry: Registry;
  readonly survey: Survey;
  readonly workers: Workers;
  /** These two are PostgreSQL's. */
  readonly queue: Queue | undefined;
  readonly notifier: Notifier | undefined;
  /** Hears of the events that this process stores, once they are committed. */
  onStored: ((events: LedgerEvent[]) => void) | undefined;

  readonly #pieces: GroupCommit<Pieces, boolean>;
  readonly #leases: LeaseQueries;
  readonly #tools = new WeakMap<Claim, ToolUpdates>();
  readonly #probe: WriteProbe;
  private readonly db: Kysely<Tables>;

  private readonly now: () => RawBuilder<number>;

  private constructor(readonly store: Store) {
    const { db, notifier, queue, clock, mark = () => "?" } = store;
    this.db = db;
    this.now = () => clock;
    this.#leases = leaseQueries(clock);
    this.notifier = notifier;
    this.queue = queue;
    this.history = new History(db);
    this.work = new Work(db, this.now);
    this.memory = new Memory(db);
    this.commands = new StoredCommands(store.unsynced, notifier);
    this.registry = new Registry(db);
    this.survey = new Survey(db);
    this.workers = new Workers(db, this.now);
    const writePieces = pieceWriter(store.unsynced, mark);
    this.#probe = new WriteProbe(db);
    this.#pieces = new GroupCommit((group, isCrowded) => {
      if (isCrowded) store.expectMany?.();
      return this.#write(() => writePieces(group));
    });
  }

  /** Opens a SQLite file, or a PostgreSQL database by its address. */
  static async open(place: string, beforeMigration?: () => Promise<void>): Promise<Ledger> {
    let store: Store | undefined;
    try {
      store = isPostgres(place)
        ? (await import("./postgres.ts")).openPostgres(place)
        : await (await import("./sqlite.ts")).openSqlite(place);
      await migrate(store, beforeMigration);
      return new Ledger(store);
    } catch (error) {
      await store?.db.destroy();
      if (error instanceof Refusal) throw error;
      const remedy = remedyFor(error);
      throw new Refusal(
        `The ledger ${describePlace(place)} cannot be opened: ${messageOf(error)}${remedy ? `.${remedy}` : ""}`,
      );
    }
  }

  async close(): Promise<void> {
    await this.notifier?.close();
    await this.db.destroy();
  }

  async session(name: string): Promise<SessionRecord | undefined> {
    if (!isStorable(name)) return undefined;
    const [row] = (await this.#leases.selectSession(this.db, { session: name })).rows;
    return row && toSession(row);
  }

  /** The last active come first. */
  async sessionNames(choice: SessionChoice = {}): Promise<string[]> {
    return (await chosen(this.db, choice).select("name").execute()).map(({ name }) => name);
  }

  /** The order is fixed before the first is read, so that one whose turn comes meanwhile is not passed over. */
  async *sessions(choice?: SessionChoice): AsyncGenerator<ListedSession> {
    const names = await this.sessionNames(choice);
    for (let at = 0; at < names.length; at += SESSIONS_PER_READ)
      yield* await this.sessionsNamed(names.slice(at, at + SESSIONS_PER_READ));
  }

  /** In the order given, without those that are gone. */
  async sessionsNamed(names: string[]): Promise<ListedSession[]> {
    const lastRun = sql<
      Outcome | "open" | null
    >`(select coalesce(outcome, 'open') from runs where session = name order by first_seq desc limit 1)`;
    const rows = await chosen(this.db, { names })
      .clearOrderBy()
      .selectAll()
      .select([this.now().as("now"), lastRun.as("last_run")])
      .execute();
    const byName = new Map<string, ListedSession>();
    for (const row of rows) {
      const outcome = row.last_run === "open" ? null : row.last_run;
      byName.set(row.name, Object.assign(toSession(row), { hasRun: row.last_run !== null, outcome }));
    }
    return names.flatMap((name) => byName.get(name) ?? []);
  }

  /** Makes the session unless one of that name exists, and says whether it has. `served` is stored with it. */
  createSession(
    name: string,
    workspace: string,
    selection: Selection,
    origin?: string,
    served?: { owner: string; value: object },
  ): Promise<boolean> {
    const [now, key] = [Date.now(), crypto.randomUUID()];
    const fresh = { created_at: now, updated_at: now, last_seq: 0, last_commit: "", epoch: 0, held_until: 0 };
    const create = async (tx: Kysely<Tables>): Promise<boolean> => {
      await tx
        .insertInto("sessions")
        .values({ name, key, workspace, selection: JSON.stringify(selection), origin, ...fresh })
        .onConflict((conflict) => conflict.doNothing())
        .execute();
      // By its key, which also knows an earlier try whose answer was lost.
      const [made] = await tx.selectFrom("sessions").select("key").where("name", "=", name).execute();
      if (made?.key === key && served) await new Registry(tx).addServed(name, served.owner, served.value);
      return made?.key === key;
    };
    return this.#write(() => this.#synced(create));
  }

  /** Takes the next epoch, unless anyone has taken, renewed or used the claim since `seen` was read. */
  async claim(seen: SessionRecord, holder: string, leaseMs: number): Promise<Claim | undefined> {
    const { name: session, key, epoch, heldUntil, lastCommit } = seen;
    const bid = { session, key, epoch, heldUntil, lastCommit, holder, leaseMs: Math.round(leaseMs) };
    // What loses an unsynced claim or renewal also ends its holder.
    const { numAffectedRows } = await this.#write(() => this.#leases.takeNextEpoch(this.store.unsynced, bid));
    return numAffectedRows ? { session, key, epoch: epoch + 1 } : undefined;
  }

  async renew(claim: Claim, leaseMs: number): Promise<void> {
    const { numUpdatedRows } = await this.#write(() =>
      this.store.unsynced
        .updateTable("sessions")
        .set({ held_until: this.#after(leaseMs) })
        .where(fence(claim))
        .executeTakeFirst(),
    );
    if (numUpdatedRows === 0n) throw new ClaimLost(claim.session);
  }

  /**
   * Numbers and stores events, under the fence. A holder makes one call at a time. One that gives its last position
   * lets streamed text share a commit.
   */
  async append(claim: Claim, drafts: readonly Draft[], changes: Changes = {}, afterSeq?: number): Promise<Appended> {
    const batch = { claim, drafts, commit: crypto.randomUUID(), now: Date.now() };
    const isStream = drafts.every(({ body }) => body.type === "text" || body.type === "thought");
    const onlyAdds = drafts.length > 0 && Object.values(changes).every((change) => change === undefined);
    // One that the group did not store goes on alone, which finds out why.
    const isStored = onlyAdds && isStream && afterSeq !== undefined && (await this.#pieces.add({ ...batch, afterSeq }));
    const appended = isStored
      ? numbered(batch, afterSeq + drafts.length)
      : await this.#appendAlone(batch, changes, onlyAdds && drafts.every(isProgress));
    if (drafts.length > 0) this.notifier?.notify({ session: claim.session, key: claim.key, seq: appended.lastSeq });
    if (!changes.isCopy) this.onStored?.(appended.events);
    return appended;
  }

  /**
   * Adds to a session that nobody holds, and takes no epoch, so a warm agent stays in use. Returns false if the
   * session has changed since `seen` was read.
   */
  appendUnheld({ name, key, epoch, lastCommit }: SessionRecord, drafts: Draft[], changes?: Changes): Promise<boolean> {
    return this.append({ session: name, key, epoch }, drafts, { ...changes, ifUnheldAt: lastCommit }).then(
      () => true,
      (error) => (error instanceof ClaimLost ? false : Promise.reject(error)),
    );
  }

  /** Paces the reading of agents when many stream at once. */
  nextRound(): Promise<void> | undefined {
    return this.#pieces.nextRound();
  }

  /** Deletes a session with all that is stored of it. */
  remove(claim: Claim): Promise<void> {
    const { session } = claim;
    const remove = async (tx: Kysely<Tables>): Promise<void> => {
      const { numDeletedRows } = await tx.deleteFrom("sessions").where(fence(claim)).executeTakeFirst();
      if (numDeletedRows === 0n) throw new ClaimLost(session);
      for (const table of SESSION_TABLES) await tx.deleteFrom(table).where("session", "=", session).execute();
    };
    return this.#write(() =>
      this.db.transaction().execute((tx) => this.store.deleting?.(tx, () => remove(tx)) ?? remove(tx)),
    );
  }

  /** Comes before deleting, which has to write too, also on a full disk. */
  makeRoom(): void {
    this.store.makeRoom?.();
  }

  /** Gives the space of deleted sessions back to the disk. */
  async compact(): Promise<void> {
    await this.store.compact?.();
  }

  /** One session's, or all. */
  async launches(session?: string): Promise<LaunchRecord[]> {
    return (await selectLaunches(this.db, { session })).rows;
  }

  async hasLaunch(id: string): Promise<boolean> {
    return (await this.db.selectFrom("launches").select("id").where("id", "=", id).executeTakeFirst()) !== undefined;
  }

  /** The processes that have any. */
  async launchHolders(): Promise<string[]> {
    return (await selectLaunchHolders(this.db, {})).rows.map(({ holder }) => holder);
  }

  /** Those of these launches that are still on record. */
  async recordedLaunches(ids: string[]): Promise<Set<string>> {
    const query = this.db.selectFrom("launches").select("id").where("id", "in", ids);
    return new Set(ids.length > 0 ? (await query.execute()).map(({ id }) => id) : []);
  }

  /** For a process that belongs to no session. Any other is added under its session's claim. */
  async addLaunch(launch: LaunchRecord): Promise<void> {
    await this.db.insertInto("launches").values(launch).execute();
  }

  async removeLaunch(id: string): Promise<void> {
    // A row that comes back is swept.
    await this.store.unsynced.deleteFrom("launches").where("id", "=", id).execute();
  }

  /** For a read that is to outlast a restart of the database. */
  persist<T>(read: () => Promise<T>): Promise<T> {
    return reconnecting(this.store, read);
  }

  /** Resolves once a commit has reached the disk. */
  proveWritable(): Promise<void> {
    return this.#probe.prove();
  }

  /** What a caller is told of this error, if it says that the ledger is away, locked, full or gone. */
  outageOf(error: unknown): string | undefined {
    if (!(error instanceof Error)) return undefined;
    if (error instanceof Unwritable && error.isKnown) return error.message;
    return this.store.isDisconnection?.(error) ? "The database is away." : this.outageOf(error.cause);
  }

  async #appendAlone(batch: Batch, changes: Changes, maySyncLater: boolean): Promise<Appended> {
    const tools = this.#tools.get(batch.claim) ?? new ToolUpdates();
    this.#tools.set(batch.claim, tools);
    const write = (tx: Kysely<Tables>): Promise<Appended> => writeBatch(tx, batch, changes, tools);
    const appended = await this.#write(() =>
      maySyncLater ? this.store.unsynced.transaction().execute(write) : this.#synced(write),
    );
    tools.confirm();
    return appended;
  }

  #synced<T>(work: (tx: Kysely<Tables>) => Promise<T>): Promise<T> {
    return this.store.sharedSync?.write(work) ?? this.db.transaction().execute(work);
  }

  #after(ms: number): RawBuilder<number> {
    return sql<number>`${this.now()} + ${Math.round(ms)}`;
  }

  #write<T>(write: () => Promise<T>): Promise<T> {
    return persevere(this.store, write);
  }
}

function toSession(row: Selectable<Tables["sessions"]> & { now: number }): SessionRecord {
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
    isLeased: row.held_until > row.now,
  };
}
