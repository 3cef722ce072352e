import type { Decision } from "../core/commands.ts";
import type { Content } from "../core/content.ts";
import type { LedgerEvent, PermissionAsked } from "../core/events.ts";
import { Cancelled } from "../core/failure.ts";
import { quoteWord } from "../core/tool-call.ts";
import type { HolderClient } from "../fronts/background/client.ts";
import type { Presence } from "../placement/delivery.ts";
import type { HeldRun, Holder } from "../placement/holder.ts";
import type { SessionApi } from "../sessions/api.ts";
import { untilDeserted } from "../sessions/deserted.ts";
import type { Found } from "../sessions/found.ts";
import { approveCommandFor, describeQuestion } from "./ask-question.ts";
import { EXIT, exitCodeFor } from "./exit-codes.ts";
import { onInterrupt } from "./interrupts.ts";
import { putQuestion } from "./questions.ts";
import { jsonRenderer, type Renderer, TextRenderer, toolLabel } from "./render.ts";
import { ringBell, Screen } from "./screen.ts";

type Waiting = Pick<PermissionAsked, "ticket" | "call" | "question">;

/** Shows runs at the terminal, one after the other, and puts their tickets to the person. */
export class RunView {
  readonly screen = new Screen();
  readonly interrupted = onInterrupt(() => this.#cancel());
  /** What an interrupt cancels. */
  holder: Holder | undefined;
  /** Of the last run that was shown. */
  exitCode: Promise<number> = Promise.resolve(EXIT.completed);
  readonly #renderer: Renderer;
  readonly #tickets = new Map<string, Waiting>();
  #kept: HolderClient | undefined;

  constructor(
    readonly sessions: SessionApi,
    private readonly json: boolean,
    readonly attended: boolean,
  ) {
    this.#renderer = json ? jsonRenderer(this.screen) : new TextRenderer(this.screen, true);
    this.screen.closed.addEventListener("abort", () => this.#cancel());
  }

  /** For a run that goes on here because of this command. */
  get presence(): Presence {
    return { isUnattended: !this.attended, signal: this.interrupted };
  }

  /** Gives the exit code of `work`, or that of a cancel if an interrupt broke it off. */
  async during(label: string, work: () => Promise<number>): Promise<number> {
    this.screen.spin(label);
    try {
      return await work();
    } catch (error) {
      if (this.interrupted.aborted || error instanceof Cancelled) return EXIT.cancelled;
      throw error;
    } finally {
      this.screen.spin(undefined);
    }
  }

  show(run: HeldRun, afterSeq: number = run.afterSeq): Promise<number> {
    const { holder } = run;
    this.holder = holder;
    if (this.interrupted.aborted && holder.live.run?.takesMessages) this.#cancel();
    const show = async (): Promise<number> => {
      for await (const event of this.sessions.heldRun({ ...run, afterSeq })) await this.#present(event, holder);
      const ended = await run.ended;
      if (this.json && ended?.failure?.refusal) this.screen.line([`gangway: ${ended.failure.message}`]);
      return ended ? exitCodeFor(ended) : this.#leftWaiting();
    };
    this.exitCode = this.exitCode.then(show, show);
    // Its caller may be busy with the next run.
    this.exitCode.catch(() => {});
    return this.exitCode;
  }

  /** Begins a run in a background holder, and shows it. Gives no exit code once `left` has fired, or with `detaches`. */
  async showKept(
    client: HolderClient,
    found: Found,
    content: Content,
    detaches: boolean,
    left: AbortController,
  ): Promise<number | undefined> {
    const detach = (): void => left.abort();
    this.#kept = client;
    this.interrupted.throwIfAborted();
    const { run, afterSeq } = await client.call("prompt", { content });
    if (left.signal.aborted) return undefined;
    const broken = new AbortController();
    client.call("over").then(
      ({ cause }) => cause && broken.abort(new Error(cause)),
      // The events end with that too.
      () => {},
    );
    const until = AbortSignal.any([left.signal, broken.signal]);
    // The run that it has waited for is not this command's to show.
    for await (const event of client.events(client.hasWaited ? afterSeq : found.lastSeq, until)) {
      await this.#event(event);
      if (event.run === run && detaches) return undefined;
      if (event.run === run && event.type === "run.ended") {
        if (this.json && event.failure?.refusal) this.screen.line([`gangway: ${event.failure.message}`]);
        return exitCodeFor(event);
      }
      if (event.type !== "permission.asked" || !event.expiresAt) continue;
      if (this.attended) await this.#presentKept(event, client, found, detach);
      else if (event.run === run && (await this.sessions.waits(event))) return this.#leftWaiting();
    }
    this.screen.endLine();
    broken.signal.throwIfAborted();
    return undefined;
  }

  /** Shows a run that another process holds, to its end or its next ticket. `waiting` are older than the events. */
  async follow(found: Found, run: string | undefined, afterSeq: number, waiting: Waiting[]): Promise<number> {
    for (const asked of waiting) this.#tickets.set(asked.ticket, asked);
    const over = new AbortController();
    const signal = AbortSignal.any([this.interrupted, over.signal]);
    const resume = `gangway resume ${quoteWord(found.name)}`;
    untilDeserted(this.sessions.context, found, signal).then(
      () => over.abort(new Error(`Gangway stopped before this run's prompt was sent. Run: ${resume}`)),
      () => {},
    );
    try {
      for await (const event of this.sessions.events(found, afterSeq, { signal })) {
        if (event.run !== run) continue;
        await this.#event(event);
        if (event.type === "run.ended") return exitCodeFor(event);
        // What is older than the command may have been answered since.
        if (event.seq >= found.lastSeq && (event.type === "run.waiting" || this.#tickets.size > 0))
          return this.#leftWaiting();
      }
      over.signal.throwIfAborted();
      return EXIT.cancelled;
    } finally {
      over.abort();
    }
  }

  async #present(event: LedgerEvent, holder: Holder): Promise<void> {
    const { sessions } = this;
    const { approvals, admission } = holder.live;
    await this.#event(event);
    if (event.type !== "permission.asked" || !event.expiresAt || !this.attended) return;
    const moot = approvals.waitingOn(event.ticket);
    const cancel = (): void => {
      this.#cancel();
      // A question between runs has no run to end it.
      approvals.withdraw("all");
    };
    const answer = (decision: Decision): Promise<unknown> => sessions.answer(holder, event, decision);
    if (moot)
      await putQuestion(sessions.context, { workspace: admission.workspace, moot, answer, cancel }, event, !this.json);
  }

  async #presentKept(
    event: PermissionAsked & LedgerEvent,
    client: HolderClient,
    found: Found,
    detach: () => void,
  ): Promise<void> {
    const { sessions } = this;
    const [moot, done] = [new AbortController(), new AbortController()];
    const watch = async (): Promise<void> => {
      for await (const later of sessions.events(found, event.seq, { signal: done.signal }))
        if (later.type === "permission.decided" && later.ticket === event.ticket) break;
    };
    if (!(await sessions.waits(event))) return;
    void Promise.race([watch(), client.gone])
      .catch(() => {})
      .then(() => moot.abort());
    const answer = (decision: Decision): Promise<unknown> => client.call("answer", { asked: event, decision });
    const asker = { workspace: found.workspace, moot: moot.signal, answer, cancel: () => this.#cancel(), detach };
    await putQuestion(sessions.context, asker, event, !this.json).finally(() => done.abort());
  }

  async #event(event: LedgerEvent): Promise<void> {
    if (event.type === "permission.asked" && event.expiresAt) this.#tickets.set(event.ticket, event);
    if (event.type === "permission.decided") this.#tickets.delete(event.ticket);
    this.#renderer.show(event);
    // Whoever has cancelled it is here already.
    if (event.type === "run.ended" && event.outcome !== "cancelled" && !this.json) ringBell();
    await this.screen.drained();
  }

  #cancel(): void {
    if (this.holder) void this.sessions.cancel(this.holder);
    this.#kept?.call("cancel").catch(() => {});
  }

  #leftWaiting(): number {
    this.screen.endLine();
    if (!this.json) ringBell();
    for (const { ticket, call, question } of this.#tickets.values()) {
      this.screen.line(["waiting", "yellow"], [`· ticket ${ticket} ·`, "dim"], [toolLabel(call)]);
      for (const line of question ? describeQuestion(question).slice(1) : []) this.screen.line(line);
      this.screen.line([`Run: ${approveCommandFor({ ticket, question })}, or: gangway deny ${ticket}`]);
    }
    return EXIT.waiting;
  }
}
