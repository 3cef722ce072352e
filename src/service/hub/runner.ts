import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { ApiError } from "../../core/api-error.ts";
import { type Content, checkedContent, contentOf, toMessage } from "../../core/content.ts";
import type { SteerMode } from "../../core/events.ts";
import { LIMITS } from "../../core/limits.ts";
import { deferred } from "../../core/waiting.ts";
import type { Ticket } from "../../ledger/work.ts";
import { isHeld, settleIfFree, sweep } from "../../runs/claims.ts";
import { NoRunningTurn, type Session, type SessionOptions } from "../../runs/session.ts";
import { cancelRun, steerRun } from "../control.ts";
import type { Engine } from "../engine.ts";
import { answerTicket, type Continuation, resumeRun, type TicketAnswer } from "../tickets.ts";
import { admitOptions, type Found } from "./directory.ts";
import { Locks } from "./locks.ts";
import { Slots } from "./slots.ts";
import type { Caller } from "./tokens.ts";

const RETRY_SECONDS = 5;

/** A message that is stored. */
export interface Accepted {
  id: string;
  /** The run that it has begun or joined. */
  run: string;
  /** What it causes comes after this position. */
  afterSeq: number;
  /** It had been sent before, and nothing has changed. */
  isRepeat: boolean;
}

/** Runs the server's sessions in this process. No run depends on the request that began it. */
export class Runner {
  readonly slots: Slots;
  isDraining = false;
  readonly #open = new Map<string, { session: Session; key: string }>();
  readonly #locks = new Locks();
  readonly #options: Partial<SessionOptions>;
  #starting = 0;

  constructor(
    private readonly engine: Engine,
    private readonly closing: AbortSignal,
    private readonly report: (error: unknown, session?: string) => void,
  ) {
    this.slots = new Slots(engine.context.config.serve.maxAgents, engine.live);
    this.#options = { takeSlot: (session, signal) => this.slots.take(session, signal) };
  }

  /** Starts a run, or joins the one that is open. A message whose key the session has seen changes nothing. */
  send(caller: Caller, found: Found, message: Content, key?: string, mode: SteerMode = "queue"): Promise<Accepted> {
    const content = checkedContent(message);
    const id =
      key === undefined ? crypto.randomUUID() : createHash("sha256").update(key).digest("base64url").slice(0, 24);
    // A limit on a token's runs holds over all its sessions.
    return this.#locks.hold(caller.maxRuns ? ` ${caller.id}` : found.name, async () => {
      const { ledger } = this.engine.context;
      const record = await this.engine.require(found.name);
      const earlier = key === undefined ? undefined : await this.#locate(record.name, id, record.lastSeq);
      if (earlier) {
        if (isDeepStrictEqual(earlier.content, contentOf(toMessage(content)))) return { ...earlier, isRepeat: true };
        throw new ApiError(409, "That id was used for another message. Gangway does not edit a message.");
      }
      if (this.isDraining) throw new ApiError(503, "The server is shutting down.", RETRY_SECONDS);
      await this.#checkAllowance(found);
      const accepted = { id, afterSeq: record.lastSeq, isRepeat: false };
      const [open] = await ledger.work.openRuns(record.name);
      if (open && isHeld(record) && (await this.#join(record.name, content, mode, id)))
        return { ...accepted, run: open.id };
      if (caller.maxRuns && (await ledger.registry.openRunCount(caller.id)) - (open ? 1 : 0) >= caller.maxRuns) {
        throw new ApiError(429, `This token may have ${caller.maxRuns} open runs at a time.`, RETRY_SECONDS);
      }
      return { ...accepted, run: await this.#start(found, content, id) };
    });
  }

  /** Takes back a message that the agent does not have yet. */
  async withdraw({ name }: Found, id: string): Promise<boolean> {
    return (await this.#holder(name)?.revoke(id)) ?? false;
  }

  /** Resolves once the answer is stored. Returns false if the ticket had one already. */
  async answer(caller: Caller, { ticket, session, host }: Ticket, allows: boolean, reason?: string): Promise<boolean> {
    if (host && allows && !caller.isAdmin) throw new ApiError(403, "Only the admin token can allow a host.");
    const { work } = this.engine.context.ledger;
    const isOpen = async (): Promise<boolean> => (await work.tickets({ id: ticket }))[0]?.decision === null;
    const reply: TicketAnswer = { ticket, answer: allows ? "allow" : "deny", by: `token:${caller.name}`, reason };
    const holder = this.#holder(session);
    if (holder?.answer(ticket, reply)) return holder.parts.journal.commit().then(() => true);
    if (!(await isOpen())) return false;
    if (this.isDraining) throw new ApiError(503, "The server is shutting down.", RETRY_SECONDS);
    try {
      await this.#goOn(session, (continuation) => answerTicket(this.engine, reply, continuation));
    } catch (error) {
      if (await isOpen()) throw error;
      return false;
    }
    for (const deadline = Date.now() + LIMITS.signalMs; (await isOpen()) && Date.now() < deadline; ) await sleep(1);
    return true;
  }

  /** Resolves when the open run has ended. Returns false if there was none. */
  cancel({ name }: Found): Promise<boolean> {
    return cancelRun(this.engine, name);
  }

  /** Stops a session's idle agent, so that it can be deleted. */
  async release(name: string): Promise<void> {
    const { session } = this.#open.get(name) ?? {};
    if (!session || session.isBusy) return;
    this.#open.delete(name);
    await session.close();
  }

  /** Lets go of sessions with no agent, and takes up the server's runs that a dead process never began. */
  async tidy(): Promise<void> {
    const { context } = this.engine;
    for (const name of [...this.#open.keys()]) {
      if (!this.#open.get(name)?.session.hasAgent && this.#starting === 0) await this.release(name);
    }
    await sweep(context);
    for (const { session, holder, heldUntil } of this.isDraining ? [] : await context.ledger.work.holders()) {
      const isLive = holder && (heldUntil > Date.now() || this.#holder(session));
      if (isLive || !(await context.ledger.registry.served(session))) continue;
      // A server that has come back in another container cannot tell that its old self is dead.
      if (holder) await settleIfFree(context, session);
      if (holder || (await context.ledger.work.tickets({ session })).length > 0) continue;
      await this.#goOn(session, (next) => resumeRun(this.engine, session, next)).catch((error) =>
        this.report(error, session),
      );
    }
  }

  /** Ends a run whose token has used up its model tokens. */
  async enforceAllowance(name: string): Promise<void> {
    const served = await this.engine.context.ledger.registry.served(name);
    const session = this.#holder(name);
    await this.#checkAllowance({ served }).catch((error) => {
      if (!(error instanceof ApiError)) throw error;
      session?.parts.run?.interrupt({ outcome: "limit", reason: error.message });
    });
  }

  /** Lets runs finish for a time. Those that wait for a person are left waiting, for the next server. */
  async drain(limitMs: number, hurry: AbortSignal): Promise<void> {
    this.isDraining = true;
    const busy = (): Session[] => [...this.engine.live].filter(({ isBusy }) => isBusy);
    for (const deadline = Date.now() + limitMs; busy().length + this.#starting > 0; await sleep(LIMITS.ledgerPollMs)) {
      for (const session of busy()) session.leave();
      const isLeaving = busy().some(({ parts }) => parts.run?.isParked);
      if (hurry.aborted || (Date.now() > deadline && !isLeaving)) return;
    }
  }

  #holder(name: string): Session | undefined {
    return [...this.engine.live].find((session) => session.name === name && session.parts.run);
  }

  async #checkAllowance({ served }: { served: { owner: string } | undefined }): Promise<void> {
    const token = served && (await this.engine.context.ledger.registry.token("id", served.owner));
    if (token?.maxTokens && token.usedTokens >= token.maxTokens) {
      throw new ApiError(403, `This token has used its ${token.maxTokens} model tokens.`);
    }
  }

  async #locate(
    name: string,
    id: string,
    lastSeq: number,
  ): Promise<(Omit<Accepted, "isRepeat"> & { content: Content }) | undefined> {
    const { work } = this.engine.context.ledger;
    // In this order, because the row goes when the event comes.
    const pending = (await work.messages(name)).find((message) => message.id === id);
    const event = await work.input(name, id);
    if (event) return { id, run: event.run ?? "", afterSeq: event.seq - 1, content: contentOf(event) };
    const [last] = pending ? await work.runs({ session: name }, 1) : [];
    return pending && last && { id, run: last.id, afterSeq: lastSeq, content: contentOf(toMessage(pending.content)) };
  }

  /** Returns false if the run has ended meanwhile. */
  async #join(name: string, content: Content, mode: SteerMode, id: string): Promise<boolean> {
    const holder = this.#holder(name);
    try {
      await (holder ? holder.steer(content, mode, id) : steerRun(this.engine, name, content, id));
      holder?.withdrawTickets();
      return true;
    } catch (error) {
      if (error instanceof NoRunningTurn) return false;
      throw error;
    }
  }

  async #start({ name, key, selection, served }: Found, content: Content, id: string): Promise<string> {
    const { maxAgents, maxQueued } = this.engine.context.config.serve;
    const working = [...this.engine.live].filter(({ parts: { run } }) => run && !run.isParked).length;
    if (working + this.#starting >= maxAgents + maxQueued) {
      throw new ApiError(429, `${maxAgents} agents are busy, and ${maxQueued} runs are queued.`, RETRY_SECONDS);
    }
    this.#starting++;
    try {
      const known = this.#open.get(name);
      // Someone at a terminal may have handed it to another agent.
      const fits =
        known?.key === key &&
        isDeepStrictEqual(JSON.parse(JSON.stringify(known.session.admission.selection)), selection);
      if (!fits) await this.release(name);
      const terms = { approve: served?.approve, approvesBlindly: served && !served.widens, onRecovered: () => {} };
      const options = { ...admitOptions(served), ...terms, ...this.#options, signal: this.closing };
      const session = fits ? known.session : await this.engine.open({ agent: selection.agent, session: name }, options);
      this.#open.set(name, { session, key });
      const run = await session.send(content, id);
      run.ended.catch((error) => this.report(error, name));
      return run.id;
    } finally {
      this.#starting--;
    }
  }

  /** Resolves as soon as the run goes on, here or in its holder. */
  #goOn(name: string, work: (continuation: Continuation) => Promise<unknown>): Promise<unknown> {
    const begun = deferred();
    const done = work({ attended: true, signal: this.closing, options: this.#options, onRun: () => begun.resolve() });
    void begun.promise.then(() => done.catch((error) => this.report(error, name)));
    return Promise.race([begun.promise, done]);
  }
}
