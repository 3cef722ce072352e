import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "../core/commands.ts";
import { numberAt } from "../core/json.ts";
import { LIMITS } from "../core/limits.ts";
import { AwakeTimer } from "../core/waiting.ts";
import { labelFolder, sessionFolder } from "../launch/homes.ts";
import type { LaunchPlace } from "../launch/launch.ts";
import { unseal } from "../launch/process-key.ts";
import { thisProcess } from "../launch/this-process.ts";
import type { LiveSession } from "../run/live-session.ts";
import { type Held, strand, tryClaim } from "./claims.ts";
import { earlierReply } from "./replies.ts";

const LONGEST_RENEWAL_MS = 60_000;
/** Two renewals have failed by then, and the rest of the lease is left for stopping the agent. */
const USABLE_SHARE = 0.75;

export interface LeaseOptions {
  name: string;
  /** Makes the session, if it does not exist and may be made. */
  make?(): Promise<unknown>;
  /** Other machines take the session over when its lease ends, and may delete it. */
  inFleet?: boolean;
  /** Ends the wait for the claim. */
  signal: AbortSignal;
  /** Another process holds the session. */
  onWait?(): void;
}

/**
 * Claims the session, waiting its turn, and keeps the claim alive and takes other processes' commands while `work`
 * runs. The wait is bounded by the other holder's own limits. `work` may release the claim with its last commit.
 */
export async function withClaim<T>(
  live: LiveSession,
  options: LeaseOptions,
  work: (held: Held, place: LaunchPlace) => Promise<T>,
): Promise<T> {
  const { context, journal, inbox, approvals } = live;
  const { ledger } = context;
  const { name, inFleet } = options;
  const held = await acquire(live, options);
  const { claim, record, open } = held;
  const endRenewal = keepRenewed(live, held, inFleet);
  let endListening: (() => void) | undefined;
  live.setIdle(false);
  try {
    approvals.grants = record.grants;
    inbox.load(await ledger.work.messages(name), numberAt(open?.terms, "firstMessage"));
    const folder = sessionFolder(context, record, live.admission.selection);
    if (inFleet) labelFolder(context, folder, name);
    endListening = ledger.commands.listen({ ...claim, holder: thisProcess() }, async (sealed) => {
      const text = await unseal(sealed).catch(() => undefined);
      // It is damaged, or was for another process. It must not hold up the next, and its sender tries again.
      if (text === undefined) return { reply: Promise.resolve(undefined) };
      const command = journal.withoutSecrets<Command>(JSON.parse(text));
      // Its sender may have sent it to an earlier holder too.
      const earlier = await earlierReply(ledger, name, command);
      return { reply: earlier ? Promise.resolve(earlier) : live.apply(command) };
    });
    return await work(held, { session: name, folder });
  } catch (error) {
    if (ledger.outageOf(error)) strand(claim);
    throw error;
  } finally {
    if (journal.holds) await journal.commit({ release: true }).catch(() => strand(claim));
    endListening?.();
    endRenewal();
    live.setIdle(true);
  }
}

/** Gives what ends the renewing. */
function keepRenewed(live: LiveSession, { claim, leasedAt }: Held, inFleet: boolean | undefined): () => void {
  const { ledger, config, fence } = live.context;
  const { leaseMs } = config;
  let isOver = false;
  const giveUp = (): void => {
    live.abandon(new Error("This worker could not renew its lease on the session, so it stopped the agent."));
    void live.supervisor.stop();
  };
  // From when the renewal was sent, because the database may have begun the lease at any time since.
  const countDown = (): AwakeTimer | undefined =>
    inFleet ? new AwakeTimer(leaseMs * USABLE_SHARE, giveUp) : undefined;
  const running = new Set([countDown()]);
  const renew = async (): Promise<void> => {
    const earlier = [...running];
    const next = countDown();
    running.add(next);
    const sentAt = performance.now();
    try {
      await ledger.renew(claim, leaseMs);
      if (!isOver) fence?.renewed(claim.session, sentAt);
      for (const timer of earlier) if (running.delete(timer)) timer?.stop();
    } catch (error) {
      if (!isOver) live.abandon(error);
    }
  };
  fence?.renewed(claim.session, leasedAt);
  const renewal = setInterval(renew, Math.min(leaseMs / 3, LONGEST_RENEWAL_MS));
  return () => {
    isOver = true;
    clearInterval(renewal);
    fence?.released(claim.session);
    for (const timer of running) timer?.stop();
  };
}

async function acquire(live: LiveSession, { name, make, signal, onWait }: LeaseOptions): Promise<Held> {
  const { context, journal, supervisor } = live;
  for (let tries = 0; ; tries++) {
    signal.throwIfAborted();
    const before = journal.claim;
    // It may also have been deleted since the last run.
    if (!before || tries > 0) await make?.();
    const held = await journal.reclaim(async () => {
      const taken = await tryClaim(context, name, { claim: before, launch: supervisor.launch?.id });
      if (taken) journal.lastSeq = taken.record.lastSeq;
      return taken;
    });
    if (held) {
      // Someone else has had the session, so a warm agent's memory is out of date.
      if (before && (held.claim.epoch !== before.epoch + 1 || held.claim.key !== before.key)) await supervisor.stop();
      return held;
    }
    if (tries === 1) onWait?.();
    await sleep(LIMITS.ledgerPollMs);
  }
}
