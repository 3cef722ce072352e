import { setTimeout as sleep } from "node:timers/promises";
import { type SqlBool, sql } from "kysely";
import type { Store } from "../migrations.ts";
import { rowsIn } from "../spans.ts";
import { passagesOf } from "./passages.ts";
import type { Readers } from "./searched-text.ts";
import { type Addition, TextIndex } from "./text-index.ts";

/** A session is indexed once it has been still for this long, or is this far ahead. Till then, a search reads it. */
const STILL_MS = 10_000;
const MOST_UNINDEXED_EVENTS = 5000;
const CHARS_PER_COMMIT = 65_536;
const STEPS_PER_COMMIT = 64;
/** Longer than another process takes between two tries for SQLite's lock, at first. */
const PAUSE_MS = 3;

/** Indexes the sessions that have been active since a time, the latest first. Gives false if it has given way to another process. */
export async function indexSessions(
  ledger: Readers & { store: Store },
  signal: AbortSignal,
  since: number = 0,
): Promise<boolean> {
  const index = new TextIndex(ledger.store);
  const due = ledger.store.db
    .selectFrom("sessions")
    .select(["name", "key", "indexed_seq", "last_seq", "updated_at"])
    .whereRef("indexed_seq", "<", "last_seq")
    .where(sql<SqlBool>`(updated_at <= ${Date.now() - STILL_MS} or last_seq - indexed_seq > ${MOST_UNINDEXED_EVENTS})`);
  const unreadable: unknown[] = [];
  async function* additions(): AsyncGenerator<Addition> {
    for await (const session of rowsIn(due, "updated_at", "name", { order: "desc", from: since })) {
      let { name, key, indexed_seq: from } = session;
      try {
        for await (const { passages, upTo } of passagesOf(ledger, session)) {
          yield { name, key, from, upTo, passages };
          from = upTo;
        }
      } catch (error) {
        // One damaged history must not keep all older ones out.
        unreadable[0] ??= error;
      }
    }
  }

  let [batch, chars] = [[] as Addition[], 0];
  for await (const addition of additions()) {
    if (signal.aborted) return false;
    for (const { text } of addition.passages) chars += text.length;
    if (batch.push(addition) < STEPS_PER_COMMIT && chars < CHARS_PER_COMMIT) continue;
    if (!(await index.add(batch))) return false;
    [batch, chars] = [[], 0];
    await sleep(PAUSE_MS);
  }
  const isDone = batch.length === 0 || (await index.add(batch));
  if (unreadable.length > 0) throw unreadable[0];
  return isDone;
}
