import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { LedgerEvent } from "../src/core/events.ts";
import { type Effect, Effects } from "./effects.ts";
import { violations } from "./invariants.ts";
import type { Fault, Plan, Step } from "./plan.ts";
import { Actor, leftovers, signalWithin } from "./processes.ts";
import { historyOf, type Testbed } from "./testbed.ts";

/** A process that freezes inside a commit keeps its lock, so its successor cannot be waited for without end. */
const LONGEST_FREEZE_MS = 6000;
const LAST_STAGES = ["finishing", "run.waiting"];
const RECOVERY_TRIES = 8;
const CALM: Step = { holder: "command", continues: true, calls: false, steers: false, faults: [] };

export interface RoundResult {
  /** Only those that reached a living process. */
  faults: Fault[];
  history: LedgerEvent[];
  steers: number;
  /** Frozen holders that woke to find a successor. */
  replaced: number;
  violations: string[];
  /** What was started and done, in order. */
  trace: string[];
}

/** One session on one machine. Each step's process clears up after the last one, and is the next victim. */
export class Round {
  readonly #workspace: string;
  readonly #effects: Effects;
  readonly #actors: Actor[] = [];
  readonly #pending: Promise<unknown>[] = [];
  readonly #steers: string[] = [];
  readonly #faults: Fault[] = [];
  readonly #trace: string[] = [];
  readonly #successors = new EventTarget();
  #tokens = 0;

  constructor(
    private readonly bed: Testbed,
    private readonly session: string,
    private readonly plan: Plan,
  ) {
    this.#workspace = join(bed.folder, session);
    mkdirSync(this.#workspace);
    this.#effects = new Effects(this.#workspace);
  }

  async play(): Promise<RoundResult> {
    for (const step of this.plan.steps) await this.#step(step);
    const problems = (await this.#recover()) ? [] : ["wedged: the session completes no further run"];
    problems.push(...(await leftovers(this.#workspace)));
    this.#effects.close();
    const history = await historyOf(this.bed.ledger, this.session);
    const actors = this.#actors;
    for (const { label, wedged, stderr, child } of actors) {
      if (wedged) problems.push(`wedged: ${label} did not end`);
      if (/^\s+at .*:\d+/m.test(stderr)) problems.push(`crashed: ${label}`);
      this.#trace.push(`${label}: ${child.signalCode ?? child.exitCode} ${stderr.trim()}`);
    }
    problems.push(...violations({ history, actors, effects: this.#effects.all, steers: this.#steers }));
    const replaced = actors.filter(({ replacedAtSeq }) => replacedAtSeq !== undefined).length;
    return {
      faults: this.#faults,
      history,
      steers: this.#steers.length,
      replaced,
      violations: problems,
      trace: this.#trace,
    };
  }

  /** With no more faults, what is open must end, and a new run must complete and take the queued messages. */
  async #recover(): Promise<boolean> {
    for (let tries = 0; tries < RECOVERY_TRIES; tries++) {
      while (this.#pending.length > 0) await this.#pending.pop();
      const { events, label, child } = await this.#step(CALM);
      if (label.includes("task-") && child.exitCode === 0 && events.at(-1)?.type === "run.ended") return true;
    }
    return false;
  }

  /** Resolves when its process has ended or is frozen. */
  async #step(step: Step): Promise<Actor> {
    const actor = await this.#holder(step);
    const frozen = new AbortController();
    const waiting = new Set(step.faults);
    let steers = step.steers;
    // One at a time, so that the end of a pause does not wake a frozen process.
    let injecting: Promise<unknown> = Promise.resolve();
    const reach = (stage: string) => {
      if (steers && stage !== "spawned") {
        steers = false;
        this.#pending.push(this.#steer());
      }
      for (const fault of waiting) {
        // A fault whose stage this process has skipped comes at its last one.
        if (fault.stage !== stage && !(LAST_STAGES.includes(stage) && fault.stage !== "run.ended")) continue;
        waiting.delete(fault);
        injecting = injecting.then(() => this.#inject({ ...fault, stage }, actor, frozen));
        this.#pending.push(injecting);
      }
    };
    const onEffect = ({ ppid, stage }: Effect) => ppid === actor.child.pid && reach(stage);
    this.#effects.on("effect", onEffect);
    actor.once("event", () => this.#successors.dispatchEvent(new Event("writing")));
    actor.on("event", (event: LedgerEvent) => {
      reach(event.type);
      if (event.type !== "permission.asked" || !event.expiresAt || !actor.label.includes("library")) return;
      this.#pending.push(this.#approveFor(actor, event.ticket));
    });
    reach("spawned");
    await Promise.race([actor.done, once(frozen.signal, "abort")]);
    waiting.clear();
    this.#effects.off("effect", onEffect);
    return actor;
  }

  async #holder({ holder, continues, calls, steers }: Step): Promise<Actor> {
    const { session, bed } = this;
    const [ticket] = await bed.ledger.work.tickets({ session });
    const [open] = await bed.ledger.work.openRuns(session);
    if (continues && ticket) return this.#command("approve", ticket.ticket, "--json");
    if (continues && open && !open.prompted && holder === "command") return this.#command("resume", session, "--json");
    const number = ++this.#tokens;
    const prompt = [`task-${number}`, calls && `call-${number}`, steers && "slowly"].filter(Boolean).join(" ");
    return holder === "library"
      ? this.#start(`library ${prompt}`, [...bed.host, this.plan.agent, session, prompt])
      : this.#command("run", this.plan.agent, prompt, "--session", session, "--json");
  }

  /** A holder that attends its ticket waits until another process answers. */
  async #approveFor(holder: Actor, id: string): Promise<void> {
    for (let tries = 0; tries < RECOVERY_TRIES && holder.child.exitCode === null && !holder.child.signalCode; tries++) {
      const [ticket] = await this.bed.ledger.work.tickets({ id });
      if (ticket?.decision) return;
      await this.#command("approve", id, "--json").done;
    }
  }

  async #steer(): Promise<void> {
    const token = `steer-${++this.#tokens}`;
    const actor = this.#command("steer", this.session, token);
    await actor.done;
    if (actor.child.exitCode === 0) this.#steers.push(token);
  }

  async #inject(fault: Fault, actor: Actor, frozen: AbortController): Promise<void> {
    await sleep(fault.delayMs);
    const { kind, stage, pauseMs } = fault;
    const holder = actor.child.pid;
    const agent = this.#effects.all.findLast(({ ppid }) => ppid === holder)?.pid;
    const victim = kind.includes("agent") ? agent : holder;
    const send = (pid: number | undefined, signal: NodeJS.Signals) => signalWithin(this.#workspace, pid, signal);
    if (!send(victim, kind.startsWith("kill") ? "SIGKILL" : "SIGSTOP")) return;
    this.#faults.push(fault);
    this.#trace.push(`${kind} at ${stage}, in ${actor.label}`);
    if (kind === "freeze agent, kill holder") send(holder, "SIGKILL");
    if (kind === "freeze holder") await this.#replace(actor, frozen);
    if (kind.startsWith("pause")) await sleep(pauseMs);
    if (kind === "freeze holder" || kind.startsWith("pause")) send(victim, "SIGCONT");
  }

  /** Lets the next step begin, and waits until that is writing. */
  async #replace(actor: Actor, frozen: AbortController): Promise<void> {
    const before = await this.bed.ledger.session(this.session);
    const wasWriting = actor.events.length > 0 && JSON.parse(before?.holder ?? "{}").pid === actor.child.pid;
    frozen.abort();
    await once(this.#successors, "writing", { signal: AbortSignal.timeout(LONGEST_FREEZE_MS) }).catch(() => {});
    const now = await this.bed.ledger.session(this.session);
    if (wasWriting && now?.epoch !== before?.epoch) actor.replacedAtSeq = now?.lastSeq;
  }

  #command(...args: string[]): Actor {
    return this.#start(args.join(" "), [this.bed.cli, ...args]);
  }

  #start(label: string, args: string[]): Actor {
    const actor = new Actor(`#${this.#actors.length} ${label}`, args, { cwd: this.#workspace, env: this.bed.env });
    this.#actors.push(actor);
    this.#pending.push(actor.done);
    return actor;
  }
}
