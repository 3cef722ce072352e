import * as z from "zod";
import { type ApiError, ERROR_TYPES } from "../../core/api-error.ts";
import { LIMITS } from "../../core/limits.ts";
import type { Found, Hub } from "../../service/hub/hub.ts";
import { type Call, frame, pageSize, parsed, stream } from "../http/call.ts";
import { ManagedEvents, type Preview, type Stored } from "./events.ts";

/** One ledger event can give several of these, so a place is its `seq`, and an index among them. */
const place = z
  .string()
  .regex(/^\d{1,12}\.\d{1,6}$/, "It must be one that this server gave.")
  .transform((text) => text.split(".").map(Number));
const time = z.iso.datetime({ offset: true }).transform(Date.parse).optional();
const listing = z.object({
  limit: pageSize,
  page: place.optional(),
  order: z.enum(["asc", "desc"]).default("asc"),
  ...{ "created_at[gt]": time, "created_at[gte]": time, "created_at[lt]": time, "created_at[lte]": time },
});

interface Placed {
  event: Stored | Preview;
  place: [seq: number, index: number];
}

function compare([seq = 0, index = 0]: number[], [otherSeq = 0, otherIndex = 0]: number[]): number {
  return seq - otherSeq || index - otherIndex;
}

function isStored(event: Stored | Preview): event is Stored {
  return !event.type.startsWith("event_");
}

/** Translation begins where the run does that `after` lies in. */
async function* placed(hub: Hub, found: Found, after: number[], signal?: AbortSignal): AsyncGenerator<Placed> {
  const from = await hub.runStart(found, after[0] ?? 0);
  const events = new ManagedEvents();
  for await (const stored of signal ? hub.watch(found, from, signal) : hub.history(found, from)) {
    for (const [index, event] of events.push(stored).entries()) {
      if (compare([stored.seq, index], after) > 0) yield { event, place: [stored.seq, index] };
    }
  }
}

export async function eventPage(hub: Hub, call: Call, found: Found): Promise<Response> {
  const query = parsed(listing, call.req.query());
  const { limit, page, order } = query;
  const types = call.req.queries("types[]") ?? call.req.queries("types");
  const from = Math.max((query["created_at[gt]"] ?? -Infinity) + 1, query["created_at[gte]"] ?? -Infinity);
  const to = Math.min((query["created_at[lt]"] ?? Infinity) - 1, query["created_at[lte]"] ?? Infinity);
  const kept: (Placed & { chars: number })[] = [];
  let chars = 0;
  let hasMore = false;
  for await (const one of placed(hub, found, order === "asc" && page ? page : [0])) {
    const { event } = one;
    if (order === "desc" && page && compare(one.place, page) >= 0) break;
    const at = Date.parse((isStored(event) && event.processed_at) || "");
    if (!(at >= from && at <= to) || types?.includes(event.type) === false) continue;
    const isFull = (): boolean => kept.length >= limit || chars > LIMITS.pageChars;
    hasMore ||= isFull();
    if (hasMore && order === "asc") break;
    while (isFull()) chars -= kept.shift()?.chars ?? 0;
    const size = JSON.stringify(event).length;
    kept.push({ ...one, chars: size });
    chars += size;
  }
  if (order === "desc") kept.reverse();
  return call.json({ data: kept.map(({ event }) => event), next_page: hasMore ? kept.at(-1)?.place.join(".") : null });
}

/** From now on, or from `Last-Event-ID`. */
export function eventStream(hub: Hub, call: Call, found: Found): Promise<Response> {
  const previews = (call.req.queries("event_deltas[]") ?? call.req.queries("event_deltas"))?.includes("agent.message");
  const { "last-event-id": last } = parsed(z.object({ "last-event-id": place.optional() }), call.req.header());
  const signal = call.var.openStream();
  async function* frames(): AsyncGenerator<string> {
    // A reader that comes in mid-message gets it whole, and none of its pieces.
    let previewed: string | undefined;
    for await (const { event, place } of placed(hub, found, last ?? [found.lastSeq, Infinity], signal)) {
      if (event.type === "event_start" && previews) previewed = event.event.id;
      if (isStored(event)) yield frame(event, event.type, place.join("."));
      else if (previewed === (event.type === "event_start" ? event.event.id : event.event_id))
        yield frame(event, event.type);
    }
  }
  const broken = ({ status, message }: ApiError): string =>
    frame({ type: "error", error: { type: ERROR_TYPES[status], message } }, "error");
  return stream(call, { signal, frames: frames(), broken, heartbeat: frame({ type: "ping" }, "ping") });
}
