import type { Ledger } from "../ledger/ledger.ts";

const DELAY_MS = 5000;
/** Between these, only the sessions that were active lately are looked at. An import or a slow clock brings older ones. */
const FULL_PASS_MS = 5 * 60_000;
const LATELY_MS = 60_000;

/** Keeps the search index up, apart from any run: no commit, start or exit waits for it, and a short command does none. */
export class Indexing {
  readonly #closing = new AbortController();
  #timer: NodeJS.Timeout | undefined;
  #pass: Promise<void> | undefined;
  #report: ((error: unknown) => void) | undefined;
  #fullPassAt = 0;
  #passAt = 0;

  constructor(private readonly ledger: Ledger) {}

  /** For a process that has stored something. A search does without the index, so a failure is nobody's concern here. */
  soon(): void {
    this.#after(DELAY_MS);
  }

  /** For a server, which is where people search. */
  keepUp(report: (error: unknown) => void): void {
    this.#report = report;
    this.#after(0);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    clearTimeout(this.#timer);
    await this.#pass;
  }

  #after(delayMs: number): void {
    if (this.#timer || this.#closing.signal.aborted) return;
    this.#timer = setTimeout(async () => {
      this.#pass = this.#index().catch((error) => this.#report?.(error));
      await this.#pass;
      this.#timer = undefined;
      if (this.#report) this.#after(DELAY_MS);
    }, delayMs).unref();
  }

  async #index(): Promise<void> {
    const now = Date.now();
    const since = now - this.#fullPassAt > FULL_PASS_MS ? 0 : this.#passAt - LATELY_MS;
    const { indexSessions } = await import("../ledger/search/indexer.ts");
    const isDone = await indexSessions(this.ledger, this.#closing.signal, since).catch((error) => {
      this.#fullPassAt = this.#passAt = now;
      throw error;
    });
    if (!isDone) return;
    if (since === 0) this.#fullPassAt = now;
    this.#passAt = now;
  }
}
