import { type Deferred, deferred, unlessAborted } from "../../core/waiting.ts";
import type { Session } from "../../runs/session.ts";

/** Keeps the live agents within a limit. At the limit, an idle one is stopped; with none idle, runs wait in order. */
export class Slots {
  onFree: (() => void) | undefined;
  readonly #working = new Set<Session>();
  readonly #lastUsed = new WeakMap<Session, number>();
  #queue: { session: Session; granted: Deferred<unknown> }[] = [];

  constructor(
    private readonly limit: number,
    private readonly sessions: ReadonlySet<Session>,
  ) {}

  get queued(): number {
    return this.#queue.length;
  }

  get live(): number {
    return this.#working.size + this.#idle().length;
  }

  /** Gives what frees the slot again. */
  async take(session: Session, signal: AbortSignal): Promise<() => void> {
    const entry = { session, granted: deferred<unknown>() };
    const release = (): void => {
      this.#queue = this.#queue.filter((other) => other !== entry);
      this.#working.delete(session);
      this.#lastUsed.set(session, performance.now());
      this.#grant();
      this.onFree?.();
    };
    this.#queue.push(entry);
    this.#grant();
    if (this.#queue.includes(entry))
      session.notice(`All ${this.limit} of this server's agents are busy, so the run is queued.`);
    try {
      await unlessAborted(entry.granted.promise, signal);
      return release;
    } catch (error) {
      release();
      throw error;
    }
  }

  #idle(): Session[] {
    return [...this.sessions].filter((session) => session.hasAgent && !this.#working.has(session));
  }

  #grant(): void {
    for (let next = this.#queue[0]; next && this.#working.size < this.limit; next = this.#queue[0]) {
      this.#queue.shift();
      this.#working.add(next.session);
      const [oldest] = this.#idle().sort((a, b) => (this.#lastUsed.get(a) ?? 0) - (this.#lastUsed.get(b) ?? 0));
      next.granted.resolve(this.live > this.limit ? oldest?.rest() : undefined);
    }
  }
}
