import type { Configuration } from "../agent/configure.ts";
import { RunCheckpoints } from "../checkpoints/run-checkpoints.ts";
import type { Command, Reply } from "../core/commands.ts";
import type { EventBody, RunEnded } from "../core/events.ts";
import { Refusal } from "../core/failure.ts";
import type { JsonObject } from "../core/json.ts";
import type { Approval } from "../core/permissions.ts";
import type { RunPolicy } from "../core/run-policy.ts";
import type { Menus } from "../core/selection.ts";
import { AwakeTimer, unlessAborted } from "../core/waiting.ts";
import { type Admission, admit, secretsOutside } from "../launch/admission/admission.ts";
import type { Context } from "../launch/context.ts";
import type { LaunchPlace } from "../launch/launch.ts";
import { Supervisor } from "../launch/supervisor.ts";
import { ClaimLost } from "../ledger/writing.ts";
import { tiers } from "../sandbox/index.ts";
import { apply } from "./apply.ts";
import { Approvals, type PermissionContext } from "./approvals.ts";
import { type AttemptSetting, Attempts } from "./attempts.ts";
import { CostMeter } from "./cost-meter.ts";
import { explainDenial } from "./denials.ts";
import { Inbox, type Recorder } from "./inbox.ts";
import { Journal } from "./journal.ts";
import { listenerFor } from "./listener.ts";
import { McpPasses } from "./mcp-passes.ts";
import { readingPrices } from "./prices.ts";
import { Questions } from "./questions.ts";
import { fromStored, isSameLaunch, type RunRequest, toStored } from "./request.ts";
import type { LiveRun } from "./run.ts";

const SPOKEN = new Set<EventBody["type"]>(["text", "thought", "tool", "plan"]);
/** The verbs that act only on a run or a ticket that is in memory, and otherwise store nothing. */
const IN_MEMORY = new Set<Command["verb"]>(["message", "answer", "cancel"]);

export interface LiveOptions {
  /** Of the runs that are begun here, and of what the agent asks between runs. */
  policy: RunPolicy;
  /** Someone sees the tickets. If not, a run that needs one stops its agent, and is left waiting in the ledger. */
  isAttended: boolean;
  /** Zero stops the agent at the end of each run. */
  idleMs: number;
  /** What the agent is told of a client, in ACP's form. Whoever gives `elicitation` answers the session's questions. */
  capabilities?: JsonObject;
  /** A person watches at a terminal, and can answer the agent's questions whatever the policy. */
  isWatched?: boolean;
}

interface Current {
  run: LiveRun;
  request: RunRequest;
  admission?: Admission;
  checkpoints?: RunCheckpoints;
  ended?: Promise<RunEnded | undefined>;
}

/** A session in this process's memory: its agent, the choices that it runs on, and its current run. */
export class LiveSession {
  readonly journal: Journal;
  readonly inbox: Inbox;
  readonly approvals: Approvals;
  readonly questions: Questions;
  readonly supervisor: Supervisor;
  readonly #recorder: Recorder;
  readonly #passes = new McpPasses();
  readonly #meter = new CostMeter(() => this.#permissionContext());
  #admission: Admission;
  #current: Current | undefined;
  #idle: AwakeTimer | undefined;

  constructor(
    readonly context: Context,
    private readonly name: string,
    admission: Admission,
    private readonly options: LiveOptions,
  ) {
    const journal = new Journal(context.ledger, name, (error) => this.abandon(error));
    const recorder: Recorder = { record: (event) => this.record(event), commit: (changes) => journal.commit(changes) };
    const pauseForPerson = (): void => {
      const isWaiting = this.approvals.tickets.length + this.questions.waiting.size > 0;
      this.run?.clocks.waitFor("person", isWaiting);
      this.#idle?.pause(isWaiting);
    };
    this.#admission = admission;
    this.#recorder = recorder;
    this.journal = journal;
    this.inbox = new Inbox(recorder);
    this.questions = new Questions(recorder, context.config.ticketMs, pauseForPerson);
    this.approvals = new Approvals(context, recorder, pauseForPerson, async (call, denial) => {
      const agent = this.supervisor.launch?.agent;
      if (agent && this.run?.takesMessages) await explainDenial({ agent, inbox: this.inbox, recorder }, call, denial);
    });
    const listener = listenerFor({
      ...{ context, recorder, journal, approvals: this.approvals, questions: this.questions, passes: this.#passes },
      capabilities: options.capabilities,
      takesQuestions: () => takesQuestions(this.options, this.#admission),
      now: () => this.#permissionContext(),
      next: async (withdrawn) => {
        const { run, ended } = this.#current ?? {};
        // A warm agent that asks during the last checkpoint asks between runs, and is not to be cut off.
        if (ended && options.idleMs > 0 && run?.phase.name === "ending" && run.ending?.outcome === "completed")
          await unlessAborted(ended, withdrawn).catch(() => {});
        return this.#permissionContext();
      },
      mayCall: (model) => this.#meter.allows(model),
      chose: (changes) => this.#adopt(changes),
      alive: () => {
        this.run?.clocks.heard();
        this.#idle?.restart();
      },
    });
    this.supervisor = new Supervisor(context, listener);
    journal.hide(secretsOutside(admission));
  }

  /** What the next run that is begun here runs on. */
  get admission(): Admission {
    return this.#admission;
  }

  get run(): LiveRun | undefined {
    return this.#current?.run;
  }

  /** What the agent offers now, if it is running. */
  get menus(): Menus | undefined {
    const { launch } = this.supervisor;
    const isOurs = launch?.agent.sessionId && launch.admission.row.id === this.#admission.row.id;
    return isOurs ? launch.agent.menus : undefined;
  }

  /** Takes a run to its end, under a claim that the caller holds. See `Run.drive`. */
  drive(
    run: LiveRun,
    asked: RunRequest | Refusal,
    given: Pick<AttemptSetting, "place" | "prompt" | "releases" | "takeSlot">,
  ): Promise<RunEnded | undefined> {
    const { context, journal, inbox, approvals, supervisor } = this;
    const own = toStored(this.#admission.wanted, context.env);
    const request = asked instanceof Refusal ? { ...run.policy, wanted: own, firstMessage: 1 } : asked;
    if (asked instanceof Refusal) run.interrupt(run.failedBy(asked));
    const isOurs = isSameLaunch(own, request.wanted);
    const current: Current = { run, request, admission: isOurs ? this.#admission : undefined };
    const admission = async (): Promise<Admission> => {
      current.admission ??= await admit(context, fromStored(request.wanted, context.env), run.interrupted);
      journal.hide(secretsOutside(current.admission));
      return current.admission;
    };
    const { record } = this.#recorder;
    const checkpointed = { ...request.wanted, id: run.id, key: journal.claim?.key ?? "" };
    if (RunCheckpoints.areOn(context, checkpointed.selection))
      current.checkpoints = new RunCheckpoints(context, checkpointed, record, () =>
        context.ledger.persist(() => journal.isCurrent()),
      );
    const attempts = new Attempts(run, {
      checkpoints: current.checkpoints,
      ...{ ...given, context, journal, inbox, approvals, supervisor, admission, record },
      ...{ firstMessage: request.firstMessage, staysWarm: this.options.idleMs > 0 },
    });
    this.#current = current;
    current.ended = run.drive(attempts).finally(() => {
      if (run.isLeaving) approvals.leave();
      if (this.#current === current) this.#current = undefined;
    });
    return current.ended;
  }

  /** A cancel's reply waits for the run's end. */
  async apply(command: Command): Promise<Reply | undefined> {
    const { run, inbox, approvals } = this;
    const ended = this.#current?.ended;
    // With no claim, the inbox is only what it was at the last run's end, and another process may have the session.
    if (!this.journal.holds && !IN_MEMORY.has(command.verb)) return undefined;
    const agent = (this.#current?.request.wanted ?? this.#admission).selection.agent;
    const reply = await apply({ agent, run, inbox, approvals, recorder: this.#recorder }, command);
    return command.verb === "cancel" && reply ? (await ended?.catch(() => undefined)) && reply : reply;
  }

  /** Starts and configures the agent with no prompt. If that is refused, the earlier choices stay. */
  async prepare(admission: Admission, place: LaunchPlace, signal: AbortSignal): Promise<Menus> {
    const { journal, supervisor } = this;
    const { selection, workspace } = admission;
    journal.hide(secretsOutside(admission));
    const launch = await readingPrices(admission, supervisor.prepare(admission, place, signal));
    this.#admission = admission;
    const conversation = place.adopts ? supervisor.conversation(launch) : undefined;
    if (this.options.idleMs === 0 || !launch.staysWarm) await supervisor.stop();
    await journal.commit({ session: { selection, workspace }, conversation, release: true });
    return launch.agent.menus;
  }

  /** Changes the choices during a run. A mode is set at once, and all else holds from the next run. */
  async switchTo(admission: Admission): Promise<void> {
    const { mode } = admission.selection;
    const launch = this.run?.isPrompted ? this.supervisor.launch : undefined;
    if (mode && mode !== this.#admission.selection.mode && launch?.admission.row.id === admission.row.id) {
      await launch.agent.configure({ mode });
      this.#adopt({ mode });
    }
    this.journal.hide(secretsOutside(admission));
    this.#admission = admission;
  }

  /** The policy of the runs that are begun here. An editor can hand a session to an agent that has no sandbox. */
  get approve(): Approval {
    const { approve } = this.options.policy;
    return approve === "auto" && !tiers[this.#admission.selection.sandbox].isolated ? "ask" : approve;
  }

  /** Holds from the next call on, also in a run that was begun on the earlier policy. */
  async setApprove(approve: Approval): Promise<void> {
    const current = this.#current;
    this.options.policy = { ...this.options.policy, approve };
    if (!current || current.run.ending) return;
    current.run.policy = { ...current.run.policy, approve };
    current.request = { ...current.request, approve };
    await this.journal.commit({ run: { id: current.run.id, terms: current.request } });
  }

  record(event: EventBody): void {
    const { run } = this;
    // What a warm agent says before it has the prompt belongs to no run.
    const owner = run && event.type !== "restored" && (run.isPrompted || !SPOKEN.has(event.type)) ? run.id : null;
    const safe = event.type === "diagnostic" ? { ...event, text: this.supervisor.redact(event.text) } : event;
    this.journal.record(owner, this.#meter.pass(safe));
    if (event.type !== "run.ended") return;
    this.#passes.expire();
    this.#current = undefined;
  }

  notice(text: string): void {
    this.record({ type: "notice", text });
  }

  /** Work that cannot be recorded must not go on. */
  abandon(error: unknown): void {
    if (error instanceof ClaimLost) this.context.fence?.lost(this.name);
    if (this.run) this.run.interrupt(this.run.failedBy(error));
    else void this.supervisor.stop();
  }

  /** An idle agent is stopped after a time. */
  setIdle(isIdle: boolean): void {
    this.#idle?.stop();
    this.supervisor.launch?.setIdle(isIdle);
    const counts = isIdle && this.supervisor.launch;
    this.#idle = counts ? new AwakeTimer(this.options.idleMs, () => void this.supervisor.retire()) : undefined;
  }

  #permissionContext(): PermissionContext {
    const { run } = this;
    const { policy, isAttended } = run ?? this.options;
    const { launch } = this.supervisor;
    const { checkpoints, admission: chosen = this.#admission } = this.#current ?? {};
    const admission = launch?.admission ?? this.#admission;
    const mode = chosen.row.id === admission.row.id ? chosen.selection.mode : undefined;
    return { run, policy, isAttended, admission, launch, mode, checkpoints };
  }

  /** Keeps what the agent has changed. Otherwise the run's next attempt, or the next run, would set it back. */
  #adopt(changes: Configuration): void {
    const current = this.#current;
    const { row } = current?.admission ?? this.supervisor.launch?.admission ?? this.#admission;
    if (row.id === this.#admission.row.id) this.#admission = withChoices(this.#admission, changes);
    if (current?.admission) {
      current.admission = withChoices(current.admission, changes);
      current.request = {
        ...current.request,
        wanted: { ...current.request.wanted, selection: current.admission.selection },
      };
    }
    const { selection, workspace } = current?.admission ?? this.#admission;
    const run = current && { id: current.run.id, terms: current.request };
    this.journal.commit({ session: { selection, workspace }, run }).catch(() => {});
  }
}

/** Whoever has asked for no tickets, and is not at a terminal, would not expect a run to wait. Nor would a race. */
function takesQuestions({ policy, isWatched }: LiveOptions, { selection }: Admission): boolean {
  const expectsTickets = policy.approve !== "all" && policy.approve !== "none" && !selection.draft?.race;
  return expectsTickets || isWatched === true;
}

export function withChoices(admission: Admission, { options, ...settings }: Configuration): Admission {
  const had = admission.selection;
  const selection = { ...had, ...settings, ...(options && { options: { ...had.options, ...options } }) };
  // An effort belongs to its model.
  if (settings.model && !settings.effort) delete selection.effort;
  return { ...admission, selection, wanted: { ...admission.wanted, selection } };
}
