import type { LRUCache } from "lru-cache";
import { LIMITS } from "../../core/limits.ts";
import { recentMap } from "../../core/recent.ts";
import { formsOf, type Readers, saidIn, type Utterance } from "./searched-text.ts";
import { folded } from "./terms.ts";

/** A longer one has nearly every term, and a shorter one repeats them. */
const PASSAGE_CHARS = 16_384;
/** A whole phrase, of which each character may become three in upper case. */
const OVERLAP_CHARS = 3 * LIMITS.searchedPhraseChars;

/** Folded text. A phrase that ends in the events after `afterSeq`, up to `lastSeq`, is in a passage of those. */
export interface Passage {
  afterSeq: number;
  lastSeq: number;
  text: string;
}

/** A session, and how far it is indexed. Before its name is, that is -1. */
export interface Unindexed {
  name: string;
  key: string;
  indexed_seq: number;
  last_seq: number;
}

/** What a session has that is not indexed yet, in steps. Each says how far it takes the index. */
export async function* passagesOf(
  readers: Readers,
  { name, indexed_seq: indexed, last_seq: endSeq }: Unindexed,
): AsyncGenerator<{ passages: Passage[]; upTo: number }> {
  const calls = recentMap<string>(LIMITS.openToolCalls);
  let afterSeq = Math.max(0, indexed);
  let text = indexed < 0 ? `${folded(name)}\n` : "";
  const take = (lastSeq: number): Passage[] => {
    const passages = partsOf(text).map((part) => ({ afterSeq, lastSeq, text: part }));
    [afterSeq, text] = [lastSeq, ""];
    return passages;
  };
  if (endSeq === 0) yield { passages: take(0), upTo: 0 };
  for await (const { said, lastSeq } of saidIn(readers, name, afterSeq, endSeq)) {
    for (const one of said) {
      // No folded phrase has a line break, so none is found across two of these.
      for (const form of formsOf(one)) text += `${newPartOf(one, folded(form), calls)}\n`;
      const upTo = (one.events.at(-1) ?? one.events[0]).seq;
      if (text.length >= PASSAGE_CHARS) yield { passages: take(upTo), upTo };
    }
    if (lastSeq > afterSeq) yield { passages: take(lastSeq), upTo: lastSeq };
  }
}

/** Each update of a call has all of it so far. A search gives the first match, so only what is added counts. */
function newPartOf({ events: [event] }: Utterance, text: string, calls: LRUCache<string, string>): string {
  if (!("call" in event)) return text;
  const earlier = calls.get(event.call.toolCallId) ?? "";
  calls.set(event.call.toolCallId, text);
  let same = 0;
  while (same < earlier.length && earlier.charCodeAt(same) === text.charCodeAt(same)) same++;
  return same === text.length ? "" : text.slice(Math.max(0, same - OVERLAP_CHARS));
}

function partsOf(text: string): string[] {
  const parts: string[] = [];
  let at = 0;
  for (; text.length - at > 2 * PASSAGE_CHARS; at += PASSAGE_CHARS)
    parts.push(text.slice(at, at + PASSAGE_CHARS + OVERLAP_CHARS));
  return [...parts, text.slice(at)].filter((part) => part.trim()).map((part) => part.toWellFormed());
}
