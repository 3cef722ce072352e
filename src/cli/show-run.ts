import type { Decision } from "../core/commands.ts";
import type { LedgerEvent } from "../core/events.ts";
import { quoteWord } from "../core/tool-call.ts";
import type { Presence } from "../placement/delivery.ts";
import type { HeldRun, Holder } from "../placement/holder.ts";
import type { SessionApi } from "../sessions/api.ts";
import { untilDeserted } from "../sessions/deserted.ts";
import type { Found } from "../sessions/found.ts";
import { EXIT, exitCodeFor } from "./exit-codes.ts";
import { putQuestion } from "./questions.ts";
import { RunScreen, type Waiting } from "./run-screen.ts";

/** Shows runs from the ledger, one after the other, and puts the tickets of this process's own to the person. */
export class RunView extends RunScreen {
  /** Of the last run that was shown. */
  exitCode: Promise<number> = Promise.resolve(EXIT.completed);

  constructor(
    readonly sessions: SessionApi,
    json: boolean,
    attended: boolean,
  ) {
    super(json, attended);
  }

  /** For a run that goes on here because of this command. */
  get presence(): Presence {
    return { isUnattended: !this.attended, signal: this.interrupted };
  }

  show(run: HeldRun, afterSeq: number = run.afterSeq): Promise<number> {
    const { holder } = run;
    this.cancel = (): void => void this.sessions.cancel(holder);
    if (this.interrupted.aborted && holder.live.run?.takesMessages) this.cancel();
    const show = async (): Promise<number> => {
      for await (const event of this.sessions.heldRun({ ...run, afterSeq })) await this.#present(event, holder);
      const ended = await run.ended;
      return ended ? this.ended(ended) : this.leftWaiting();
    };
    this.exitCode = this.exitCode.then(show, show);
    // Its caller may be busy with the next run.
    this.exitCode.catch(() => {});
    return this.exitCode;
  }

  /** Shows a run that another process holds, to its end or its next ticket. `waiting` are older than the events. */
  async follow(found: Found, run: string | undefined, afterSeq: number, waiting: Waiting[]): Promise<number> {
    for (const asked of waiting) this.tickets.set(asked.ticket, asked);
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
        await this.event(event);
        if (event.type === "run.ended") return exitCodeFor(event);
        // What is older than the command may have been answered since.
        if (event.seq >= found.lastSeq && (event.type === "run.waiting" || this.tickets.size > 0))
          return this.leftWaiting();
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
    await this.event(event);
    if (event.type !== "permission.asked" || !event.expiresAt || !this.attended) return;
    const moot = approvals.waitingOn(event.ticket);
    const cancel = (): void => {
      this.cancel();
      // A question between runs has no run to end it.
      approvals.withdraw("all");
    };
    const answer = (decision: Decision): Promise<unknown> => sessions.answer(holder, event, decision);
    if (moot)
      await putQuestion(sessions.context, { workspace: admission.workspace, moot, answer, cancel }, event, !this.json);
  }
}
