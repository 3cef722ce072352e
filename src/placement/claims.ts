import { toMessage } from "../core/content.ts";
import type { Ending, EventBody } from "../core/events.ts";
import { toFailure } from "../core/failure.ts";
import { LIMITS } from "../core/limits.ts";
import type { TierId } from "../core/selection.ts";
import { type Context, hostFor } from "../launch/context.ts";
import { isKnownDead, thisProcess } from "../launch/this-process.ts";
import type { Claim, LaunchRecord, SessionRecord } from "../ledger/ledger.ts";
import type { Holding, OpenRun, Ticket } from "../ledger/work.ts";
import { ClaimLost } from "../ledger/writing.ts";
import { closing, EXPIRED, hasExpired } from "../run/endings.ts";
import { tiers } from "../sandbox/index.ts";

export type LeftRun = OpenRun & { tickets: Ticket[] };

export interface Held {
  claim: Claim;
  /** As it was before the claim, but for `lastSeq`. */
  record: SessionRecord;
  /** A run that has not ended: it waits on a ticket, or its prompt has not been sent. */
  open?: LeftRun;
  /** When its lease was last asked for, as `performance.now()`. */
  leasedAt: number;
}

/** By session key, the epoch that this process took and could not release, such as on a full disk. */
const stranded = new Map<string, number>();
/** How many there have been, and how many of them before the last whole sweep began. */
const strandings = { all: 0, swept: 0 };

export function isHeld({
  key,
  epoch,
  holder,
  isLeased,
}: Pick<SessionRecord, "key" | "epoch" | "holder" | "isLeased">): boolean {
  return holder !== null && isLeased && stranded.get(key) !== epoch && !isKnownDead(holder);
}

/**
 * Claims a session unless another holds it. Whoever claims one first stops any other agent in it,
 * then settles what its last holder left. `own` is what this holder had before, if it is to run an agent.
 */
export async function tryClaim(
  context: Context,
  name: string,
  own?: { claim?: Claim; launch?: string },
): Promise<Held | undefined> {
  const { ledger, config } = context;
  const record = await ledger.session(name);
  if (!record) return undefined;
  const isOurs = own?.claim?.epoch === record.epoch && own.claim.key === record.key;
  const leasedAt = performance.now();
  const claim = (isOurs || !isHeld(record)) && (await ledger.claim(record, thisProcess(), config.leaseMs));
  if (!claim) return undefined;
  stranded.delete(claim.key);
  return takeOver(context, { claim, record, leasedAt }, own).catch((error) => giveUp(claim, error));
}

/** The next sweep settles what this process has left under the claim, and does not wait for the lease. */
export function strand({ key, epoch }: Claim): void {
  stranded.set(key, epoch);
  strandings.all++;
}

/** No other process knows of a stranded claim. */
export function hasUnswept(): boolean {
  return strandings.swept < strandings.all;
}

function giveUp(claim: Claim, error: unknown): undefined {
  if (error instanceof ClaimLost) return undefined;
  strand(claim);
  throw error;
}

async function takeOver(context: Context, held: Held, own: { launch?: string } | undefined): Promise<Held> {
  const { ledger } = context;
  const { claim, record } = held;
  const { name } = record;
  const [launches, [run]] = await Promise.all([ledger.launches(name), ledger.work.openRuns(name)]);
  const others = launches.filter(({ id }) => id !== own?.launch);
  if (others.length > 0) {
    // Had this process slept since its claim, the list would hold its successor's agent.
    await renew(context, held, others.length * (LIMITS.terminateGraceMs + LIMITS.killMs));
    // A server may be unable to reach the engine. The row then stays, for the next process that runs an agent.
    for (const other of others) await reap(context, other).catch((error) => own && Promise.reject(error));
    await renew(context, held);
  }
  if (record.holder !== null) {
    await ledger.commands.removeEarlier(claim);
    (await import("../launch/launch-git.ts")).releaseGitLocks(context, record);
  }
  const open = run && { ...run, tickets: await ledger.work.tickets({ session: name }) };
  return open && (await settle(context, held, open)) ? held : { ...held, open };
}

async function renew({ ledger, config }: Context, held: Held, furtherMs: number = 0): Promise<void> {
  held.leasedAt = performance.now();
  await ledger.renew(held.claim, config.leaseMs + furtherMs);
}

/** Returns whether that has ended the run. */
async function settle(context: Context, held: Held, open: LeftRun): Promise<boolean> {
  const { claim, record } = held;
  const { ledger } = context;
  const append = async (bodies: EventBody[], crashes?: number): Promise<void> => {
    const drafts = bodies.map((body) => ({ run: open.id, body }));
    record.lastSeq = (await ledger.append(claim, drafts, crashes ? { run: { id: open.id, crashes } } : {})).lastSeq;
  };
  const end = (ending: Ending): Promise<boolean> => append(closing(open.tickets, ending)).then(() => true);
  const crashed = record.holder !== null;
  if (crashed) {
    // The agent may have these, so they are history now, and are never sent again.
    const sent = (await ledger.work.messages(record.name)).filter(({ state }) => state === "sending");
    await append(sent.map(({ id, content }) => ({ type: "input", delivery: "steered", id, ...toMessage(content) })));
  }
  if (crashed && open.prompted) await append(await lastChanges(context, held, open));
  if (open.tickets.some(hasExpired)) return end(EXPIRED);
  if (open.tickets.length > 0) {
    if (crashed) await append([{ type: "run.waiting", tickets: open.tickets.map(({ ticket }) => ticket) }]);
    return false;
  }
  if (open.prompted) {
    const reason = "Gangway stopped during this run. What the agent did after the last event is not known.";
    return end({ outcome: "indeterminate", reason });
  }
  if (!crashed) return false;
  if (++open.crashes < LIMITS.crashesPerRun) return append([], open.crashes).then(() => false);
  const message = `Gangway stopped ${open.crashes} times before it could send the prompt.`;
  return end({ outcome: "failed", failure: toFailure({ class: "launch", message }, "launching") });
}

/** Takes the checkpoint that a run's holder did not live to take. That needs the machine that has the folder. */
async function lastChanges(context: Context, held: Held, { id }: LeftRun): Promise<EventBody[]> {
  const { claim, record } = held;
  const { key, workspace, selection } = record;
  const { RunCheckpoints } = await import("../checkpoints/run-checkpoints.ts");
  if (!RunCheckpoints.areOn(context, selection)) return [];
  const events: EventBody[] = [];
  const isCurrent = async (): Promise<boolean> =>
    (await context.ledger.persist(() => context.ledger.session(claim.session)))?.epoch === claim.epoch;
  const run = { id, key, workspace, selection };
  const checkpoints = new RunCheckpoints(context, run, (event) => events.push(event), isCurrent);
  if (!checkpoints.hasBegun) return [];
  await renew(context, held, LIMITS.checkpointMs);
  const changes = await checkpoints.end();
  await renew(context, held);
  return [...events, { type: "changes", ...changes }];
}

export async function reap(context: Context, launch: LaunchRecord): Promise<void> {
  const { reapGit } = await import("../launch/launch-git.ts");
  try {
    await tiers[launch.tier as TierId].reap(launch.id, hostFor(context));
  } catch (error) {
    // Its engine is out of reach. The agent has ended with its Gangway, and the row stays for a later sweep.
    if (isKnownDead(launch.holder)) return void (await reapGit(context, launch));
    throw error;
  }
  if (await reapGit(context, launch)) await context.ledger.removeLaunch(launch.id);
}

/** Settles a session's open run as far as that needs no agent, if nobody holds it. Returns false if someone does. */
export async function settleIfFree(context: Context, name: string): Promise<boolean> {
  const held = await tryClaim(context, name);
  if (held) await context.ledger.append(held.claim, [], { release: true }).catch((error) => giveUp(held.claim, error));
  return held !== undefined;
}

/**
 * Clears up after Gangway processes that are known to have died, and ends runs whose ticket has expired.
 * Gives the other open runs.
 */
export async function sweep(context: Context): Promise<Holding[]> {
  const { ledger } = context;
  const { all } = strandings;
  const dead = (await ledger.launchHolders()).filter(isKnownDead);
  // The process that has begun on one may be frozen, and must not hold up every command.
  const begun = new Set<string>();
  for (const launch of dead.length > 0 ? await ledger.launches() : []) {
    if (!dead.includes(launch.holder)) continue;
    if (await (await import("../launch/launch-git.ts")).isBeingReaped(context, launch)) begun.add(launch.session);
    else await reap(context, launch);
  }
  const others: Holding[] = [];
  for (const holding of await ledger.work.holders()) {
    const { session, holder, key, epoch, expiresAt } = holding;
    // A holder that is only asleep keeps its run until another one needs the session.
    const isDue = holder ? isKnownDead(holder) || stranded.get(key) === epoch : (expiresAt ?? Infinity) <= Date.now();
    if (isDue && !begun.has(session)) await settleIfFree(context, session);
    else others.push(holding);
  }
  strandings.swept = all;
  return others;
}
