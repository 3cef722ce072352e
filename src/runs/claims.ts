import { setTimeout as sleep } from "node:timers/promises";
import type { RunEnded } from "../core/events.ts";
import { toFailure } from "../core/failure.ts";
import { LIMITS } from "../core/limits.ts";
import type { TierId } from "../core/selection.ts";
import type { Claim, LaunchRecord, SessionRecord } from "../ledger/ledger.ts";
import { tiers } from "../sandbox/index.ts";
import type { Context } from "./context.ts";
import { isKnownDead, thisProcess } from "./holder.ts";

export interface Held {
  claim: Claim;
  record: SessionRecord;
}

export function isHeld({ holder, heldUntil }: SessionRecord): boolean {
  return holder !== null && heldUntil > Date.now() && !isKnownDead(holder);
}

/** Waits for the session to be free, and claims it. The wait is bounded by the other run's own limits. */
export async function acquire(
  context: Context,
  name: string,
  options: { signal: AbortSignal; onWait?(): void; ownLaunch?: string },
): Promise<Held> {
  for (let waited = false; ; waited = true) {
    const held = await tryClaim(context, name, options.ownLaunch);
    if (held) return held;
    if (!waited) options.onWait?.();
    await sleep(LIMITS.ledgerPollMs, undefined, { signal: options.signal });
  }
}

/** Whoever claims a session first stops any other agent in it, then ends the run that its last holder left. */
async function tryClaim(context: Context, name: string, ownLaunch?: string): Promise<Held | undefined> {
  const { ledger, config } = context;
  const record = await ledger.session(name);
  const claim = record && !isHeld(record) && (await ledger.claim(record, thisProcess(), config.leaseMs));
  if (!record || !claim) return undefined;
  for (const other of await ledger.launches()) {
    if (other.session === name && other.id !== ownLaunch) await reap(context, other);
  }
  if (record.holder === null) return { claim, record };
  const drafts = (await ledger.openRuns(name)).map((run) => ({ run: run.id, body: abandoned(run.prompted === 1) }));
  await ledger.append(claim, drafts);
  return { claim, record };
}

function abandoned(prompted: boolean): RunEnded {
  if (prompted) {
    const reason = "Gangway stopped during this run. What the agent did after the last event is not known.";
    return { type: "run.ended", outcome: "indeterminate", reason };
  }
  const message = "Gangway stopped before the prompt was sent. Nothing ran.";
  return { type: "run.ended", outcome: "failed", failure: toFailure({ class: "launch", message }, "launching") };
}

async function reap({ ledger }: Context, launch: LaunchRecord): Promise<void> {
  await tiers[launch.tier as TierId].reap(launch.id);
  await ledger.removeLaunch(launch.id);
}

/** Clears up after Gangway processes that are known to have died. */
export async function sweep(context: Context): Promise<void> {
  const { ledger } = context;
  for (const launch of await ledger.launches()) if (isKnownDead(launch.holder)) await reap(context, launch);
  for (const { session } of await ledger.openRuns()) {
    // A holder that is only asleep keeps its run until another one needs the session.
    const holder = (await ledger.session(session))?.holder;
    const held = holder && isKnownDead(holder) ? await tryClaim(context, session) : undefined;
    if (held) await ledger.append(held.claim, [], { release: true });
  }
}
