import { setTimeout as sleep } from "node:timers/promises";
import { LIMITS } from "../core/limits.ts";
import type { Signal } from "../ledger/signals.ts";
import type { Admission } from "./admission.ts";
import { type Held, tryClaim } from "./claims.ts";
import { sessionFolder } from "./context.ts";
import type { Place } from "./launch.ts";
import type { Parts } from "./parts.ts";

const LONGEST_RENEWAL_MS = 60_000;

export interface TenureOptions {
  admission: Admission;
  origin: string | undefined;
  /** Ends the wait for the claim. */
  signal: AbortSignal;
  /** Another process holds the session. */
  onWait?(): void;
  onSignal(signal: Signal): Promise<unknown>;
}

/**
 * Claims the session, waiting its turn, and keeps the claim alive while `work` runs. The wait is bounded by the
 * other holder's own limits. `work` releases the claim with its last commit.
 */
export async function withClaim<T>(
  parts: Parts,
  options: TenureOptions,
  work: (held: Held, place: Place) => Promise<T>,
): Promise<T> {
  const { context, name, inbox, approvals } = parts;
  const { ledger, config } = context;
  const held = await acquire(parts, options);
  const { claim, record } = held;
  const renewal = setInterval(
    () => ledger.renew(claim, config.leaseMs).catch((error) => parts.abandon(error)),
    Math.min(config.leaseMs / 3, LONGEST_RENEWAL_MS),
  );
  let listening = true;
  let poll: NodeJS.Timeout | undefined;
  const listen = async (): Promise<void> => {
    // A ledger that cannot be read is reported by the next commit or renewal.
    const signals = ledger.signals.mayHave(name).then((has) => (has ? ledger.signals.take(claim) : []));
    for (const signal of await signals.catch(() => [])) await options.onSignal(signal).catch(() => {});
    approvals.expire();
    if (listening) poll = setTimeout(listen, LIMITS.ledgerPollMs);
  };
  poll = setTimeout(listen, LIMITS.ledgerPollMs);
  parts.setIdle(false);
  try {
    approvals.grants = record.grants;
    inbox.load(await ledger.work.messages(name));
    return await work(held, { session: name, folder: sessionFolder(context, record.key) });
  } finally {
    listening = false;
    clearTimeout(poll);
    clearInterval(renewal);
    parts.run = undefined;
    parts.setIdle(true);
  }
}

async function acquire(parts: Parts, { admission, origin, signal, onWait }: TenureOptions): Promise<Held> {
  const { context, name, journal, supervisor } = parts;
  for (let tries = 0; ; tries++) {
    signal.throwIfAborted();
    const before = journal.claim;
    // It may also have been deleted since the last run.
    if (!before || tries > 0)
      await context.ledger.createSession(name, admission.workspace, admission.selection, origin);
    const held = await journal.reclaim(() => tryClaim(context, name, { claim: before, launch: supervisor.launch?.id }));
    if (held) {
      // Someone else has had the session, so a warm agent's memory is out of date.
      if (before && (held.claim.epoch !== before.epoch + 1 || held.claim.key !== before.key)) await supervisor.stop();
      return held;
    }
    if (tries === 1) onWait?.();
    await sleep(LIMITS.ledgerPollMs, undefined, { signal });
  }
}
