import { addAbortListener } from "node:events";
import type { LedgerEvent } from "../core/events.ts";
import { SessionDeleted } from "../core/failure.ts";
import { LIMITS } from "../core/limits.ts";
import type { Ledger, SessionRecord } from "../ledger/ledger.ts";
import { LedgerGone } from "../ledger/writing.ts";

/** The end of one watched session. */
interface Tail {
  key: string;
  lastSeq: number;
  /** Adjacent events, for readers that keep up. */
  recent: LedgerEvent[];
  recentChars: number;
  /** The page that was last asked for, which readers at the same position share. */
  reading?: { cursor: number; page: Promise<LedgerEvent[]> };
  readers: number;
  waiting: Set<() => void>;
  isGone: boolean;
  /** Why, unless the session has been deleted. */
  loss?: LedgerGone;
}

export interface FeedOptions<Shown> {
  /** Ends it at once. */
  signal?: AbortSignal;
  /** The last position to give, now or once that is known. Without one, it follows for ever. */
  upTo?: number | Promise<number>;
  /** With a thousand readers, this costs much less than a second generator. */
  show(event: LedgerEvent): Shown;
}

/**
 * Serves any number of readers each event once, in order. A reader has only its position: one that falls behind is
 * served from the ledger, so it holds up nobody and costs no memory.
 */
export class Feed {
  readonly #tails = new Map<string, Tail>();
  #poll: NodeJS.Timeout | undefined;
  #isListening = false;
  #isClosed = false;
  #sweptAt = performance.now();
  #looked: { at: number; version?: number } = { at: 0 };

  constructor(
    private readonly ledger: Ledger,
    /** A run whose holder has died, or whose ticket has expired, would otherwise never be seen to end. */
    private readonly sweep: () => Promise<unknown>,
  ) {}

  /** Takes what this process has just stored. */
  publish(events: LedgerEvent[]): void {
    const [first] = events;
    const tail = first && this.#tails.get(first.session);
    if (!tail) return;
    const chars = events.reduce(
      (sum, event) => sum + (event.type === "text" ? event.text.length + 200 : JSON.stringify(event).length),
      0,
    );
    // Once a reader has had them all they go, before the collector has to move them.
    const isUnread = tail.waiting.size === 0;
    const continues =
      isUnread && tail.recent.at(-1)?.seq === first.seq - 1 && tail.recentChars + chars <= LIMITS.recentEventChars;
    if (continues) tail.recent.push(...events);
    else tail.recent = [...events];
    tail.recentChars = chars + (continues ? tail.recentChars : 0);
    advance(tail, first.seq + events.length - 1);
  }

  /** Every event after `afterSeq`, whichever process stores it. */
  async *watch<Shown>(
    { name, key, lastSeq }: Pick<SessionRecord, "name" | "key" | "lastSeq">,
    afterSeq: number,
    { signal, upTo = Infinity, show }: FeedOptions<Shown>,
  ): AsyncGenerator<Shown> {
    const known = this.#tails.get(name);
    if (known && known.key !== key) end(known);
    const fresh: Tail = { key, lastSeq, recent: [], recentChars: 0, readers: 0, waiting: new Set(), isGone: false };
    const tail = known?.key === key ? known : fresh;
    this.#tails.set(name, tail);
    tail.readers++;
    advance(tail, lastSeq);
    let last = typeof upTo === "number" ? upTo : Infinity;
    if (last > lastSeq && !this.#isClosed) this.#attend(tail === fresh ? name : undefined);
    let wake = (): void => {};
    // Asking the signal itself each time costs a server with a thousand readers 2% of its time.
    let isAborted = signal?.aborted;
    const listener =
      signal &&
      addAbortListener(signal, () => {
        isAborted = true;
        wake();
      });
    void Promise.resolve(upTo).then((seq) => {
      last = seq;
      wake();
    });
    try {
      for (let cursor = afterSeq; cursor < last && !isAborted; ) {
        if (tail.isGone) throw tail.loss ?? new SessionDeleted(name);
        if (cursor >= tail.lastSeq) {
          await new Promise<void>((resolve) => {
            wake = resolve;
            tail.waiting.add(resolve);
          });
          continue;
        }
        const at = cursor + 1 - (tail.recent[0]?.seq ?? Infinity);
        const page = at >= 0 && at < tail.recent.length ? tail.recent.slice(at) : await this.#read(name, tail, cursor);
        if (page.length === 0) end(tail);
        for (const event of page) {
          if (event.seq > last) return;
          cursor = event.seq;
          yield show(event);
        }
      }
    } finally {
      listener?.[Symbol.dispose]();
      tail.waiting.delete(wake);
      if (--tail.readers === 0 && this.#tails.get(name) === tail) this.#tails.delete(name);
    }
  }

  close(): void {
    this.#isClosed = true;
    clearTimeout(this.#poll);
  }

  #read(name: string, tail: Tail, cursor: number): Promise<LedgerEvent[]> {
    if (tail.reading?.cursor === cursor) return tail.reading.page;
    // SQLite answers without yielding, and a long history must not hold up the others.
    const page = new Promise(setImmediate)
      .then(() => this.ledger.persist(() => this.ledger.history.events(name, cursor, tail.key)))
      .finally(() => {
        if (tail.reading?.page === page) tail.reading = undefined;
      });
    tail.reading = { cursor, page };
    return page;
  }

  /** A session that is newly watched may have grown since its reader found it, before this listened. */
  #attend(fresh: string | undefined): void {
    const { notifier } = this.ledger;
    if (!this.#isListening) {
      notifier?.listen(({ session, key, seq }) => {
        const tail = this.#tails.get(session);
        if (tail && seq && tail.key === key) advance(tail, seq);
      });
    }
    this.#isListening = true;
    if (fresh !== undefined) void this.#look([fresh]);
    this.#poll ??= setTimeout(
      async () => {
        if (await this.#mayHaveMissed()) await this.#look([...this.#tails.keys()]);
        if (performance.now() - this.#sweptAt >= LIMITS.backstopMs) {
          await this.sweep().catch(() => {});
          this.#sweptAt = performance.now();
        }
        this.#poll = undefined;
        if (this.#tails.size > 0 && !this.#isClosed) this.#attend(undefined);
      },
      notifier?.pollMs ?? 2 * LIMITS.ledgerPollMs,
    );
  }

  /** What this process stores is published, so it need look often only while others write. */
  async #mayHaveMissed(): Promise<boolean> {
    const version = await this.ledger.store.foreignVersion?.().catch(() => undefined);
    const now = { at: performance.now(), version };
    const isSame = now.version !== undefined && now.version === this.#looked.version;
    if (isSame && now.at - this.#looked.at < LIMITS.backstopMs) return false;
    this.#looked = now;
    return true;
  }

  /** One query finds what other processes have added to these sessions. */
  async #look(names: string[]): Promise<void> {
    const tails = names.map((name) => [name, this.#tails.get(name)] as const);
    const failed = (error: unknown): undefined => {
      // Any other trouble may pass.
      if (error instanceof LedgerGone) for (const [, tail] of tails) if (tail) end(tail, error);
    };
    const heads = names.length > 0 && (await this.ledger.registry.heads(names).catch(failed));
    const byName = new Map((heads || []).map((head) => [head.name, head]));
    for (const [name, tail] of heads ? tails : []) {
      const head = byName.get(name);
      if (tail && head?.key === tail.key) advance(tail, head.last_seq);
      else if (tail) end(tail);
    }
  }
}

function advance(tail: Tail, seq: number): void {
  if (seq <= tail.lastSeq) return;
  tail.lastSeq = seq;
  for (const wake of tail.waiting) wake();
  tail.waiting.clear();
}

function end(tail: Tail, loss?: LedgerGone): void {
  tail.loss = loss;
  tail.isGone = true;
  advance(tail, Infinity);
}
