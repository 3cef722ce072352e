import { once } from "node:events";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Folders } from "../src/config/folders.ts";
import type { LedgerEvent } from "../src/core/events.ts";
import type { Ledger } from "../src/ledger/ledger.ts";
import { backgroundHolder } from "../src/placement/background.ts";
import { type Effect, Effects } from "./effects.ts";
import { FileCheck, type Outcome, type Verb } from "./file-check.ts";
import { Injector, type Target } from "./injector.ts";
import { violations } from "./invariants.ts";
import { type Episode, type Fault, type Landed, type Plan, promptFor, type Step } from "./plan.ts";
import { Actor, agentIn, belongsTo, leftovers } from "./processes.ts";
import { draftFolderOf, historyOf, type Testbed } from "./testbed.ts";
import { Tripwires } from "./tripwires.ts";
import { User } from "./user.ts";

/** A process that freezes inside a commit keeps its lock, so its successor cannot be waited for without end. */
const LONGEST_FREEZE_MS = 6000;
/** It outlasts the 10 s after which the lock on a folder's checkpoints is taken from a frozen process. */
const LONGEST_FREEZE_INSIDE_MS = 14_000;
const RECOVERY_TRIES = 8;
const CALM: Step = { holder: "command", continues: true, faults: [] };

export interface RoundResult {
  faults: Landed[];
  history: LedgerEvent[];
  steers: number;
  /** Frozen holders that woke to find a successor. */
  replaced: number;
  /** The steps after which the user's files were checked. */
  checked: string[];
  violations: string[];
  /** What was started and done, in order. */
  trace: string[];
}

/** One session on one machine. Each step's process clears up after the last one, and is the next victim. */
export class Round {
  readonly workspace: string;
  readonly #effects: Effects;
  readonly #tripwires: Tripwires;
  readonly #actors: Actor[] = [];
  readonly #pending: Promise<unknown>[] = [];
  readonly #steers: string[] = [];
  readonly #faults: Landed[] = [];
  readonly #trace: string[] = [];
  readonly #problems: string[] = [];
  readonly #signals = new EventTarget();
  #user!: User;
  #tokens = 0;
  #frozen = 0;

  constructor(
    private readonly bed: Testbed,
    private readonly session: string,
    private readonly plan: Plan,
  ) {
    this.workspace = join(bed.folder, session);
    this.#effects = new Effects(bed.logs, this.workspace);
    this.#tripwires = new Tripwires(`${this.workspace}-tripwires`);
  }

  async play(): Promise<RoundResult> {
    const [actors, problems] = [this.#actors, this.#problems];
    const checked: string[] = [];
    await this.#work(checked).catch((error) => problems.push(error.message));
    await this.#wake();
    // Nothing stops a background holder here: it must end by itself.
    problems.push(...(await leftovers(this.workspace)));
    this.#effects.close();
    this.#tripwires.close();
    const history = await historyOf(this.bed.ledger, this.session);
    for (const { label, wedged, stderr, child } of actors) {
      if (wedged) problems.push(`wedged: ${label} did not end`);
      if (/^\s+at .*:\d+/m.test(stderr)) problems.push(`crashed: ${label}`);
      this.#trace.push(`${label}: ${child.signalCode ?? child.exitCode} ${stderr.trim()}`);
    }
    problems.push(...violations({ history, actors, effects: this.#effects.all, steers: this.#steers }));
    const replaced = actors.filter(({ replacedAtSeq }) => replacedAtSeq !== undefined).length;
    const steers = this.#steers.length;
    return { faults: this.#faults, history, steers, replaced, checked, violations: problems, trace: this.#trace };
  }

  async #work(checked: string[]): Promise<void> {
    const { bed, session, plan } = this;
    this.#user = await User.at(this.workspace);
    let current: Episode;
    const files = new FileCheck(this.#user, plan.isDraft === true, {
      perform: (verb, run, tries) => this.#perform(verb, run, current.faults[verb]?.[tries] ?? [], current),
      draftFolder: () => draftFolderOf(bed, session, join(bed.env.GANGWAY_HOME ?? "", "drafts")),
      wake: () => this.#wake(),
    });
    for (current of plan.episodes) {
      const earlier = await this.#read((ledger) => ledger.work.runs({ session }, 1000));
      await files.episode(earlier.length + 1, async () => {
        for (const step of current.steps) await this.#step(step);
        // A holder that the last step has left frozen needs a successor too.
        if (this.#frozen > 0) await this.#step(CALM);
        await this.#settle();
      });
    }
    await this.#complete();
    await files.unchanged();
    checked.push(...files.checked);
  }

  /** With no more faults, what is open must end. */
  async #settle(): Promise<void> {
    const { session } = this;
    for (let tries = 0; tries < RECOVERY_TRIES; tries++) {
      await this.#quiet();
      const [open] = await this.#read((ledger) => ledger.work.openRuns(session));
      if (!open && (await this.#read((ledger) => ledger.session(session)))) return;
      // Any command settles a run whose holder has died.
      if (tries === 0 && open?.prompted) await this.#command("diff", session).done;
      else await this.#step(CALM);
    }
    throw new Error("wedged: a run has no end");
  }

  /** A new run must complete, and take the queued messages. */
  async #complete(): Promise<void> {
    for (let tries = 0; tries < RECOVERY_TRIES; tries++) {
      const { events, label, child } = await this.#step(CALM);
      if (label.includes("task-") && child.exitCode === 0 && events.at(-1)?.type === "run.ended") return;
    }
    throw new Error("wedged: the session completes no further run");
  }

  #wake(): Promise<void> {
    this.#signals.dispatchEvent(new Event("wake"));
    return this.#quiet();
  }

  async #quiet(): Promise<void> {
    while (this.#pending.length > 0) await this.#pending.pop();
  }

  /** One try at `diff`, `undo`, `redo` or `apply`. The user types at each fault. One that is frozen stays so. */
  async #perform(verb: Verb, run: number | undefined, faults: Fault[], { runsBetween }: Episode): Promise<Outcome> {
    const frozen = new AbortController();
    const actor = this.#command(verb, this.session, ...(run ? ["--run", String(run)] : []));
    const injector = this.#injector(actor, faults, {
      during: verb,
      pidOf: () => actor.child.pid,
      onLanded: () => this.#user.type(),
      whileFrozen: async () => {
        frozen.abort();
        await once(this.#signals, "wake");
      },
    });
    await Promise.race([actor.done, once(frozen.signal, "abort")]);
    this.#pending.push(injector.end());
    const isDone = actor.child.exitCode === 0;
    const isSettled = !isDone && runsBetween && verb !== "diff" && (await this.#complete().then(() => true));
    if (!isDone && !faults.length) await sleep(200);
    return { isDone, isSettled, said: actor.stderr.trim() };
  }

  /** Resolves when its process has ended or is frozen. */
  async #step(step: Step): Promise<Actor> {
    const actor = await this.#holder(step);
    const frozen = new AbortController();
    const isLibrary = actor.label.includes("library");
    const isInBackground = /--keep-warm|--detach/.test(actor.label);
    const injector = this.#injector(actor, step.faults, {
      during: isInBackground ? "a background run" : this.plan.isDraft ? "a run in a draft" : "a run",
      pidOf: (role) => {
        if (role === "agent") return agentIn(this.#effects.all.at(-1)?.sandbox);
        return (role === "holder" && !isLibrary && this.#background) || actor.child.pid;
      },
      onLanded: () => this.#user.scribble(),
      whileFrozen: (pid, fault) => this.#replace(actor, pid, fault, frozen),
    });
    let steers = step.steers;
    const reach = (stage: string) => {
      if (steers) this.#pending.push(this.#steer());
      steers = false;
      injector.reach(stage);
    };
    const onEffect = ({ stage }: Effect) => reach(stage);
    const follow = (one: Actor) => {
      one.once("event", () => this.#signals.dispatchEvent(new Event("writing")));
      one.on("event", (event: LedgerEvent) => {
        reach(event.type);
        if (event.type === "permission.asked" && event.expiresAt && isLibrary)
          this.#pending.push(this.#approveFor(actor, event.ticket));
      });
      return one.done;
    };
    const done = follow(actor).then(() => {
      const attaches = actor.label.includes("--detach") && actor.child.exitCode === 0 && !frozen.signal.aborted;
      return attaches ? follow(this.#command("attach", this.session, "--json")) : undefined;
    });
    this.#effects.on("effect", onEffect);
    injector.reach("spawned");
    await Promise.race([done, once(frozen.signal, "abort")]);
    this.#pending.push(injector.end());
    this.#effects.off("effect", onEffect);
    return actor;
  }

  #injector(actor: Actor, faults: Fault[], target: Omit<Target, "folder" | "stopHolder">): Injector {
    return new Injector(this.bed, this.#tripwires, faults, {
      ...target,
      folder: this.workspace,
      stopHolder: () => this.#stopHolder(),
      onLanded: (fault) => {
        this.#faults.push(fault);
        this.#trace.push(`${fault.kind} at ${fault.stage}, in ${actor.label}`);
        target.onLanded(fault);
      },
    });
  }

  async #holder(step: Step): Promise<Actor> {
    const { holder, continues } = step;
    const { session, bed, plan } = this;
    const [ticket] = await this.#read((ledger) => ledger.work.tickets({ session }));
    const [open] = await this.#read((ledger) => ledger.work.openRuns(session));
    if (continues && ticket) return this.#command("approve", ticket.ticket, "--json");
    if (continues && open && !open.prompted && holder === "command") return this.#command("resume", session, "--json");
    const prompt = promptFor(++this.#tokens, step);
    const draft = plan.isDraft ? ["--draft"] : [];
    if (holder === "library")
      return this.#start(`library ${prompt}`, [...bed.host, plan.agent, session, prompt, ...draft]);
    const flags = [...draft, ...(holder === "command" ? [] : [holder])];
    return this.#command("run", plan.agent, prompt, "--session", session, "--approve", "ask", "--json", ...flags);
  }

  /** A holder that attends its ticket waits until another process answers. */
  async #approveFor(holder: Actor, id: string): Promise<void> {
    for (let tries = 0; tries < RECOVERY_TRIES && holder.child.exitCode === null && !holder.child.signalCode; tries++) {
      const [ticket] = await this.#read((ledger) => ledger.work.tickets({ id }));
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

  get #background(): number | undefined {
    return backgroundHolder({ data: this.bed.env.GANGWAY_HOME } as Folders, this.session)?.pid;
  }

  async #stopHolder(): Promise<void> {
    const holder = this.#background;
    const { done, child } = this.#command("stop", this.session);
    await done;
    if (holder && child.exitCode === 0 && belongsTo(this.workspace, holder))
      this.#problems.push("orphan: a background holder has outlived its stop");
  }

  /** Lets the next step begin, and waits until that is at work. */
  async #replace(actor: Actor, pid: number, fault: Fault, frozen: AbortController): Promise<void> {
    const record = () => this.#read((ledger) => ledger.session(this.session));
    const before = await record();
    const wasWriting =
      actor.events.length > 0 && pid === actor.child.pid && JSON.parse(before?.holder ?? "{}").pid === pid;
    this.#frozen++;
    frozen.abort();
    const signal = AbortSignal.timeout(fault.stage === "checkpoint" ? LONGEST_FREEZE_INSIDE_MS : LONGEST_FREEZE_MS);
    await once(this.#signals, "writing", { signal }).catch(() => {});
    this.#frozen--;
    await sleep(fault.pauseMs);
    const now = await record();
    if (wasWriting && now?.epoch !== before?.epoch) actor.replacedAtSeq = now?.lastSeq;
  }

  #read<T>(read: (ledger: Ledger) => Promise<T>): Promise<T> {
    return this.bed.ledger.persist(() => read(this.bed.ledger));
  }

  #command(...args: string[]): Actor {
    return this.#start(args.join(" "), [this.bed.cli, ...args]);
  }

  #start(label: string, args: string[]): Actor {
    const env = { ...this.bed.env, ...this.#tripwires.env };
    const actor = new Actor(`#${this.#actors.length} ${label}`, args, { cwd: this.workspace, env });
    this.#actors.push(actor);
    this.#pending.push(actor.done);
    return actor;
  }
}
