import type { Kysely } from "kysely";
import type { EventBody, LedgerEvent } from "../core/events.ts";
import type { Rule } from "../core/rules.ts";
import type { Selection } from "../core/selection.ts";
import { isFinished } from "../core/tool-call.ts";
import type { Draft } from "./draft.ts";
import { changeMemory, type MemoryChanges } from "./memory.ts";
import type { Job } from "./queue.ts";
import type { Tables } from "./tables.ts";
import { eventsIn, type ToolUpdates } from "./tool-updates.ts";
import { advanceSession, insertEvent } from "./turn-queries.ts";
import { countUsage } from "./usage.ts";
import { changeWork, trackEvent, type WorkChanges } from "./work.ts";
import { type Claim, ClaimLost } from "./writing.ts";

// Eight values a row, far below either database's limit on parameters.
const ROWS_PER_INSERT = 500;
const PROGRESS: EventBody["type"][] = ["text", "thought", "plan", "update", "diagnostic"];

export interface Appended {
  events: LedgerEvent[];
  lastSeq: number;
}

/** Stored with a batch of events, all or nothing. */
export interface Changes extends WorkChanges, MemoryChanges {
  session?: { workspace: string; selection: Selection };
  grants?: Rule[];
  launch?: Tables["launches"];
  job?: Job;
  release?: boolean;
  /** The events are another session's, whose use has been counted there. */
  isCopy?: boolean;
  /** For a writer with no claim of its own: the session must be unheld, with this as its last commit. */
  ifUnheldAt?: string;
}

/** Events that one holder stores together. */
export interface Batch {
  claim: Claim;
  drafts: readonly Draft[];
  /** A random id, by which a second try learns whether the first has landed. */
  commit: string;
  now: number;
}

/** What an agent streams, which nobody acts on. It may share a later sync. */
export function isProgress({ body }: Draft): boolean {
  return body.type === "tool" ? !isFinished(body.call) : PROGRESS.includes(body.type);
}

export function numbered({ claim: { session }, drafts, now }: Batch, lastSeq: number): Appended {
  const firstSeq = lastSeq - drafts.length + 1;
  const at = new Date(now).toISOString();
  return {
    lastSeq,
    events: drafts.map(({ run, body }, index) => ({ seq: firstSeq + index, session, run, at, ...body })),
  };
}

export function rowsOf({ claim: { session }, drafts, now }: Batch, afterSeq: number): Tables["events"][] {
  return drafts.map(({ run, body: { type, ...data } }, index) => {
    return { session, seq: afterSeq + 1 + index, run, at: now, type, data: JSON.stringify(data) };
  });
}

/** The epoch is checked in the same transaction, so a stale holder writes nothing. */
export async function writeBatch(
  tx: Kysely<Tables>,
  batch: Batch,
  changes: Changes,
  tools: ToolUpdates,
): Promise<Appended> {
  const { claim, drafts, commit, now } = batch;
  const { session, key, epoch } = claim;
  const advanced = await advanceSession(tx, {
    ...{ session, key, epoch, commit, count: drafts.length },
    updated_at: drafts.length > 0 ? now : undefined,
    workspace: changes.session?.workspace,
    selection: changes.session && JSON.stringify(changes.session.selection),
    grants: changes.grants && JSON.stringify(changes.grants),
    holder: changes.release ? null : undefined,
    ifUnheldAt: changes.ifUnheldAt,
  });
  const [head] = advanced.rows;
  if (!head) {
    // An earlier try may have landed, with only its answer lost.
    const query = tx.selectFrom("sessions").select("last_seq").where("name", "=", session);
    const [landed] = await query.where("last_commit", "=", commit).execute();
    if (!landed) throw new ClaimLost(session);
    const lastSeq = landed.last_seq;
    const stored = tx.selectFrom("events").selectAll().where("session", "=", session).orderBy("seq");
    const rows = await stored
      .where("seq", ">", lastSeq - drafts.length)
      .where("seq", "<=", lastSeq)
      .execute();
    return { lastSeq, events: await eventsIn(tx, rows) };
  }
  const counted = changes.isCopy
    ? batch
    : { ...batch, drafts: await countUsage(tx, session, drafts, now, head.selection) };
  const appended = numbered(counted, head.last_seq);
  const rows = tools.pack(rowsOf(counted, head.last_seq - drafts.length), drafts);
  while (rows.length > 1) await tx.insertInto("events").values(rows.splice(0, ROWS_PER_INSERT)).execute();
  if (rows[0]) await insertEvent(tx, rows[0]);
  for (const event of appended.events) await trackEvent(tx, event);
  await changeWork(tx, session, changes);
  await changeMemory(tx, session, changes);
  if (changes.launch) await tx.insertInto("launches").values(changes.launch).execute();
  if (changes.job) await (await import("./queue.ts")).enqueue(tx, session, changes.job);
  return appended;
}
