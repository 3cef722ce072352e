import type { EventBody, LedgerEvent } from "../core/events.ts";
import { hideSecrets } from "../core/redact.ts";
import { deferred, unlessAborted } from "../core/waiting.ts";
import type { Changes, Claim, Draft, Ledger } from "../ledger/ledger.ts";

/**
 * Writes one session's events in order, a batch to a commit, and serves them to readers once they are stored.
 * A reader that falls behind is served from the ledger, so it holds up nobody and costs no memory.
 */
export class Journal {
  /** Managed keys, which must not be stored even if an agent or a user types one. */
  keys: string[] = [];
  #claim: Claim | undefined;
  #pending: Draft[] = [];
  #committed: Promise<LedgerEvent[]> = Promise.resolve([]);
  #latest: LedgerEvent[] = [];
  #changed = deferred();
  #closed = false;

  constructor(
    private readonly ledger: Ledger,
    private readonly session: string,
    /** After an error nothing more is stored under this claim, so the history has no hole. */
    private readonly onError: (error: unknown) => void,
  ) {}

  get claim(): Claim | undefined {
    return this.#claim;
  }

  writeUnder(claim: Claim): void {
    this.#claim = claim;
    this.#committed = this.#committed.catch(() => []);
  }

  record(run: string | null, body: EventBody): void {
    const last = this.#pending.at(-1);
    if (last?.run === run && isPiece(last.body) && isPiece(body) && continues(last.body, body)) {
      last.body.text += body.text;
      return;
    }
    if (!last) setImmediate(() => this.stored());
    this.#pending.push({ run, body });
  }

  /** Stores what is pending, with `changes`, and gives those events. */
  commit(changes?: Changes): Promise<LedgerEvent[]> {
    const claim = this.#claim;
    const drafts = this.#pending;
    this.#pending = [];
    if (!claim || (drafts.length === 0 && !changes)) return this.#committed;
    this.#committed = this.#committed.then(async () => {
      const events = await this.ledger.append(claim, this.#withoutKeys(drafts), changes);
      if (events.length > 0) this.#publish(events);
      return events;
    });
    this.#committed.catch(this.onError);
    return this.#committed;
  }

  /** Like `commit`, for a caller that leaves errors to `onError`. */
  async stored(): Promise<void> {
    await this.commit().catch(() => {});
  }

  async close(): Promise<void> {
    await this.stored();
    this.#closed = true;
    this.#changed.resolve();
  }

  /** Every event after `afterSeq`, once and in order, until the journal is closed. */
  async *watch(afterSeq: number, abandoned?: AbortSignal): AsyncGenerator<LedgerEvent> {
    for (let cursor = afterSeq; ; ) {
      const latest = this.#latest;
      const lastSeq = latest.at(-1)?.seq ?? 0;
      if (cursor >= lastSeq) {
        if (this.#closed) return;
        await (abandoned ? unlessAborted(this.#changed.promise, abandoned) : this.#changed.promise);
        continue;
      }
      const page = latest[0]?.seq === cursor + 1 ? latest : await this.ledger.events(this.session, cursor);
      if (page.length === 0) throw new Error(`The ledger has lost events of the session ${this.session}.`);
      for (const event of page) {
        if (event.seq > lastSeq) break;
        cursor = event.seq;
        yield event;
      }
    }
  }

  /** From a run's input at `seq` to its end. If `ended` rejects, that error follows the events that were stored. */
  async *watchRun(run: string, seq: number, ended: Promise<unknown>): AsyncGenerator<LedgerEvent> {
    const abandonment = new AbortController();
    ended.catch((error) => abandonment.abort(error));
    for await (const event of this.watch(seq - 1, abandonment.signal)) {
      yield event;
      if (event.type === "run.ended" && event.run === run) return;
    }
  }

  #publish(events: LedgerEvent[]): void {
    this.#latest = events;
    this.#changed.resolve();
    this.#changed = deferred();
  }

  #withoutKeys(drafts: Draft[]): Draft[] {
    if (this.keys.length === 0) return drafts;
    const inJson = this.keys.map((key) => JSON.stringify(key).slice(1, -1));
    return JSON.parse(hideSecrets(JSON.stringify(drafts), inJson));
  }
}

type Piece = Extract<EventBody, { type: "text" | "thought" }>;

function isPiece(body: EventBody): body is Piece {
  return body.type === "text" || body.type === "thought";
}

function continues(first: Piece, next: Piece): boolean {
  return first.type === next.type && first.messageId === next.messageId && !first._meta && !next._meta;
}
