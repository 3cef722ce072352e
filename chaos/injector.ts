import { setTimeout as sleep } from "node:timers/promises";
import type { Fault, Landed } from "./plan.ts";
import { signalWithin } from "./processes.ts";
import type { Testbed } from "./testbed.ts";
import { PLACES, type Trip, type Tripwires } from "./tripwires.ts";

const LAST_STAGES = ["finishing", "run.waiting"];

/** One command, as its faults see it. */
export interface Target {
  /** Only a process of this folder gets a signal. */
  folder: string;
  during: string;
  pidOf(role: "holder" | "agent" | "command"): number | undefined;
  /** Comes while a tripwire still holds the victim. */
  onLanded(fault: Landed): void;
  /** Resolves when the frozen process is to wake. */
  whileFrozen(pid: number, fault: Fault): Promise<void>;
  stopHolder(): Promise<void>;
}

/** Deals one command's faults, each when its stage is reached. */
export class Injector {
  readonly #waiting = new Set<Fault>();
  readonly #over = new AbortController();
  readonly #trips: Promise<unknown>[] = [];
  /** One at a time, so that the end of a pause does not wake a frozen process. */
  #dealing: Promise<unknown> = Promise.resolve();

  constructor(
    private readonly bed: Testbed,
    tripwires: Tripwires,
    faults: Fault[],
    private readonly target: Target,
  ) {
    for (const fault of faults) {
      const place = PLACES.find((one) => one === fault.stage);
      const tripped = place && tripwires.set(place, fault.delay, this.#over.signal);
      if (tripped) this.#trips.push(tripped.then((trip) => trip && this.#queue(fault, trip)));
      else this.#waiting.add(fault);
    }
  }

  reach(stage: string): void {
    for (const fault of this.#waiting) {
      // A fault whose stage this process has skipped comes at its last one.
      if (fault.stage !== stage && !(LAST_STAGES.includes(stage) && fault.stage !== "run.ended")) continue;
      this.#waiting.delete(fault);
      this.#queue({ ...fault, stage });
    }
  }

  /** Drops the faults whose stage has not come, and resolves once the others are over. */
  async end(): Promise<void> {
    this.#waiting.clear();
    this.#over.abort();
    await Promise.all(this.#trips);
    await this.#dealing;
  }

  #queue(fault: Fault, trip?: Trip): void {
    this.#dealing = this.#dealing.then(() => this.#deal(fault, trip)).finally(() => trip?.release());
  }

  async #deal(fault: Fault, trip: Trip | undefined): Promise<void> {
    const { target } = this;
    const { kind, stage, pauseMs } = fault;
    if (!trip) await sleep(fault.delay);
    // A background holder outlives its command, and may be the next one's victim by now.
    if (this.#over.signal.aborted) return;
    const landed = () => {
      target.onLanded({ kind, stage, during: target.during });
      trip?.release();
    };
    if (kind === "database away") return this.bed.outages.cause(fault.delay % 2 ? "crash" : "clean", pauseMs, landed);
    const holder = trip?.pid ?? target.pidOf("holder");
    const victim = kind.includes("agent")
      ? target.pidOf("agent")
      : kind === "kill command"
        ? target.pidOf("command")
        : holder;
    const send = (pid: number | undefined, signal: NodeJS.Signals) => signalWithin(target.folder, pid, signal);
    const signal = kind.startsWith("kill") ? "SIGKILL" : kind === "stop holder" ? "SIGCONT" : "SIGSTOP";
    if (!victim || !send(victim, signal)) return;
    if (kind === "freeze agent, kill holder") send(holder, "SIGKILL");
    landed();
    if (kind === "stop holder") await target.stopHolder();
    if (kind === "freeze holder") await target.whileFrozen(victim, fault);
    if (kind.startsWith("pause")) await sleep(pauseMs);
    if (kind === "freeze holder" || kind.startsWith("pause")) send(victim, "SIGCONT");
  }
}
