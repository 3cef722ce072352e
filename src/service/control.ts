import { setTimeout as sleep } from "node:timers/promises";
import { Capabilities } from "../agent/capabilities.ts";
import { rowFor } from "../catalog/index.ts";
import { type Content, checkedContent, toMessage } from "../core/content.ts";
import type { EventBody, LedgerEvent } from "../core/events.ts";
import { LIMITS } from "../core/limits.ts";
import { quoteWord } from "../core/tool-call.ts";
import type { SessionRecord } from "../ledger/ledger.ts";
import type { Signal } from "../ledger/signals.ts";
import { closing, isHeld, settleIfFree, tryClaim } from "../runs/claims.ts";
import { checkRoom } from "../runs/inbox.ts";
import { NoRunningTurn } from "../runs/session.ts";
import type { Engine } from "./engine.ts";

/**
 * Sends a signal to a session's holder, and waits for `effect` to find what it has caused. Gives nothing once the
 * holder has gone without causing it, so that trying again is safe.
 */
export async function signalHolder<T>(
  engine: Engine,
  { name, epoch }: SessionRecord,
  signal: Signal,
  effect: () => Promise<T | undefined>,
): Promise<T | undefined> {
  const { ledger, config } = engine.context;
  const id = await ledger.signals.post({ session: name, epoch }, signal);
  // A frozen holder's lease runs out first.
  const deadline = Date.now() + config.leaseMs + LIMITS.signalMs;
  try {
    for (; Date.now() < deadline; await sleep(LIMITS.ledgerPollMs / 2)) {
      const now = await engine.require(name);
      const hasGone = now.epoch !== epoch || !isHeld(now);
      // One that is only frozen could still wake up and act, until it is fenced out.
      if (hasGone && now.epoch === epoch && now.holder && !(await settleIfFree(engine.context, name))) continue;
      const found = await effect();
      if (found !== undefined || hasGone) return found;
    }
    throw new Error(`The process that holds the session ${name} did not act on that. See: gangway log ${name}`);
  } finally {
    await ledger.signals.remove(id);
  }
}

/** Looks for an event among those that follow `afterSeq`, reading each only once over all its calls. */
export function eventFinder(
  engine: Engine,
  name: string,
  afterSeq: number,
  matches: (event: LedgerEvent) => boolean,
): () => Promise<LedgerEvent | undefined> {
  let cursor = afterSeq;
  return async () => {
    for await (const event of engine.history(name, undefined, cursor)) {
      if (matches(event)) return event;
      cursor = event.seq;
    }
    return undefined;
  };
}

/** Adds a message to a run that any process holds. `stored` means that the agent is not ready for it yet. */
export async function steerRun(
  engine: Engine,
  name: string,
  message: string | Content,
  id: string = crypto.randomUUID(),
): Promise<"steered" | "queued" | "stored"> {
  const { work } = engine.context.ledger;
  const content = checkedContent(message);
  for (;;) {
    const record = await engine.require(name);
    const [run] = await work.openRuns(name);
    if (!run || !isHeld(record)) {
      const command = `gangway run ${record.selection.agent} --session ${quoteWord(name)}`;
      throw new NoRunningTurn(`No turn is running in the session ${name}. Send the message with: ${command}`);
    }
    // The holder would refuse these too, but has no way to say so.
    checkRoom(await work.messages(name));
    const text = content.filter(({ type }) => type === "text");
    new Capabilities(rowFor(engine.context.config.catalog, record.selection.agent), undefined).fit(text);
    const find = eventFinder(engine, name, record.lastSeq, (event) => event.type === "input" && event.id === id);
    const delivery = await signalHolder(engine, record, { kind: "steer", run: run.id, id, content }, async () => {
      // In this order, because the row goes when the event comes.
      const stored = (await work.messages(name)).find((one) => one.id === id);
      const event = await find();
      if (event?.type === "input") return event.delivery === "steered" ? "steered" : "queued";
      return stored?.state === "new" && !(await work.openRuns(name))[0]?.prompted ? "stored" : undefined;
    });
    if (delivery) return delivery;
    if ((await work.messages(name)).some((one) => one.id === id)) return "stored";
  }
}

/** Cancels a session's open run, with its tickets and queued messages. Returns false if there is none. */
export async function cancelRun(engine: Engine, name: string): Promise<boolean> {
  const { context } = engine;
  const { ledger } = context;
  await engine.require(name);
  const [run] = await ledger.work.openRuns(name);
  const hasEnded = async (): Promise<true | undefined> =>
    (await ledger.work.openRuns(name))[0]?.id !== run?.id || undefined;
  while (run && !(await hasEnded())) {
    const held = await tryClaim(context, name);
    if (!held) {
      await signalHolder(engine, await engine.require(name), { kind: "cancel", run: run.id }, hasEnded);
      continue;
    }
    const queued = (await ledger.work.messages(name)).map(({ id, content }): EventBody => {
      return { type: "input.withdrawn", id, ...toMessage(content) };
    });
    const bodies = held.open?.id === run.id ? [...queued, ...closing(held.open.tickets, { outcome: "cancelled" })] : [];
    const drafts = bodies.map((body) => ({ run: run.id, body }));
    await ledger.append(held.claim, drafts, { release: true });
  }
  return run !== undefined;
}
