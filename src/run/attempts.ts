import { isClear } from "../agent/commands.ts";
import type { Configured } from "../agent/configure.ts";
import type { Prompt, Turn } from "../agent/turn.ts";
import type { RunCheckpoints } from "../checkpoints/run-checkpoints.ts";
import { type Content, textBlock, toMessage } from "../core/content.ts";
import type { Ending, EventBody, RunEnded, RunStarted } from "../core/events.ts";
import { Cancelled } from "../core/failure.ts";
import { present } from "../core/json.ts";
import type { RunPolicy } from "../core/run-policy.ts";
import { agentSelector } from "../core/selection.ts";
import { unlessAborted } from "../core/waiting.ts";
import type { Admission } from "../launch/admission/admission.ts";
import { maskingRemedy } from "../launch/admission/login-in-use.ts";
import type { Context } from "../launch/context.ts";
import type { Launch, LaunchPlace } from "../launch/launch.ts";
import type { Supervisor } from "../launch/supervisor.ts";
import type { Changes } from "../ledger/ledger.ts";
import type { Approvals } from "./approvals.ts";
import { checkMaxCost } from "./cost-meter.ts";
import type { Inbox, Recorder } from "./inbox.ts";
import type { Journal } from "./journal.ts";
import { afterTicket, type Opening } from "./opening.ts";
import type { Origin } from "./phase.ts";
import { readingPrices } from "./prices.ts";
import { promptsFor } from "./prompts.ts";
import type { LiveRun, RunEffects } from "./run.ts";
import { playTurn } from "./turn.ts";

/** The agent has the message itself already, and must not get it twice. */
const NUDGE = "The user's last message came as your turn ended. Respond to it now.";

/** What a run's attempts work with. */
export interface AttemptSetting {
  context: Context;
  journal: Journal;
  inbox: Inbox;
  approvals: Approvals;
  supervisor: Supervisor;
  record: Recorder["record"];
  place: LaunchPlace;
  /** Absent where the user has turned them off. */
  checkpoints: Pick<RunCheckpoints, "begin" | "end" | "tidy"> | undefined;
  /** The inbox position of the first message that is newer than the run's prompt. */
  firstMessage: number;
  /** Whether the agent outlives a run that has gone well. */
  staysWarm: boolean;
  /** Whether the claim ends with the run. */
  releases: boolean;
  /** What is to run, with all that has been chosen during the run so far. */
  admission(): Promise<Admission>;
  prompt(): Promise<Opening>;
  /** Gives what frees the slot again. */
  takeSlot(signal: AbortSignal): Promise<(() => void) | undefined>;
}

/** The work of a run's phases, on a real agent. Each attempt has one agent process, and one or more turns. */
export class Attempts implements RunEffects {
  #admission: Admission | undefined;
  /** The agent that has this attempt's prompt. */
  #launch: Launch | undefined;
  #prompts: Prompt[] = [];
  #turn: Turn | undefined;
  #lastEnding: Ending = { outcome: "completed" };
  #isBriefed = false;
  #freeSlot: (() => void) | undefined;

  constructor(
    private readonly run: LiveRun,
    private readonly setting: AttemptSetting,
  ) {}

  async takeSlot(): Promise<void> {
    this.#freeSlot = await this.setting.takeSlot(this.run.interrupted);
  }

  async start(origin: Origin): Promise<void> {
    const { run } = this;
    const { supervisor, journal, inbox, place } = this.setting;
    const { content, notice, grant } = await this.#opening(origin);
    run.grant = grant;
    if (notice) this.#notice(notice);
    if (isClear(content)) {
      this.#prompts = [{ kind: "command", content }];
      return;
    }
    const admission = await this.setting.admission();
    const { selection, workspace } = admission;
    this.#admission = admission;
    checkMaxCost(admission, run.policy.maxCostUsd);
    await journal.commit();
    // A run that goes on from a ticket has spent some already, perhaps in another process.
    if (run.policy.maxCostUsd !== undefined) run.spentUsd = await this.setting.context.ledger.survey.spentBy(run.id);
    const { lastSeq } = journal;
    const checkpoint = this.setting.checkpoints?.begin(place.folder, run.interrupted);
    const launch = await readingPrices(
      admission,
      supervisor.ready(admission, place, { signal: run.interrupted, reached: (to) => run.reached(to) }),
    );
    await launch.follow();
    const { agent } = launch;
    run.reached("initializing");
    const configured = await unlessAborted(agent.configure(selection), run.interrupted);
    await Promise.all([checkpoint, launch.jobs.begin()]);
    await journal.commit();
    const briefing = await supervisor.briefing(launch, place.session, lastSeq);
    await agent.commands.readyFor([content]);
    this.#isBriefed = briefing.length > 0;
    run.interrupted.throwIfAborted();
    const around = (queued: Content): Content => agent.can.fit([...briefing, ...queued, ...content]);
    around([]);
    // Stored first: after a crash, a run without this event is known never to have reached the agent.
    this.setting.record(startedEvent(launch, configured));
    // Messages that came after a prompt must not overtake it.
    const olderThan = origin.from === "ticket" ? Infinity : this.setting.firstMessage;
    const messages = content.length > 0 ? [...inbox.take(around, { olderThan }), content] : this.#takeQueued(launch);
    this.#prompts = promptsFor(agent, briefing, messages);
    await journal.commit({ session: { selection, workspace }, conversation: supervisor.conversation(launch) });
    this.#launch = launch;
  }

  async turn(): Promise<Ending> {
    const { run } = this;
    const { context, supervisor, journal, inbox, record } = this.setting;
    const [launch, admission] = [this.#launch, this.#admission];
    if (launch && this.#prompts.length === 0) {
      await launch.follow();
      this.#prompts = this.#nextPrompts(launch);
      await journal.commit();
    }
    const prompt = this.#prompts.shift();
    if (prompt && isClear(prompt.content)) return this.#clear();
    // All that was queued has been withdrawn, or does not fit.
    if (!prompt || !launch || !admission) return this.#lastEnding;
    this.#turn = launch.agent.nextTurn(prompt.kind);
    const setting = { run, launch, admission, supervisor, record, silenceMs: context.config.silenceMs };
    const playing = playTurn(setting, this.#turn, prompt.content);
    inbox.open(launch.agent, this.#turn);
    this.#lastEnding = await playing;
    return this.#lastEnding;
  }

  settle(): Promise<void> {
    return this.setting.inbox.close();
  }

  whatFollows(): "turn" | "attempt" | "end" {
    const hasMore = this.#prompts.length > 0 || this.setting.inbox.hasPending;
    if (!this.#launch) return hasMore ? "attempt" : "end";
    return hasMore || this.#turn?.shelvedSteer ? "turn" : "end";
  }

  async park(): Promise<void> {
    const { journal, approvals, record } = this.setting;
    this.#dropPrompts();
    try {
      const memory = await this.#rest(true, true);
      await this.#recordChanges();
      if (approvals.tickets.length > 0) record({ type: "run.waiting", tickets: approvals.tickets });
      await journal.commit(memory);
    } finally {
      this.#releaseSlot();
    }
  }

  async leave(): Promise<void> {
    this.setting.approvals.leave();
    await this.setting.journal.commit({ release: this.setting.releases });
  }

  async end(ending: Ending): Promise<RunEnded> {
    const { run } = this;
    const { journal, inbox, record, staysWarm, releases } = this.setting;
    const { failure } = ending;
    this.#dropPrompts();
    try {
      // An agent that failed may not have kept its briefing, or the turn itself if it died.
      const isInformed = !failure || (!this.#isBriefed && failure.class !== "transport");
      const check = ending.outcome === "completed" && run.policy.check;
      const stops = !staysWarm || !this.#launch || run.isParked || failure !== undefined || Boolean(check);
      const memory = await this.#rest(stops, isInformed, ending.outcome === "completed");
      inbox.finish(run.discardsQueue);
      await this.#recordChanges();
      if (check) await this.#check(check);
      const ended: RunEnded = { type: "run.ended", ...this.#explained(ending), durationMs: run.clocks.elapsedMs };
      record(ended);
      const stored = await journal.commit({ ...memory, release: releases });
      this.#releaseSlot();
      await this.setting.checkpoints?.tidy();
      // The ledger has counted its tokens, also those from before this process had it.
      const { usage, costUsd } = stored.findLast((event) => event.type === "run.ended") ?? {};
      return { ...ended, ...present({ usage, costUsd }) };
    } finally {
      this.#releaseSlot();
    }
  }

  async #opening(origin: Origin): Promise<Opening> {
    const { context, journal, prompt } = this.setting;
    if (origin.from === "prompt") return prompt();
    if (origin.from === "messages") return { content: this.#prompts.splice(0).flatMap(({ content }) => content) };
    await journal.commit();
    return afterTicket(context.ledger, origin.ticket);
  }

  #takeQueued({ agent }: Launch): Content[] {
    return this.setting.inbox.take((content) => agent.can.fit(content), { dropsUnfit: true, commands: agent.commands });
  }

  #nextPrompts(launch: Launch): Prompt[] {
    const prompts = promptsFor(launch.agent, [], this.#takeQueued(launch));
    if (prompts.length > 0 || !this.#turn?.shelvedSteer) return prompts;
    this.#notice("The turn ended as that message came, so the agent is asked to answer it.");
    return [{ kind: "message", content: [textBlock(NUDGE)] }];
  }

  #dropPrompts(): void {
    const unsent = this.#prompts.splice(0).map(({ content }) => JSON.stringify(toMessage(content).text));
    if (unsent.length > 0) this.#notice(`The turn before it was stopped, so ${unsent.join(", ")} was not sent.`);
  }

  /** From this event on, no agent restores or is told what came before it. */
  async #clear(): Promise<Ending> {
    await this.#rest(true, false);
    this.setting.record({ type: "cleared" });
    this.#notice("The conversation is cleared. The record keeps it.");
    return { outcome: "completed" };
  }

  /** Lets the agent save, stops it if it is to stop, and gives what is to be stored of its memory. */
  async #rest(stops: boolean, isInformed: boolean, isBetweenTurns: boolean = false): Promise<Changes> {
    const { supervisor, journal, inbox } = this.setting;
    const launch = this.#launch;
    this.#launch = undefined;
    const stop = (): Promise<void> => (isBetweenTurns ? supervisor.retire() : supervisor.stop());
    // Its files come back only when it stops.
    if (launch?.staysWarm === false) await stop();
    // A command may leave no answer in the agent's history to wait for.
    const isSaved =
      launch &&
      isInformed &&
      ((await launch.saved(this.#turn?.verdict.lastWords ?? "")) || this.#turn?.kind === "command");
    if (stops || (launch?.staysWarm && !(await launch.bringBack()))) await stop();
    await inbox.close();
    await journal.commit();
    if (!launch || !isSaved) return {};
    // It also knows how its turn has ended, which is the next event.
    supervisor.caughtUp(launch, journal.lastSeq + 1);
    return supervisor.memory(launch);
  }

  async #recordChanges(): Promise<void> {
    const changes = await this.setting.checkpoints?.end();
    if (changes) this.setting.record({ type: "changes", ...changes });
  }

  async #check(check: NonNullable<RunPolicy["check"]>): Promise<void> {
    const { context, journal, record } = this.setting;
    const cancel = new AbortController();
    void this.run.hurried.promise.then(() => cancel.abort(new Cancelled()));
    const store = (event: EventBody): Promise<unknown> => {
      record(event);
      return journal.commit();
    };
    const { checkDraft } = await import("../drafts/check.ts");
    if (this.#admission)
      await checkDraft(context, this.#admission.wanted, check, { signal: cancel.signal, record: store });
  }

  #releaseSlot(): void {
    this.#freeSlot?.();
    this.#freeSlot = undefined;
  }

  /** Adds the remedy that only the session knows, and takes out secrets. */
  #explained(ending: Ending): Ending {
    const { failure } = ending;
    const admission = this.#admission;
    if (!failure || failure.refusal) return ending;
    const remedy = admission && failure.class === "credential" && signInRemedy(admission);
    const wayOut = admission && maskingRemedy(admission, failure);
    const message = [this.setting.supervisor.redact(failure.message), remedy, wayOut].filter(Boolean).join("\n");
    return { ...ending, failure: { ...failure, message } };
  }

  #notice(text: string): void {
    this.setting.record({ type: "notice", text });
  }
}

function signInRemedy({ row, managed, wanted, env }: Admission): string | undefined {
  if (managed) return `Check the key of [providers.${managed.provider.name}].`;
  // It comes before any login, so a new sign-in would change nothing.
  const passed = [...Object.keys({ ...row.env, ...wanted.env }), ...(row.passEnv ?? [])];
  const variable = row.login?.variables?.find((name) => env[name] && passed.includes(name));
  return variable ? `Check the key in ${variable}, or do not pass it.` : row.login && `Run: gangway login ${row.id}`;
}

function startedEvent({ admission, agent, networkEnforced }: Launch, { model, ...configured }: Configured): RunStarted {
  const { row, credential, managed, selection, reach, versions } = admission;
  const { name, api, baseUrl: endpoint } = managed?.provider ?? {};
  return {
    type: "run.started",
    agent: agentSelector(row.id),
    model: model ?? null,
    ...configured,
    credential,
    ...(name && api && endpoint && { provider: { name, api, endpoint } }),
    sandbox: selection.sandbox,
    network: reach.network,
    ...(admission.selection.draft && { draft: true }),
    networkEnforced,
    versions: Object.keys(versions).length > 0 ? versions : agent.can.identity,
  };
}
