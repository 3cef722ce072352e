// The program that ends a worker's sandboxes when their time is up, even if the worker is frozen. See launch/fence.ts.
import { createInterface } from "node:readline";
import type { TierId } from "../core/selection.ts";
import { tiers } from "./index.ts";
import type { Host } from "./tier.ts";

/** One line of its input. It replaces the last for that launch, which without a `term` is over. */
export interface FenceOrder {
  id: string;
  term?: { ms: number; tier: TierId; host: Host };
}

const timers = new Map<string, NodeJS.Timeout>();

createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, term }: FenceOrder = JSON.parse(line);
  clearTimeout(timers.get(id));
  timers.delete(id);
  if (!term) return;
  // An engine that is out of reach must not keep the others from their end.
  const end = (): Promise<void> => tiers[term.tier].reap(id, term.host).catch(() => {});
  // Should the worker die, each sandbox ends by its own means.
  timers.set(id, setTimeout(end, term.ms).unref());
});
