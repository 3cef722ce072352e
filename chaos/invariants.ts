import { isDeepStrictEqual } from "node:util";
import type { LedgerEvent } from "../src/core/events.ts";
import type { Effect } from "./effects.ts";
import type { Actor } from "./processes.ts";

/** All that is known of one session once it is at rest. */
export interface Evidence {
  history: LedgerEvent[];
  effects: Effect[];
  actors: Pick<Actor, "label" | "events" | "replacedAtSeq">[];
  /** The steers whose command reported success. */
  steers: string[];
}

export function violations(evidence: Evidence): string[] {
  return [oneEnd, nothingLost, nothingTwice, noStaleWrite].flatMap((check) => [...check(evidence)]);
}

function runsOf(history: LedgerEvent[]): [string, LedgerEvent[]][] {
  const ids = new Set(history.flatMap(({ run }) => run ?? []));
  return [...ids].map((id) => [id, history.filter(({ run }) => run === id)]);
}

function count(effects: Effect[], stage: string, token: string | undefined): number {
  return effects.filter((effect) => effect.stage === stage && effect.token === token).length;
}

function* oneEnd({ history }: Evidence): Generator<string> {
  for (const [run, events] of runsOf(history)) {
    const ends = events.filter(({ type }) => type === "run.ended").length;
    if (ends !== 1) yield `one end: run ${run} has ${ends}`;
    for (const asked of events) {
      if (asked.type !== "permission.asked") continue;
      const answers = history.filter((event) => event.type === "permission.decided" && event.ticket === asked.ticket);
      if (answers.length !== 1) yield `one end: ticket ${asked.ticket} has ${answers.length} decisions`;
    }
  }
}

function* nothingLost({ history, actors, steers, effects }: Evidence): Generator<string> {
  if (history.some(({ seq }, index) => seq !== index + 1)) yield "lost: the history has a gap";
  for (const { label, events } of actors) {
    for (const [index, event] of events.entries()) {
      if (!isDeepStrictEqual(event, history[event.seq - 1])) yield `lost: ${label} showed event ${event.seq}`;
      if (event.seq <= (events[index - 1]?.seq ?? 0)) yield `twice: ${label} showed event ${event.seq} out of order`;
    }
  }
  for (const token of steers) {
    const deliveries = history.filter(
      (event) =>
        (event.type === "input.delivered" || (event.type === "input" && event.delivery === "steered")) &&
        event.text === token,
    );
    if (deliveries.length !== 1) yield `lost: ${token} was acknowledged, and has ${deliveries.length} deliveries`;
  }
  for (const [run, events] of runsOf(history)) {
    const [input] = events;
    if (input?.type !== "input" || !events.some((end) => end.type === "run.ended" && end.outcome === "completed"))
      continue;
    const [task, call] = [/(task|steer)-\d+/, /call-\d+/].map((pattern) => pattern.exec(input.text)?.[0]);
    if (count(effects, "received", task) === 0) yield `lost: run ${run} completed, but no agent had its prompt`;
    const last = events.findLast((event) => event.type === "permission.decided");
    if (last?.decision === "allow" && count(effects, "called", call) === 0)
      yield `lost: ${call} was approved, and never ran`;
  }
}

function* nothingTwice({ history, effects }: Evidence): Generator<string> {
  const allowed = new Set(
    history.flatMap((event) => (event.type === "permission.decided" && event.decision === "allow" ? event.ticket : [])),
  );
  const started = new Set(history.flatMap((event) => (event.type === "run.started" ? event.run : [])));
  const onRecord = history.flatMap((event) => {
    if (event.type === "permission.asked" && allowed.has(event.ticket)) return JSON.stringify(event.call.rawInput);
    return event.type === "input" && (event.delivery !== "prompt" || started.has(event.run)) ? event.text : [];
  });
  const recorded = new Set(onRecord.join(" ").match(/\w+-\d+/g));
  for (const { stage, token } of effects) {
    if (!token) continue;
    if (count(effects, stage, token) > 1) yield `twice: ${token} was ${stage} more than once`;
    if (!recorded.has(token)) yield `lost: ${token} was ${stage}, and the history does not show that it could be`;
  }
  // Each agent numbers its chunks, so what is stored of them must count up from 0.
  const next = new Map<string | undefined, number>();
  const text = history.map((event) => (event.type === "text" ? event.text : "")).join("");
  for (const [chunk, agent, number] of text.matchAll(/\[(\d+):(\d+)\]/g)) {
    if (Number(number) !== (next.get(agent) ?? 0)) yield `lost or twice: the chunk ${chunk} is out of turn`;
    next.set(agent, Number(number) + 1);
  }
}

function* noStaleWrite({ history, actors }: Evidence): Generator<string> {
  let open: string | null = null;
  for (const event of history) {
    if (event.type === "input" && event.delivery === "prompt" && open === null) open = event.run;
    if (event.run !== null && event.run !== open) yield `stale write: event ${event.seq} lies outside its run`;
    else if (event.type === "run.ended") open = null;
  }
  for (const { label, events, replacedAtSeq = Infinity } of actors) {
    if (events.some(({ seq }) => seq > replacedAtSeq)) yield `stale write: ${label} wrote after it was replaced`;
  }
}
