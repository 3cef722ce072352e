import type { Ending } from "../core/events.ts";

export const EXIT = { completed: 0, failed: 1, refused: 2, waiting: 3, cancelled: 130 } as const;

export function exitCodeFor({ outcome, failure }: Ending): number {
  if (outcome === "completed" || outcome === "cancelled") return EXIT[outcome];
  return failure?.refusal ? EXIT.refused : EXIT.failed;
}
