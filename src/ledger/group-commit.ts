import { setTimeout as sleep } from "node:timers/promises";
import { type Deferred, deferred } from "../core/waiting.ts";

/** From this many in a group, streams are read in rounds, so that each commit and each frame carries more. */
const CROWD = 8;
const ROUND_MS = 15;
const CALM_AFTER_MS = 250;

/** Gathers the writes of one turn of the event loop, and those that come while a group is being written. */
export class GroupCommit<Item, Result> {
  #waiting: { item: Item; done: Deferred<Result> }[] = [];
  #isDue = false;
  #crowdedAt = -Infinity;
  #roundAt = 0;
  #round: Promise<void> | undefined;

  /** `write` gives a result for each item, in their order. */
  constructor(private readonly write: (items: Item[], isCrowded: boolean) => Promise<Result[]>) {}

  add(item: Item): Promise<Result> {
    const done = deferred<Result>();
    this.#waiting.push({ item, done });
    if (!this.#isDue) this.#flushSoon();
    this.#isDue = true;
    return done.promise;
  }

  /** What a writer awaits before it fetches more. It takes no time unless many are writing. */
  nextRound(): Promise<void> | undefined {
    const now = performance.now();
    if (now - this.#crowdedAt > CALM_AFTER_MS) return undefined;
    this.#round ??= sleep(Math.max(0, this.#roundAt + ROUND_MS - now)).then(() => {
      this.#roundAt = performance.now();
      this.#round = undefined;
    });
    return this.#round;
  }

  /** One who writes between two rounds joins the next, and so costs no commit. */
  #flushSoon(): void {
    const flush = (): unknown => setImmediate(() => this.#flush());
    if (this.#round) void this.#round.then(flush);
    else flush();
  }

  async #flush(): Promise<void> {
    const group = this.#waiting;
    if (group.length >= CROWD) this.#crowdedAt = performance.now();
    this.#waiting = [];
    try {
      const results = await this.write(
        group.map(({ item }) => item),
        group.length >= CROWD,
      );
      for (const [at, result] of results.entries()) group[at]?.done.resolve(result);
    } catch (error) {
      for (const { done } of group) done.reject(error);
    }
    this.#isDue = this.#waiting.length > 0;
    if (this.#isDue) this.#flushSoon();
  }
}
