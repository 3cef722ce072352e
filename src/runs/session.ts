import { join } from "node:path";
import type { Configured } from "../agent/configure.ts";
import {
  addTokens,
  type Ending,
  type EventBody,
  type LedgerEvent,
  type RunEnded,
  type RunStarted,
} from "../core/events.ts";
import { Refusal } from "../core/failure.ts";
import { present } from "../core/json.ts";
import { formatBytes, LIMITS } from "../core/limits.ts";
import type { Answer } from "../core/permissions.ts";
import { agentSelector } from "../core/selection.ts";
import { AwakeTimer, deferred, LATE, unlessAborted, within } from "../core/waiting.ts";
import type { Admission } from "./admission.ts";
import { Approvals, type Policy } from "./approvals.ts";
import { acquire } from "./claims.ts";
import type { Context } from "./context.ts";
import { Journal } from "./journal.ts";
import type { Launch, Place } from "./launch.ts";
import { Run } from "./run.ts";
import { Supervisor } from "./supervisor.ts";

const SPOKEN = new Set<EventBody["type"]>(["text", "thought", "tool", "plan"]);

export interface SessionOptions {
  policy: Policy;
  /** Zero stops the agent at the end of each run. */
  idleMs: number;
  timeoutMs: number;
  silenceMs: number;
  /** Another process has a run in this session, and ours waits for it. */
  onWait?(): void;
  onClose?(): void;
}

export interface AcceptedRun {
  id: string;
  /** From the run's `input` to its `run.ended`. */
  events(): AsyncIterable<LedgerEvent>;
  /** Rejects only if the end could not be stored. */
  ended: Promise<RunEnded>;
}

/** One session as this process holds it. Runs take turns, each under a claim of its own. */
export class Session {
  readonly #journal: Journal;
  readonly #approvals: Approvals;
  readonly #supervisor: Supervisor;
  readonly #unfinished = new Set<Run>();
  #queue: Promise<unknown> = Promise.resolve();
  #run: Run | undefined;
  #idle: AwakeTimer | undefined;
  #closing = false;

  constructor(
    private readonly context: Context,
    readonly name: string,
    readonly admission: Admission,
    private readonly options: SessionOptions,
  ) {
    this.#journal = new Journal(context.ledger, name, (error) => this.#abandon(error));
    this.#journal.keys = admission.managed ? [admission.managed.key] : [];
    const record = (event: EventBody): void => this.#record(event);
    this.#approvals = new Approvals({
      record,
      commit: () => this.#journal.commit(),
      waiting: (isWaiting) => {
        this.#run?.pauseClocks(isWaiting);
        this.#idle?.pause(isWaiting);
      },
    });
    this.#supervisor = new Supervisor(context, {
      record,
      stored: () => this.#journal.stored(),
      alive: () => {
        this.#run?.heard();
        this.#idle?.restart();
      },
      permission: (call, offered, withdrawn) => {
        const moot = this.#run ? AbortSignal.any([withdrawn, this.#run.interrupted]) : withdrawn;
        return this.#approvals.decide(options.policy, call, offered, moot);
      },
      modelFailed: (fault) => {
        const run = this.#run;
        if (run?.prompted) run.interrupt(run.failed(fault));
        return run?.prompted === true;
      },
    });
  }

  /** Resolves once the input is stored, which is after the session's earlier runs have ended. */
  async send(text: string): Promise<AcceptedRun> {
    if (this.#closing) throw new Refusal(`The session ${this.name} is closed.`);
    if (!text.trim()) throw new Refusal("The prompt is empty.");
    if (Buffer.byteLength(text) > LIMITS.promptBytes) {
      throw new Refusal(`The prompt is longer than the limit of ${formatBytes(LIMITS.promptBytes)}.`);
    }
    const run = new Run();
    const accepted = deferred<number>();
    this.#unfinished.add(run);
    const ended = this.#queue.then(() => this.#perform(run, text, accepted.resolve));
    this.#queue = ended.catch(accepted.reject).finally(() => this.#unfinished.delete(run));
    const seq = await accepted.promise;
    return { id: run.id, ended, events: () => this.#journal.watchRun(run.id, seq, ended) };
  }

  waitingOn(ticket: string): AbortSignal | undefined {
    return this.#approvals.waitingOn(ticket);
  }

  answer(ticket: string, answer: Answer, by = "user"): boolean {
    return this.#approvals.answer(ticket, answer, by);
  }

  /** Cancels the current run and those that wait. A second call ends the agent's grace period. */
  cancel(): void {
    for (const run of this.#unfinished) run.cancel();
  }

  async close(): Promise<void> {
    this.#closing = true;
    for (const run of this.#unfinished) run.interrupt({ outcome: "cancelled" });
    await this.#queue;
    this.#idle?.stop();
    await this.#supervisor.stop();
    await this.#journal.close();
    this.options.onClose?.();
  }

  #record(event: EventBody): void {
    const run = this.#run;
    if (run && event.type === "usage") run.usage = addTokens(run.usage, event);
    // What a warm agent says before it has the prompt belongs to no run.
    const owner = run && (run.prompted || !SPOKEN.has(event.type)) ? run.id : null;
    this.#journal.record(
      owner,
      event.type === "diagnostic" ? { ...event, text: this.#supervisor.redact(event.text) } : event,
    );
  }

  /** Work that cannot be recorded must not go on. */
  #abandon(error: unknown): void {
    if (this.#run) this.#run.interrupt(this.#run.failedBy(error));
    else void this.#supervisor.stop();
  }

  async #perform(run: Run, text: string, accept: (seq: number) => void): Promise<RunEnded> {
    const { ledger, config } = this.context;
    const place = await this.#claim(run);
    const { claim } = this.#journal;
    const renewal = setInterval(
      () => {
        if (claim) ledger.renew(claim, config.leaseMs).catch((error) => this.#abandon(error));
      },
      Math.min(config.leaseMs / 3, 60_000),
    );
    this.#idle?.stop();
    this.#run = run;
    try {
      run.startClock(this.options.timeoutMs);
      this.#record({ type: "input", text, delivery: "prompt" });
      const seq = (await this.#journal.commit()).at(-1)?.seq ?? 0;
      accept(seq);
      return await this.#attempt(run, text, seq, place);
    } finally {
      this.#run = undefined;
      run.stopClocks();
      clearInterval(renewal);
      if (this.#supervisor.launch) this.#idle = new AwakeTimer(this.options.idleMs, () => void this.#supervisor.stop());
    }
  }

  async #claim(run: Run): Promise<Place> {
    const { context, name, admission } = this;
    const before = this.#journal.claim;
    run.interrupted.throwIfAborted();
    if (!before) await context.ledger.createSession(name, admission.workspace, admission.selection);
    const waiting = { signal: run.interrupted, onWait: this.options.onWait, ownLaunch: this.#supervisor.launch?.id };
    const { claim, record } = await acquire(context, name, waiting);
    // Someone else has had the session, so a warm agent's memory is out of date.
    if (before && claim.epoch !== before.epoch + 1) await this.#supervisor.stop();
    this.#journal.writeUnder(claim);
    return { session: name, folder: join(context.folders.data, "sessions", record.key) };
  }

  async #attempt(run: Run, text: string, seq: number, place: Place): Promise<RunEnded> {
    const { selection, workspace } = this.admission;
    let launch: Launch | undefined;
    let briefing: string[] = [];
    let ending: Ending;
    try {
      launch = await this.#supervisor.ready(this.admission, place, run);
      run.stage = "initializing";
      const configured = await unlessAborted(launch.agent.configure(selection), run.interrupted);
      briefing = await this.#supervisor.briefing(launch, this.name, seq);
      run.interrupted.throwIfAborted();
      // Stored first: after a crash, a run without this event is known never to have reached the agent.
      this.#record(startedEvent(launch, configured));
      await this.#journal.commit({
        session: { selection, workspace },
        conversation: this.#supervisor.conversation(launch),
      });
      ending = await this.#turn(run, launch, [...briefing, text]);
    } catch (error) {
      ending = run.interruption ?? run.failedBy(error);
    }
    run.stopClocks();
    // Ends any permission request that the agent has left open.
    run.interrupt(ending);
    if (ending.outcome === "failed" || !run.prompted || this.options.idleMs === 0) await this.#supervisor.stop();
    await this.#journal.commit();

    const ended: RunEnded = {
      type: "run.ended",
      ...this.#explained(ending),
      durationMs: run.elapsedMs,
      ...present({ usage: run.usage }),
    };
    this.#record(ended);
    this.#run = undefined;
    // An agent that failed may not have kept its briefing, so it gets it again.
    const informed = run.prompted && (ending.outcome !== "failed" || briefing.length === 0) ? launch : undefined;
    if (informed) this.#supervisor.caughtUp(informed, seq);
    const conversation = informed && { ...this.#supervisor.conversation(informed), seenSeq: undefined };
    const stored = await this.#journal.commit({ conversation, release: true });
    if (informed) this.#supervisor.caughtUp(informed, stored.at(-1)?.seq ?? seq);
    return ended;
  }

  async #turn(run: Run, { agent }: Launch, texts: string[]): Promise<Ending> {
    run.stage = "ready";
    run.prompted = true;
    run.listen(this.options.silenceMs, () => agent.reportedFault());
    const turn = agent.prompt(texts.map((text) => ({ type: "text", text }))).then(({ usage, ...ending }) => {
      // Behind the proxy, each call has been counted already.
      if (usage && !this.admission.managed) this.#record({ type: "usage", ...usage });
      return ending;
    });
    try {
      return await unlessAborted(turn, run.interrupted);
    } catch (error) {
      const { interruption } = run;
      if (!interruption) throw error;
      if (interruption.outcome === "failed") {
        agent.mute();
        return interruption;
      }
      // Whatever the agent answers now, the run is over for our reason: some agents report a cancel as a success.
      agent.cancel();
      const answered = turn.catch(() => undefined);
      const answer = await within(Promise.race([answered, run.hurried.promise]), LIMITS.cancelGraceMs);
      if (answer === LATE)
        this.#record({ type: "notice", text: "The agent ignored the cancel, so Gangway is stopping it." });
      if (answer === LATE || !answer) await this.#supervisor.stop();
      return interruption;
    }
  }

  /** Adds the remedy that only the session knows, and takes out secrets. */
  #explained(ending: Ending): Ending {
    const { failure } = ending;
    if (!failure || failure.refusal) return ending;
    const { row, managed } = this.admission;
    const signIn = managed
      ? `Check the key of [providers.${managed.provider.name}].`
      : row.login && `Run: ${row.login.command}`;
    const lines = [this.#supervisor.redact(failure.message), failure.class === "credential" && signIn];
    return { ...ending, failure: { ...failure, message: lines.filter(Boolean).join("\n") } };
  }
}

function startedEvent({ admission, agent }: Launch, { model, ...configured }: Configured): RunStarted {
  const { row, credential, managed, selection, network, versions } = admission;
  const { name, api, baseUrl: endpoint } = managed?.provider ?? {};
  return {
    type: "run.started",
    agent: agentSelector(row.id),
    model: model ?? null,
    ...configured,
    credential,
    ...(name && api && endpoint && { provider: { name, api, endpoint } }),
    sandbox: selection.sandbox,
    network,
    versions: Object.keys(versions).length > 0 ? versions : agent.identity,
  };
}
