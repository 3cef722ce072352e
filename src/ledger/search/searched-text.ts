// What a search looks through. The index and the search both read it from here.
import type { EventBody, LedgerEvent } from "../../core/events.ts";
import { LIMITS } from "../../core/limits.ts";
import { shownText } from "../../core/shown-text.ts";
import { diffsOf, labelOf, resultOf } from "../../core/tool-call.ts";
import type { History } from "../history.ts";
import type { Survey } from "../survey.ts";

const SEARCHED: EventBody["type"][] = ["input", "text", "thought", "tool", "permission.asked", "notice", "run.ended"];
/** Room for the marks inside a phrase, such as a link's address. */
const MARK_CHARS = 500;
const LEAD_CHARS = LIMITS.searchedPhraseChars + MARK_CHARS;
const SLICE_EVENTS = 400;

export interface Readers {
  history: History;
  survey: Survey;
}

/** One event, or pieces of one streamed text. A phrase may lie across any number of those. */
export interface Utterance {
  events: [LedgerEvent, ...LedgerEvent[]];
  /** The end of the same text's earlier pieces. */
  lead: string;
}

/** What was said in a stretch of a history, slice by slice, each with the position up to which it goes. */
export async function* saidIn(
  { history, survey }: Readers,
  session: string,
  afterSeq: number,
  endSeq: number,
): AsyncGenerator<{ said: Utterance[]; lastSeq: number }> {
  let before: { type: string; text: string } | undefined;
  for await (const { events, lastSeq } of survey.slices(session, SEARCHED, afterSeq, endSeq, SLICE_EVENTS)) {
    const said: Utterance[] = [];
    for (const pieces of together(events)) {
      const [first] = pieces;
      if (isPiece(first)) before ??= { type: first.type, text: await streamedBefore(history, first) };
      const one = { events: pieces, lead: before?.type === first.type ? endOf(before.text) : "" };
      before = { type: first.type, text: isPiece(first) ? textOf(one) : "" };
      said.push(one);
    }
    yield { said, lastSeq };
  }
}

/** Its text up to so many pieces: as it is stored, and as it is shown if that differs. */
export function formsOf(said: Utterance, count?: number): string[] {
  const stored = textOf(said, count);
  const shown = isPiece(said.events[0]) ? shownText(stored) : stored;
  return shown === stored ? [stored] : [stored, shown];
}

function textOf({ lead, events }: Utterance, count?: number): string {
  return lead + events.slice(0, count).map(wordsOf).join("");
}

function wordsOf(event: LedgerEvent): string {
  if (event.type === "run.ended") return event.failure?.message ?? "";
  if (!("call" in event)) return "text" in event ? event.text : "";
  const changes = diffsOf(event.call).flatMap(({ path, newText }) => [path, newText]);
  return [labelOf(event.call), ...changes, resultOf(event.call)].join("\n");
}

function isPiece({ type }: LedgerEvent): boolean {
  return type === "text" || type === "thought";
}

function together(events: LedgerEvent[]): Utterance["events"][] {
  const all: Utterance["events"][] = [];
  for (const event of events) {
    const last = all.at(-1);
    if (last && isPiece(event) && last[0].type === event.type) last.push(event);
    else all.push([event]);
  }
  return all;
}

async function streamedBefore(history: History, { session, seq, type }: LedgerEvent): Promise<string> {
  let text = "";
  for await (const event of history.backwards(session, SEARCHED, 0, seq)) {
    if (event.type !== type) break;
    text = wordsOf(event) + text;
    if (text.length > LEAD_CHARS && text.lastIndexOf("\n", text.length - LEAD_CHARS) >= 0) break;
    if (text.length > LEAD_CHARS + 4 * MARK_CHARS) break;
  }
  return text;
}

/** From the start of a line, where no mark is open. */
function endOf(text: string): string {
  const cut = text.length - LEAD_CHARS;
  return cut <= 0 ? text : text.slice(Math.max(text.lastIndexOf("\n", cut) + 1, cut - 4 * MARK_CHARS));
}
