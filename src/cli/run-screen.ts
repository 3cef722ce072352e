import type { LedgerEvent, PermissionAsked, RunEnded } from "../core/events.ts";
import { Cancelled } from "../core/failure.ts";
import { approveCommandFor, describeQuestion } from "./ask-question.ts";
import { EXIT, exitCodeFor } from "./exit-codes.ts";
import { onInterrupt } from "./interrupts.ts";
import { jsonRenderer, type Renderer, TextRenderer, toolLabel } from "./render.ts";
import { ringBell, Screen } from "./screen.ts";

export type Waiting = Pick<PermissionAsked, "ticket" | "call" | "question">;

/** What a terminal shows of runs, whichever process holds them. */
export class RunScreen {
  readonly screen = new Screen();
  /** What an interrupt does, and the end of the output's reader. */
  cancel: () => void = () => {};
  readonly interrupted = onInterrupt(() => this.cancel());
  /** Those that have been shown, and are not yet decided. */
  readonly tickets = new Map<string, Waiting>();
  readonly #renderer: Renderer;

  constructor(
    readonly json: boolean,
    readonly attended: boolean,
  ) {
    this.#renderer = json ? jsonRenderer(this.screen) : new TextRenderer(this.screen, true);
    this.screen.closed.addEventListener("abort", () => this.cancel());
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

  async event(event: LedgerEvent): Promise<void> {
    if (event.type === "permission.asked" && event.expiresAt) this.tickets.set(event.ticket, event);
    if (event.type === "permission.decided") this.tickets.delete(event.ticket);
    this.#renderer.show(event);
    // Whoever has cancelled it is here already.
    if (event.type === "run.ended" && event.outcome !== "cancelled" && !this.json) ringBell();
    await this.screen.drained();
  }

  /** Gives the exit code of a run that this command has begun. */
  ended(ended: RunEnded): number {
    if (this.json && ended.failure?.refusal) this.screen.line([`gangway: ${ended.failure.message}`]);
    return exitCodeFor(ended);
  }

  /** Says how to go on, and gives the exit code. */
  leftWaiting(): number {
    this.screen.endLine();
    if (!this.json) ringBell();
    for (const { ticket, call, question } of this.tickets.values()) {
      this.screen.line(["waiting", "yellow"], [`· ticket ${ticket} ·`, "dim"], [toolLabel(call)]);
      for (const line of question ? describeQuestion(question).slice(1) : []) this.screen.line(line);
      this.screen.line([`Run: ${approveCommandFor({ ticket, question })}, or: gangway deny ${ticket}`]);
    }
    return EXIT.waiting;
  }
}
