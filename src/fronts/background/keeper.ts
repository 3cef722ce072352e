import type { Content } from "../../core/content.ts";
import { Refusal } from "../../core/failure.ts";
import { LIMITS } from "../../core/limits.ts";
import { type Rule, restricts } from "../../core/rules.ts";
import type { Menus } from "../../core/selection.ts";
import { quoteWord } from "../../core/tool-call.ts";
import { type Deferred, deferred } from "../../core/waiting.ts";
import type { Admission } from "../../launch/admission/admission.ts";
import { unheldHostRules } from "../../launch/admission/host-rules.ts";
import type { HeldRun, Holder } from "../../placement/holder.ts";
import { AgentWatch } from "../../sessions/agent-watch.ts";
import type { SessionApi, SessionTarget } from "../../sessions/api.ts";
import type { Sessions } from "../../sessions/sessions.ts";
import { differences, type Fingerprint, fingerprintOf } from "../../sessions/warmth.ts";
import { type Guest, Guests, type Terms } from "./guests.ts";
import type { HolderCalls, Visit } from "./protocol.ts";

type Given<Name extends keyof HolderCalls> = Parameters<HolderCalls[Name]>[0];

/** One session's agent, kept for the commands that come and go. */
export class Keeper {
  /** Resolves when there is nothing left to keep. */
  readonly done: Deferred<void> = deferred();
  keepsWarm = false;
  readonly #guests = new Guests();
  #held: { holder: Holder; watch: AgentWatch; terms: Terms; isRestricted: boolean } | undefined;
  /** What the agent last offered, which outlasts it. */
  #menus: { agent: string; menus: Menus } | undefined;
  #isRetired = false;
  #isClosing = false;
  readonly #timer = setInterval(() => this.review(), LIMITS.agentWatchMs / 4);

  constructor(
    private readonly all: Sessions,
    readonly sessions: SessionApi,
    readonly name: string,
  ) {}

  get holder(): Holder {
    if (this.#held) return this.#held.holder;
    throw new Refusal(`The session ${this.name} is still being opened. Try again.`);
  }

  /** A ticket's answer can have brought a run here that its holder does not know. */
  get isBusy(): boolean {
    return this.#held?.holder.isBusy === true || this.all.local.holding(this.name) !== undefined;
  }

  /** Gives what ends the visit. That returns whether the holder ends with it. */
  arrive(guest: Guest): () => boolean {
    this.#guests.add(guest);
    return () => {
      this.#guests.remove(guest);
      return this.review();
    };
  }

  fit(guest: Guest, theirs: Fingerprint): Promise<string[]> {
    guest.needs = theirs;
    return this.#inTurn(guest, async () => this.#endUnlessFit(guest), theirs);
  }

  /** Whether the agent is there, and is as the guest needs it. */
  serves({ needs }: Guest): boolean {
    return this.#held !== undefined && !this.#isClosing && this.#differences(needs).length === 0;
  }

  /** `admitted` is given if this process has just admitted the visit. */
  open(guest: Guest, visit: Visit, admitted?: Admission): Promise<ReturnType<HolderCalls["open"]>> {
    const { wanted, options, notices, env, keys, rules } = visit;
    const open = async (): Promise<ReturnType<HolderCalls["open"]>> => {
      // Another command may have come in since `fit`.
      const changed = this.#endUnlessFit(guest);
      if (changed.length > 0) return { changed, lines: [] };
      adoptEnvironment(env);
      const admission = { ...(admitted ?? (await this.sessions.admitAgain(wanted, new Map(keys)))), notices };
      // A new holder says so by itself.
      const unheld = this.#held ? unheldHostRules([...rules, ...(options.policy?.rules ?? [])], admission) : [];
      this.#adoptRules(rules);
      guest.terms = { visit, admission };
      await this.#enter(guest.terms);
      this.keepsWarm = visit.keepsWarm;
      this.#held?.watch.ports.close();
      return { changed, lines: [...unheld, ...(await this.publish(visit.ports))] };
    };
    return this.#inTurn(guest, open, guest.needs);
  }

  /** A guest that has only attached goes on with the terms that it finds, and with the config's rules of today. */
  async start(guest: Guest, rules: Rule[]): Promise<void> {
    guest.converses = true;
    guest.terms ??= this.#held?.terms;
    this.#adoptRules(rules);
    if ((await this.state(guest)).isRunOpen || this.#guests.current) return;
    await this.#inTurn(guest, () => this.#enter(guest.terms).then(() => this.holder.prepare()));
  }

  async prompt(guest: Guest, content: Content): Promise<HeldRun> {
    // It may wait for a run in another process, and must not begin once its command has gone.
    const giveUp = (): void => this.holder.breakOff();
    const run = await this.#inTurn(guest, async () => {
      await this.#enter(guest.terms);
      guest.gone.throwIfAborted();
      guest.gone.addEventListener("abort", giveUp);
      return this.sessions.prompt(this.holder, content).finally(() => guest.gone.removeEventListener("abort", giveUp));
    });
    void run.ended
      .then(() => this.#held?.watch.look(run.id))
      .catch(() => {})
      .then(() => this.review());
    return run;
  }

  /** Gives the run, if it has begun one. */
  async send(guest: Guest, content: Content): Promise<HeldRun | undefined> {
    // A ticket that waits is about to be put to this person, who has not seen it yet.
    const { isApplied } = await this.sessions.steer(await this.#target(), content, { withdraws: "none" });
    return isApplied ? undefined : this.prompt(guest, content);
  }

  async cancel(guest: Guest): Promise<void> {
    // The open run is then another command's.
    if (this.#guests.stopWaiting(guest)) return;
    // A question between runs has no run to end it.
    if (!this.holder.live.run) this.holder.live.approvals.withdraw("all");
    await this.sessions.cancel(await this.#target());
  }

  async answer({ asked, decision }: Given<"answer">): Promise<void> {
    const isOurs = this.holder.live.approvals.waitingOn(asked.ticket);
    await this.sessions.answer(isOurs ? this.holder : await this.sessions.require(this.name), asked, decision);
  }

  async choose(guest: Guest, choice: Given<"choose">): Promise<void> {
    if (guest.terms !== this.#held?.terms) await this.#inTurn(guest, () => this.#enter(guest.terms));
    const { holder } = this;
    const { selection: base, workspace: cwd, wanted } = holder.live.admission;
    const { mounts, env, anyWorkspace, ...launch } = wanted;
    const request = { agent: base.agent, cwd, mounts, env, anyWorkspace, ...choice };
    // A `key_command` may need the terminal, which a holder has not.
    const admission = await this.sessions.admit(request, {
      launch,
      base,
      commandKeys: new Map(guest.terms?.visit.keys),
    });
    if ((await this.state(guest)).isRunOpen) await holder.live.switchTo(admission);
    else await holder.prepare(admission);
  }

  async state({ terms }: Guest): Promise<ReturnType<HolderCalls["state"]>> {
    const { live, isBusy } = this.holder;
    const isRunOpen = isBusy || (await this.sessions.context.ledger.work.openRuns(this.name)).length > 0;
    const { selection } = terms && terms !== this.#held?.terms ? terms.admission : live.admission;
    if (live.menus) this.#menus = { agent: live.admission.selection.agent, menus: live.menus };
    return { selection, menus: this.#menus?.agent === selection.agent ? this.#menus.menus : {}, isRunOpen };
  }

  async publish(ports: Given<"publish">): Promise<string[]> {
    return (await this.#held?.watch.publish(ports)) ?? [];
  }

  /** Ends as soon as it has no run, whoever is visiting. */
  retire(): void {
    this.#isRetired = true;
    this.review();
  }

  /** Returns whether it ends. */
  review(): boolean {
    this.#guests.wake();
    const live = this.#held?.holder.live;
    const { aloneMs } = this.#guests;
    const { idleMs } = this.sessions.context.config;
    // The ticket stays, and any process can go on with the run.
    const leavesTicket = this.#isRetired || (aloneMs >= 0 && (live?.approvals.waitedMs ?? 0) >= idleMs);
    if (leavesTicket && live?.approvals.tickets.length) live.run?.park(true);
    const isWarm = this.keepsWarm && live?.supervisor.launch?.agent.isAlive;
    const isWanted = aloneMs < 0 || (live ? isWarm : aloneMs < LIMITS.commandMs);
    const ends = !this.isBusy && (this.#isRetired || !isWanted);
    if (ends) this.end();
    return ends;
  }

  end(): void {
    this.#isClosing = true;
    this.done.resolve();
  }

  async close(): Promise<void> {
    clearInterval(this.#timer);
    await this.#held?.holder.close();
    await this.#held?.watch.close();
  }

  /** Does `work` between runs. With `needs`, it also waits for the commands that want the agent as it is. */
  #inTurn<T>(guest: Guest, work: () => Promise<T>, needs?: Fingerprint): Promise<T> {
    let hasSaid = false;
    const mayBegin = (): boolean => {
      const live = this.#held?.holder.live;
      const others = this.#guests.besides(guest);
      // Whoever waits here finds the next holder.
      if (this.#isClosing) return false;
      if (!this.isBusy)
        return this.#differences(needs).length === 0 || others.every(({ terms, converses }) => !terms || converses);
      // As with a run that was left waiting, the new prompt goes first.
      if (live?.approvals.tickets.length && !guest.follows && !others.some(({ follows }) => follows))
        live.run?.park(true);
      else if (!hasSaid && !guest.converses) guest.onWait();
      hasSaid = true;
      return false;
    };
    return this.#guests.inTurn(guest, mayBegin, work);
  }

  #differences(theirs: Fingerprint | undefined): string[] {
    if (!this.#held || !theirs) return [];
    const { holder, terms } = this.#held;
    return differences(
      fingerprintOf(holder.live.context, holder.live.admission, terms.visit.options.policy ?? {}),
      theirs,
    );
  }

  /** Names what keeps it from serving this guest, and ends if there is anything. */
  #endUnlessFit(guest: Guest): string[] {
    const found = this.#differences(guest.needs);
    if (found.length > 0 && this.#guests.besides(guest).some(({ converses }) => converses))
      throw new Refusal(
        `Another terminal has the session ${this.name} open, with a change in ${found.join(", ")}. Leave it there first.`,
      );
    if (found.length > 0) this.end();
    return found;
  }

  /** Makes these the terms of the next run. */
  async #enter(terms: Terms | undefined = this.#held?.terms): Promise<void> {
    const { sessions, name } = this;
    const held = this.#held;
    if (!terms) return;
    const { options, env } = terms.visit;
    const isRestricted = restricts([...sessions.context.config.rules, ...(options.policy?.rules ?? [])]);
    if (held) held.terms.admission = held.holder.live.admission;
    const { row } = terms.admission;
    // An agent is set up to ask about all that a rule could match.
    if (held?.holder.live.supervisor.launch && row.launch && isRestricted !== held.isRestricted) {
      held.holder.live.notice(`Starting ${row.title} again, for a change in whether there are rules.`);
      await held.holder.live.supervisor.retire();
    }
    adoptEnvironment(env);
    const onWait = (): void => this.#guests.current?.onWait();
    const given = { ...options, isAttended: true, idleMs: undefined, onWait };
    const holder = await sessions.hold(name, terms.admission, given, held?.holder);
    const advice = (port: number): string =>
      `To open it on this machine, type /publish ${port}, or run: gangway publish ${quoteWord(name)} ${port}`;
    this.#held = { holder, terms, isRestricted, watch: held?.watch ?? new AgentWatch(holder, advice) };
  }

  /** The config's rules as the latest command has read them. In place, because a running sandbox's gate has the list. */
  #adoptRules(rules: Rule[]): void {
    this.sessions.context.config.rules.splice(0, Infinity, ...rules);
  }

  async #target(): Promise<SessionTarget> {
    return this.holder.isBusy ? this.holder : this.sessions.require(this.name);
  }
}

/** What is admitted later, as for another agent, is to have a command's own variables. */
function adoptEnvironment(env: Visit["env"]): void {
  for (const variable of Object.keys(process.env)) delete process.env[variable];
  Object.assign(process.env, env);
}
