import { setTimeout as sleep } from "node:timers/promises";
import { ApiError, RETRY_SECONDS } from "../core/api-error.ts";
import type { Command, Reply } from "../core/commands.ts";
import { SessionDeleted } from "../core/failure.ts";
import { LIMITS } from "../core/limits.ts";
import { quoteWord } from "../core/tool-call.ts";
import type { Context } from "../launch/context.ts";
import { seal } from "../launch/process-key.ts";
import { publicKeyOf } from "../launch/this-process.ts";
import type { SessionRecord } from "../ledger/ledger.ts";
import { StoredSecrets } from "../run/stored-secrets.ts";
import { isHeld, settleIfFree } from "./claims.ts";
import type { LocalPlacement } from "./local.ts";
import { type DueRun, dueRun, type Placed, type Placement } from "./placement.ts";
import { earlierReply } from "./replies.ts";
import { UnheldSession } from "./unheld.ts";

/** Where this process holds sessions itself, and where it places the runs that nobody holds. */
export interface Placements {
  context: Context;
  local: LocalPlacement;
  placement: Placement;
}

export type SessionName = Pick<SessionRecord, "name" | "key">;

/** For a run that goes on in this process because of a command. */
export type Presence = Pick<DueRun, "isUnattended" | "signal">;

/** Takes a command to its session, wherever that is held, and gives its one reply. */
export function deliver(
  placements: Placements,
  to: SessionName,
  command: Command,
  presence?: Presence,
): Promise<Reply & Placed> {
  const { context, local } = placements;
  return persist(context, to, async (record, deadline) => {
    const here = local.holding(record.name);
    const reply = await (here
      ? here.live.apply(command)
      : isHeld(record)
        ? post(placements, record, command, deadline)
        : applyUnheld(placements, record, command, presence));
    return reply ?? earlierReply(context.ledger, record.name, command);
  });
}

/** Goes on with a run that no process holds, and that waits for no answer. Gives nothing if there is none. */
export async function resume(
  { context, placement }: Placements,
  record: SessionRecord,
  presence?: Presence,
): Promise<Placed | undefined> {
  const session = await UnheldSession.read(context, record);
  if (!session?.open || !session.isDue) return undefined;
  return placement.place({ ...(await dueRun(context, session.open)), ...presence }, session.store);
}

/** Tries on a fresh reading of the session until that gives something. A frozen holder's lease runs out first. */
export async function persist<T>(
  { ledger, config }: Context,
  { name, key }: SessionName,
  attempt: (record: SessionRecord, deadline: number) => Promise<T | undefined>,
): Promise<T> {
  const deadline = Date.now() + config.leaseMs + LIMITS.commandMs;
  for (let tries = 0; Date.now() < deadline; await sleep(Math.min(tries++, LIMITS.ledgerPollMs))) {
    const record = await ledger.session(name);
    if (record?.key !== key) throw new SessionDeleted(name);
    const result = await attempt(record, deadline);
    if (result !== undefined) return result;
  }
  throw new ApiError(
    503,
    `Another process keeps the session ${name} busy. See: gangway log ${quoteWord(name)}`,
    RETRY_SECONDS,
  );
}

/**
 * Stores the command for a holder in another process. Gives nothing once that has gone, or cannot take it.
 * It is sealed, because it may hold a key that only the holder knows for one.
 */
async function post(
  { context, local }: Placements,
  held: SessionRecord,
  command: Command,
  deadline: number,
): Promise<Reply | undefined> {
  const { commands } = context.ledger;
  const { name, epoch, holder } = held;
  const publicKey = holder && publicKeyOf(holder);
  if (!holder || !publicKey) return undefined;
  const secrets = new StoredSecrets();
  secrets.add(await local.keys.all());
  const sealed = await seal(JSON.stringify(secrets.without(command)), publicKey);
  const id = await commands.post({ session: name, epoch, holder }, sealed);
  try {
    while (Date.now() < deadline) {
      await sleep(LIMITS.ledgerPollMs / 2);
      const now = await context.ledger.session(name);
      const answered = await commands.replyTo(id);
      if (answered) return answered.reply;
      if (now?.epoch !== epoch || !now.holder) break;
      // One that is only frozen could still wake up and act, until it is fenced out.
      if (!isHeld(now) && (await settleIfFree(context, name))) break;
    }
    return undefined;
  } finally {
    await commands.remove(id);
  }
}

async function applyUnheld(
  placements: Placements,
  record: SessionRecord,
  command: Command,
  presence: Presence | undefined,
): Promise<(Reply & Placed) | undefined> {
  const { context, local, placement } = placements;
  const session = await UnheldSession.read(context, record);
  if (!session) return undefined;
  const reply = (await earlierReply(context.ledger, record.name, command)) ?? (await session.apply(command));
  if (!session.open || !session.hasResumed) {
    // Of the commands that leave a run as it is, only a message has a person's words.
    const launch = command.verb === "message" && reply?.isApplied ? session.launch : undefined;
    return (await session.store({ secrets: await local.keys.all(launch) })) ? reply : undefined;
  }
  const placed = await placement.place({ ...(await dueRun(context, session.open)), ...presence }, session.store);
  return placed && reply && { ...reply, ...placed };
}
