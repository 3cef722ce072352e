import { type Kysely, sql } from "kysely";
import { Refusal } from "../core/failure.ts";
import type { Tables } from "./tables.ts";

/** Step N takes a store from format N to N + 1. A released step never changes. */
const STEPS: readonly string[][] = [
  [
    `create table sessions (
      name text primary key, key text not null, workspace text not null, selection text not null,
      created_at bigint not null, updated_at bigint not null, last_seq bigint not null,
      epoch bigint not null, holder text, held_until bigint not null)`,
    `create table runs (
      id text primary key, session text not null, first_seq bigint not null, prompted integer not null, outcome text)`,
    "create index runs_in_order on runs (session, first_seq)",
    "create index runs_open on runs (session) where outcome is null",
    `create table events (
      session text not null, seq bigint not null, run text, at bigint not null, type text not null, data text not null,
      primary key (session, seq))`,
    `create table conversations (
      session text not null, agent text not null, data text not null, primary key (session, agent))`,
    "create table launches (id text primary key, session text not null, holder text not null, tier text not null)",
  ],
];

async function versionOf(db: Kysely<Tables>): Promise<number> {
  const version = (await db.selectFrom("format").select("version").executeTakeFirst())?.version ?? 0;
  if (version <= STEPS.length) return version;
  throw new Refusal(
    `The ledger has format ${version}, from a newer Gangway; this one reads up to ${STEPS.length}. Run: npm install -g acp-gangway@latest`,
  );
}

export async function migrate(db: Kysely<Tables>): Promise<void> {
  await sql`create table if not exists format (version integer not null)`.execute(db);
  if ((await versionOf(db)) === STEPS.length) return;
  await db.transaction().execute(async (tx) => {
    // Read again under the write lock: another process may have got here first.
    for (const statement of STEPS.slice(await versionOf(tx)).flat()) await sql.raw(statement).execute(tx);
    await tx.deleteFrom("format").execute();
    await tx.insertInto("format").values({ version: STEPS.length }).execute();
  });
}
