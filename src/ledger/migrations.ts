import { type Kysely, type RawBuilder, sql } from "kysely";
import { Refusal } from "../core/failure.ts";
import type { Notifier } from "./notifier.ts";
import type { Queue } from "./queue.ts";
import type { SharedSync } from "./shared-sync.ts";
import type { Tables } from "./tables.ts";

type Statement = string | Record<Store["dialect"], string[]> | ((tx: Kysely<Tables>) => Promise<void>);

/** Step N takes a store from format N to N + 1. A released step never changes. */
const STEPS: readonly Statement[][] = [
  [
    `create table sessions (
      name text primary key, key text not null, workspace text not null, selection text not null,
      title text, grants text,
      created_at bigint not null, updated_at bigint not null, last_seq bigint not null, last_commit text not null,
      epoch bigint not null, holder text, held_until bigint not null)`,
    `create table runs (
      id text primary key, session text not null, first_seq bigint not null, prompted integer not null,
      crashes integer not null, terms text, resumes text, outcome text)`,
    "create index runs_in_order on runs (session, first_seq)",
    "create index runs_open on runs (session) where outcome is null",
    `create table events (
      session text not null, seq bigint not null, run text, at bigint not null, type text not null, data text not null,
      primary key (session, seq))`,
    `create table tickets (
      id text primary key, session text not null, run text not null, seq bigint not null, expires_at bigint not null,
      decision text)`,
    "create index tickets_open on tickets (session) where decision is null",
    `create table messages (
      session text not null, id text not null, position bigint not null, state text not null, data text not null,
      primary key (session, id))`,
    `create table signals (
      id text primary key, session text not null, epoch bigint not null, at bigint not null, data text not null)`,
    `create table conversations (
      session text not null, agent text not null, data text not null, primary key (session, agent))`,
    `create table states (
      session text not null, agent text not null, data text not null, primary key (session, agent))`,
    `create table state_files (
      session text not null, agent text not null, path text not null, data bytea not null,
      primary key (session, agent, path))`,
    "create table inputs (session text not null, id text not null, seq bigint not null, primary key (session, id))",
    `create table served (
      session text primary key, owner text not null, input_tokens bigint not null, output_tokens bigint not null,
      data text not null)`,
    "create index served_by_owner on served (owner)",
    `create table tokens (
      id text primary key, hash text not null unique, created_at bigint not null, revoked_at bigint,
      used bigint not null, data text not null)`,
    `create table resources (
      id text primary key, kind text not null, owner text not null, created_at bigint not null, data text not null)`,
    "create table launches (id text primary key, session text not null, holder text not null, tier text not null)",
  ],
  [
    "alter table sessions add column origin text",
    "create index sessions_by_activity on sessions (updated_at)",
    "create index events_of_runs on events (at) where type in ('run.started', 'run.ended')",
    ...["task text", "queued_by text", "turn bigint", "queued_at bigint"].map(
      (one) => `alter table runs add column ${one}`,
    ),
    "create index runs_by_turn on runs (queued_by, turn) where outcome is null and queued_by is not null",
    "create index launches_by_session on launches (session)",
    "create table workers (holder text primary key, live_until bigint not null, free bigint not null, data text not null)",
  ],
  [
    "alter table format add column probes bigint not null default 0",
    "alter table events add column base bigint",
    "alter table events add column size bigint",
    "drop index events_of_runs",
    "create index events_that_clear on events (session, seq) where type = 'cleared'",
    `create table usage (
      id text primary key, owner text, agent text not null, at bigint not null, outcome text, calls bigint not null,
      input_tokens bigint not null, output_tokens bigint not null,
      cached_read_tokens bigint not null, cached_write_tokens bigint not null)`,
    "create index usage_in_order on usage (at, id)",
    async (tx) => (await import("./past-usage.ts")).countPastUsage(tx),
  ],
  [
    "drop table signals",
    `create table commands (
      id text primary key, session text not null, epoch bigint not null, at bigint not null, data text not null,
      reply text)`,
    `update runs set terms = replace(terms, '"loan":{', '"clientMounts":{') where terms is not null`,
    ...["cost_nanos", "priced", "unpriced"].map(
      (one) => `alter table usage add column ${one} bigint not null default 0`,
    ),
    "update usage set unpriced = calls",
    "create index sessions_by_creation on sessions (created_at, name)",
    "create index sessions_by_workspace on sessions (workspace)",
    // Every session is now due to be indexed. That would take too long here, where all other processes wait.
    "alter table sessions add column indexed_seq bigint not null default -1",
    {
      sqlite: [
        `create table passages (
          id integer primary key, session text not null, after_seq bigint not null, last_seq bigint not null)`,
        "create table passage_texts (id integer primary key, text text not null)",
        `create virtual table passage_terms using fts5 (
          terms, content = '', contentless_delete = 1, detail = none, tokenize = ascii)`,
        `create trigger passage_removed after delete on passages begin
          delete from passage_texts where id = old.id; delete from passage_terms where rowid = old.id; end`,
      ],
      postgres: [
        `create table passages (
          id bigint generated always as identity primary key, session text not null,
          after_seq bigint not null, last_seq bigint not null)`,
        `create table passage_texts (
          id bigint primary key references passages on delete cascade, text text not null, terms tsvector not null)`,
        "create index passage_terms on passage_texts using gin (terms)",
        // The planner does not count the reading of long values, and so would often pass the index by.
        `create function passages_having(tsquery) returns setof bigint language sql stable set enable_seqscan = off
          as 'select id from passage_texts where terms @@ $1'`,
      ],
    },
    "create index passages_by_session on passages (session)",
  ],
];

export interface Store {
  dialect: "sqlite" | "postgres";
  /** Each commit is on disk before anyone sees it. */
  db: Kysely<Tables>;
  /** The same store, for what may share a later sync. */
  unsynced: Kysely<Tables>;
  /** Where the database does not share one sync among commits by itself. */
  sharedSync?: SharedSync;
  notifier?: Notifier;
  queue?: Queue;
  /** The time by which leases run, in milliseconds since 1970. */
  clock: RawBuilder<number>;
  /** How SQL names a parameter by its number, unless that is `?`. */
  mark?(at: number): string;
  hasFormat(db: Kysely<Tables>): Promise<boolean>;
  /** Keeps other migrations out until the transaction ends. */
  lock(tx: Kysely<Tables>): Promise<unknown>;
  /** Gives the space of deleted rows back, where the database does not do that by itself. */
  compact?(): Promise<void>;
  /** Wraps the deleting of a session's rows, so that it writes little. */
  deleting?(tx: Kysely<Tables>, remove: () => Promise<void>): Promise<void>;
  /** Changes when another connection has committed. */
  foreignVersion?(): Promise<number | undefined>;
  /** Says that many sessions are streaming now. */
  expectMany?(): void;
  /** Frees the space that was set aside so that deleting works on a full disk. */
  makeRoom?(): void;
  /** Whether the connection broke, so that another try may succeed. */
  isDisconnection?(error: unknown): boolean;
}

async function versionOf(store: Store, db: Kysely<Tables>): Promise<number> {
  const row = (await store.hasFormat(db)) && (await db.selectFrom("format").select("version").executeTakeFirst());
  const version = row ? row.version : 0;
  if (version <= STEPS.length) return version;
  throw new Refusal(
    `The ledger has format ${version}, from a newer Gangway; this one reads up to ${STEPS.length}. Update this Gangway, the way that you installed it.`,
  );
}

export async function migrate(store: Store, before?: () => Promise<void>): Promise<void> {
  if ((await versionOf(store, store.db)) === STEPS.length) return;
  await before?.();
  await store.db.transaction().execute(async (tx) => {
    await store.lock(tx);
    // Read again under the lock: another process may have got here first.
    const steps = STEPS.slice(await versionOf(store, tx));
    await sql`create table if not exists format (version integer not null)`.execute(tx);
    for (const part of steps.flat()) {
      if (typeof part === "function") await part(tx);
      else for (const text of typeof part === "string" ? [part] : part[store.dialect]) await sql.raw(text).execute(tx);
    }
    await tx.deleteFrom("format").execute();
    await tx.insertInto("format").values({ version: STEPS.length }).execute();
  });
}
