// Each `tool` event has its whole call so far. Stored so, a call that streams would take the square of its output.
import type { Kysely } from "kysely";
import { LRUCache } from "lru-cache";
import type { LedgerEvent, ToolCall } from "../core/events.ts";
import { LIMITS } from "../core/limits.ts";
import { recentMap } from "../core/recent.ts";
import { isFinished } from "../core/tool-call.ts";
import type { Draft } from "./draft.ts";
import { type Tables, toEvent } from "./tables.ts";
import { applyDeltas, deltaOf } from "./text-delta.ts";

/** A delta counts as this much at least, so a reader gets through a chain in about the time that its call takes. */
const LEAST_CHARS = 512;
/** An agent may add to a call that it has called finished. */
const FINISHED_KEPT = 16;

type Row = Tables["events"];

/** A call's updates since the last one that was stored whole, at `base`. */
interface Chain {
  base: number;
  data: string;
  spentChars: number;
}

/** Stores one holder's tool updates as changes, and whole again once those add up to the call's own size. */
export class ToolUpdates {
  readonly #chains = recentMap<Chain>(LIMITS.openToolCalls);
  readonly #finished = new LRUCache<string, true>({
    max: FINISHED_KEPT,
    dispose: (_, id) => this.#chains.delete(id),
    noDisposeOnSet: true,
  });
  #isUnconfirmed = false;

  /** The rows to store for these drafts. `confirm` follows their commit. */
  pack(rows: Row[], drafts: readonly Draft[]): Row[] {
    // Nothing may build on a row whose commit has failed.
    if (this.#isUnconfirmed) this.#chains.clear();
    this.#isUnconfirmed = true;
    return rows.map((row, at) => {
      const body = drafts[at]?.body;
      if (body?.type === "run.ended") this.#chains.clear();
      return body?.type === "tool" ? this.#pack(row, body.call) : row;
    });
  }

  confirm(): void {
    this.#isUnconfirmed = false;
  }

  #pack(row: Row, call: ToolCall): Row {
    const { data, seq } = row;
    const chain = this.#chains.get(call.toolCallId);
    this.#chains.delete(call.toolCallId);
    if (data.length <= LEAST_CHARS) return row;
    const delta = chain ? JSON.stringify(deltaOf(chain.data, data)) : data;
    const spentChars = (chain?.spentChars ?? 0) + Math.max(delta.length, LEAST_CHARS);
    const base = spentChars < data.length ? chain?.base : undefined;
    this.#keep(call, base ? { base, data, spentChars } : { base: seq, data, spentChars: 0 });
    return base ? { ...row, data: delta, base, size: data.length } : row;
  }

  #keep(call: ToolCall, chain: Chain): void {
    this.#chains.set(call.toolCallId, chain);
    if (isFinished(call)) this.#finished.set(call.toolCallId, true);
  }
}

/** The events in rows of one session. The rows are in order, and no `tool` row between two of them is left out. */
export async function eventsIn(db: Kysely<Tables>, rows: Row[]): Promise<LedgerEvent[]> {
  const latest = new Map<number, string>();
  const events: LedgerEvent[] = [];
  for (const row of rows) {
    const { base, seq, session } = row;
    let { data } = row;
    if (base) {
      data = applyDeltas(latest.get(base) ?? (await dataBefore(db, session, base, seq)), [JSON.parse(data)]);
      if (data.length !== row.size) throw new Error(`The ledger has lost events of the session ${session}.`);
    }
    if (row.type === "tool") latest.set(base ?? seq, data);
    events.push(toEvent(base ? { ...row, data } : row));
  }
  return events;
}

async function dataBefore(db: Kysely<Tables>, session: string, base: number, seq: number): Promise<string> {
  const [whole, ...deltas] = await db
    .selectFrom("events")
    .select(["seq", "data"])
    .where("session", "=", session)
    .where("seq", ">=", base)
    .where("seq", "<", seq)
    .where(({ eb, fn }) => eb(fn.coalesce("base", "seq"), "=", base))
    .orderBy("seq")
    .execute();
  if (whole?.seq !== base) return "";
  return applyDeltas(
    whole.data,
    deltas.map(({ data }) => JSON.parse(data)),
  );
}
