import { LIMITS } from "../../core/limits.ts";
import type { Context } from "../../launch/context.ts";
import { isKnownDead, thisProcess } from "../../launch/this-process.ts";
import { hasUnswept } from "../claims.ts";

/** What one round of upkeep is to do, beyond the process's own sessions. */
export interface Duty {
  /** Looks at every open run and launch of the fleet. */
  sweeps: boolean;
  /** Looks for what lost workers have left. */
  reaps: boolean;
}

/** How often a worker renews its row. */
export function beatMs(leaseMs: number): number {
  return Math.min(leaseMs / 3, LIMITS.tidyMs);
}

/**
 * If every worker swept the whole fleet in every round, upkeep would grow with sessions times workers. So the servers
 * and one worker do, and another worker only when it may know something that they cannot.
 */
export class Rota {
  #sweptAt = -Infinity;

  constructor(
    private readonly context: Context,
    private readonly isServer: boolean,
  ) {}

  async next(): Promise<Duty> {
    const { ledger, config } = this.context;
    const pulses = await ledger.workers.pulses();
    const live = pulses.filter(({ leftMs }) => leftMs > 0);
    // One that has missed a beat is passed over, so that another has the duty before its lease ends.
    const freshMs = config.leaseMs - 1.5 * beatMs(config.leaseMs);
    const first = live.find(({ leftMs, isDraining }) => leftMs > freshMs && !isDraining);
    const sweeps =
      this.isServer ||
      (first?.holder ?? thisProcess()) === thisProcess() ||
      hasUnswept() ||
      // Only its own machine can tell that a process has died, before its lease ends.
      pulses.some(({ holder }) => isKnownDead(holder)) ||
      // That may also be a command at a terminal. All the workers together add one sweep to a round.
      performance.now() - this.#sweptAt >= live.length * LIMITS.tidyMs;
    if (sweeps) this.#sweptAt = performance.now();
    return { sweeps, reaps: live.length < pulses.length };
  }
}
