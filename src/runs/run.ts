import { RpcError } from "../acp/errors.ts";
import { faultOf } from "../agent/verdict.ts";
import type { Ending, Tokens } from "../core/events.ts";
import { type Fault, FaultError, messageOf, Refusal, type Stage, toFailure } from "../core/failure.ts";
import { formatSeconds } from "../core/text.ts";
import { AwakeTimer, deferred } from "../core/waiting.ts";

/** The state of one run: how far it has come, its two clocks, and the first reason to end it early. */
export class Run {
  readonly id = crypto.randomUUID();
  /** Resolves when the user will not wait for the agent's grace period. */
  readonly hurried = deferred();
  stage: Stage = "launching";
  prompted = false;
  usage: Tokens | undefined;
  readonly #interruption = new AbortController();
  #startedAt = performance.now();
  #whole: AwakeTimer | undefined;
  #silence: AwakeTimer | undefined;

  /** Fires with an `Ending` as its reason. */
  get interrupted(): AbortSignal {
    return this.#interruption.signal;
  }

  get interruption(): Ending | undefined {
    return this.interrupted.reason;
  }

  get elapsedMs(): number {
    return Math.round(performance.now() - this.#startedAt);
  }

  interrupt(ending: Ending): void {
    this.#interruption.abort(ending);
  }

  cancel(): void {
    if (this.interrupted.aborted) this.hurried.resolve();
    this.interrupt({ outcome: "cancelled" });
  }

  failed(fault: Fault): Ending {
    return { outcome: "failed", failure: toFailure(fault, this.stage) };
  }

  /** The ending for something that an attempt threw. */
  failedBy(error: unknown): Ending {
    if (error instanceof Refusal) {
      const failure = toFailure({ class: error.about, message: error.message }, this.stage);
      return { outcome: "failed", failure: { ...failure, refusal: true } };
    }
    const fault: Fault =
      error instanceof RpcError
        ? faultOf(error)
        : error instanceof FaultError
          ? error.fault
          : { class: "launch", message: messageOf(error) };
    // Before the prompt, an unexplained failure is one of starting, and not the provider's or the wire's.
    const unexplained = fault.class === "provider" || fault.class === "transport";
    return this.failed(unexplained && !this.prompted ? { ...fault, class: "launch" } : fault);
  }

  startClock(limitMs: number): void {
    this.#startedAt = performance.now();
    const reason = `The run reached its time limit of ${formatSeconds(limitMs)}. Raise it with --timeout.`;
    this.#whole = new AwakeTimer(limitMs, () => this.interrupt({ outcome: "deadline", reason }));
  }

  /** `explain` may know why the agent fell silent, such as a usage limit that it announced before it hung. */
  listen(limitMs: number, explain: () => Fault | undefined): void {
    const reason = `The agent was silent for ${formatSeconds(limitMs)}. Raise the limit with silence_seconds.`;
    this.#silence = new AwakeTimer(limitMs, () => {
      const fault = explain();
      this.interrupt(fault ? this.failed(fault) : { outcome: "deadline", reason });
    });
  }

  heard(): void {
    this.#silence?.restart();
  }

  pauseClocks(paused: boolean): void {
    this.#whole?.pause(paused);
    this.#silence?.pause(paused);
    this.heard();
  }

  stopClocks(): void {
    this.#whole?.stop();
    this.#silence?.stop();
  }
}
