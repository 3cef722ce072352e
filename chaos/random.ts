import { createHash } from "node:crypto";

/** The same choices for the same seed. */
export class Random {
  #drawn = 0;

  constructor(private readonly seed: string) {}

  /** From 0 up to, but not including, `limit`. */
  below(limit: number): number {
    return (
      createHash("sha256")
        .update(`${this.seed}/${this.#drawn++}`)
        .digest()
        .readUInt32BE() % limit
    );
  }

  chance(percent: number): boolean {
    return this.below(100) < percent;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.below(choices.length)] as T;
  }
}
