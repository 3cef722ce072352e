import { addAbortListener } from "node:events";
import { ApiError } from "../../core/api-error.ts";
import type { LedgerEvent } from "../../core/events.ts";
import { LIMITS } from "../../core/limits.ts";
import type { Ledger, SessionRecord } from "../../ledger/ledger.ts";

/** The end of one watched session. */
interface Tail {
  key: string;
  lastSeq: number;
  /** Adjacent events, for readers that keep up. */
  recent: LedgerEvent[];
  recentChars: number;
  readers: number;
  waiting: Set<() => void>;
  isGone: boolean;
}

/**
 * Serves any number of readers each event once, in order. A reader has only its position: one that falls behind is
 * served from the ledger, so it holds up nobody and costs no memory.
 */
export class Feed {
  readonly #tails = new Map<string, Tail>();
  #poll: NodeJS.Timeout | undefined;

  constructor(private readonly ledger: Ledger) {}

  /** Takes what this process has just stored. */
  publish(events: LedgerEvent[]): void {
    const [first] = events;
    const tail = first && this.#tails.get(first.session);
    if (!tail) return;
    const chars = events.reduce(
      (sum, event) => sum + (event.type === "text" ? event.text.length + 200 : JSON.stringify(event).length),
      0,
    );
    const continues = tail.recent.at(-1)?.seq === first.seq - 1 && tail.recentChars + chars <= LIMITS.recentEventChars;
    if (continues) tail.recent.push(...events);
    else tail.recent = [...events];
    tail.recentChars = chars + (continues ? tail.recentChars : 0);
    advance(tail, first.seq + events.length - 1);
  }

  /** Ends when the signal fires. */
  async *watch(
    { name, key, lastSeq }: SessionRecord,
    afterSeq: number,
    signal: AbortSignal,
  ): AsyncGenerator<LedgerEvent> {
    const known = this.#tails.get(name);
    if (known && known.key !== key) end(known);
    const fresh: Tail = { key, lastSeq, recent: [], recentChars: 0, readers: 0, waiting: new Set(), isGone: false };
    const tail = known?.key === key ? known : fresh;
    this.#tails.set(name, tail);
    tail.readers++;
    this.#poll ??= setTimeout(() => this.#look(), 0);
    let wake = (): void => {};
    const listener = addAbortListener(signal, () => wake());
    try {
      for (let cursor = afterSeq; !signal.aborted; ) {
        if (tail.isGone) throw new ApiError(404, `The session ${name} has been deleted.`);
        if (cursor >= tail.lastSeq) {
          await new Promise<void>((resolve) => {
            wake = resolve;
            tail.waiting.add(resolve);
          });
          continue;
        }
        const at = cursor + 1 - (tail.recent[0]?.seq ?? Infinity);
        const page = at >= 0 && at < tail.recent.length ? tail.recent.slice(at) : await this.#read(name, key, cursor);
        if (page.length === 0) end(tail);
        for (const event of page) {
          cursor = event.seq;
          yield event;
        }
      }
    } finally {
      listener[Symbol.dispose]();
      tail.waiting.delete(wake);
      if (--tail.readers === 0 && this.#tails.get(name) === tail) this.#tails.delete(name);
    }
  }

  /** Another caller's session may have the name by now. */
  async #read(name: string, key: string, cursor: number): Promise<LedgerEvent[]> {
    // SQLite answers without yielding, and a long history must not hold up the others.
    await new Promise(setImmediate);
    const page = await this.ledger.events(name, cursor);
    return (await this.ledger.session(name))?.key === key ? page : [];
  }

  /** One query finds what other processes have added to all the watched sessions. */
  async #look(): Promise<void> {
    const tails = [...this.#tails];
    const heads =
      tails.length > 0 && (await this.ledger.registry.heads(tails.map(([name]) => name)).catch(() => undefined));
    const byName = new Map((heads || []).map((head) => [head.name, head]));
    for (const [name, tail] of heads ? tails : []) {
      const head = byName.get(name);
      if (head?.key === tail.key) advance(tail, head.last_seq);
      else end(tail);
    }
    this.#poll = this.#tails.size > 0 ? setTimeout(() => this.#look(), 2 * LIMITS.ledgerPollMs) : undefined;
  }
}

function advance(tail: Tail, seq: number): void {
  if (seq <= tail.lastSeq) return;
  tail.lastSeq = seq;
  for (const wake of tail.waiting) wake();
  tail.waiting.clear();
}

function end(tail: Tail): void {
  tail.isGone = true;
  advance(tail, Infinity);
}
