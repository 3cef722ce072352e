import type { WorkspaceChanges } from "../core/changes.ts";
import { formatCost } from "../core/cost.ts";
import { allInput, type LedgerEvent, type RunEnded } from "../core/events.ts";
import { formatSeconds, withCommas } from "../core/text.ts";

export function counted(count: number, thing: string): string {
  return `${withCommas(count)} ${thing}${count === 1 ? "" : "s"}`;
}

/** What a run's last line says. It is given the events of one run after another. */
export class RunFacts {
  #run: string | null = null;
  #denials = 0;
  #hostTickets = new Set<string>();
  #hosts = new Set<string>();
  #changes: WorkspaceChanges | undefined;

  add(event: LedgerEvent): void {
    if (event.run === null) return;
    if (event.run !== this.#run) this.#begin(event.run);
    if (event.type === "changes") this.#changes = event;
    // A host that a person has denied has a `network` event too.
    if (event.type === "permission.asked" && event.host) this.#hostTickets.add(event.ticket);
    if (event.type === "permission.decided" && event.decision === "deny" && !this.#hostTickets.has(event.ticket))
      this.#denials++;
    // An agent's own chatter is no work that was held back.
    if (event.type === "network" && event.decision === "deny" && event.by !== "unasked") this.#hosts.add(event.host);
  }

  /** Only what there is to say. */
  of({ failure, durationMs, usage, costUsd }: RunEnded): string[] {
    const { files = [], more = 0 } = this.#changes ?? {};
    const cached = usage?.cachedReadTokens ? ` (${withCommas(usage.cachedReadTokens)} cached)` : "";
    return [
      durationMs !== undefined && formatSeconds(durationMs),
      this.#denials > 0 && `${counted(this.#denials, "call")} denied`,
      this.#hosts.size > 0 && `${counted(this.#hosts.size, "host")} denied`,
      files.length > 0 && `${counted(files.length, "file")}${more > 0 ? " and more" : ""} changed`,
      usage && `${withCommas(allInput(usage))} tokens in${cached}, ${withCommas(usage.outputTokens)} out`,
      costUsd !== undefined && formatCost(costUsd),
      failure?.retryAfterMs !== undefined && `try again in ${formatSeconds(failure.retryAfterMs)}`,
    ].filter((fact) => typeof fact === "string");
  }

  #begin(run: string): void {
    this.#run = run;
    this.#denials = 0;
    this.#hostTickets = new Set();
    this.#hosts = new Set();
    this.#changes = undefined;
  }
}
