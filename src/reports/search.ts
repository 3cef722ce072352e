import { ApiError } from "../core/api-error.ts";
import { parseJson } from "../core/json.ts";
import { formsOf, saidIn, type Utterance } from "../ledger/search/searched-text.ts";
import { type Prospect, TextIndex } from "../ledger/search/text-index.ts";
import type { Head } from "../ledger/survey.ts";
import { isStorable } from "../ledger/tables.ts";
import type { Found } from "../sessions/found.ts";
import type { SessionReader } from "../sessions/reader.ts";
import { type Filter, filterFor } from "./listing.ts";

/** One request searches for this long, or until it has this many sessions. Then it says where to go on. */
const BUDGET_MS = 300;
const MOST_HITS = 25;
const CONTEXT_CHARS = 60;

type Excerpt = [before: string, match: string, after: string];

export interface Hit {
  found: Found;
  seq: number | null;
  excerpt: Excerpt;
}

/** How far a search has come. With no `seq`, that session is done. */
interface Place extends Head {
  seq?: number;
}

/** Finds the first place in each session that has these words, as they are stored or shown, in any case. The last active come first. */
export async function search(
  sessions: SessionReader,
  { q, from, ...filter }: Filter & { q: string; from?: string },
): Promise<{ hits: Hit[]; next: string | null }> {
  const { ledger } = sessions.context;
  const pattern = new RegExp(q.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "\\s+"), "i");
  const deadline = Date.now() + BUDGET_MS;
  const hits: Hit[] = [];

  /** Gives the position to go on from, if time has run out. */
  const look = async ({ name, ranges }: Prospect, seq: number): Promise<number | undefined> => {
    let found: Found | undefined;
    let lookedTo = seq;
    for await (const [afterSeq, endSeq] of ranges) {
      found ??= await sessions.find(name);
      if (!found) return undefined;
      const named = excerptOf(pattern, found.name) ?? excerptOf(pattern, found.title ?? "");
      if (named) return void hits.push({ found, seq: null, excerpt: named });
      for await (const { said, lastSeq } of saidIn(ledger, name, Math.max(afterSeq, lookedTo), endSeq)) {
        for (const one of said) {
          const match = matchIn(pattern, one);
          if (match) return void hits.push({ found, ...match });
        }
        lookedTo = lastSeq;
        if (Date.now() > deadline && lastSeq < found.lastSeq) return lastSeq;
      }
    }
    return undefined;
  };

  const index = new TextIndex(ledger.store);
  const wanted = filterFor(sessions, filter);
  const past = from === undefined ? undefined : placeFrom(from);
  async function* prospects(): AsyncGenerator<[Prospect, seq: number]> {
    if (past?.seq !== undefined) {
      // It keeps its place, though it may have been active since.
      for await (const one of index.prospects(q, { ...wanted, name: past.name }))
        yield [{ ...one, updatedAt: past.updatedAt }, past.seq];
    }
    for await (const one of index.prospects(q, wanted, past)) yield [one, 0];
  }
  for await (const [prospect, seq] of prospects()) {
    const place: Place = { name: prospect.name, updatedAt: prospect.updatedAt, seq: await look(prospect, seq) };
    if (hits.length === MOST_HITS || Date.now() > deadline || place.seq !== undefined)
      return { hits, next: Buffer.from(JSON.stringify(place)).toString("base64url") };
  }
  return { hits, next: null };
}

function placeFrom(text: string): Place {
  const { name, updatedAt, seq }: Partial<Place> = parseJson(Buffer.from(text, "base64url").toString()) ?? {};
  if (typeof name === "string" && isStorable(name) && [updatedAt, seq ?? 0].every(Number.isSafeInteger))
    return { name, updatedAt: Number(updatedAt), seq: seq ?? undefined };
  throw ApiError.badField("from", "It must be the `next` of an earlier answer.");
}

/** With the piece in which the match ends. */
function matchIn(pattern: RegExp, said: Utterance): Omit<Hit, "found"> | undefined {
  const find = (count?: number): Excerpt | undefined =>
    formsOf(said, count).reduce<Excerpt | undefined>((first, form) => first ?? excerptOf(pattern, form), undefined);
  const excerpt = find();
  if (!excerpt) return undefined;
  const count = least(said.events.length, (some) => find(some) !== undefined);
  return { seq: (said.events[count - 1] ?? said.events[0]).seq, excerpt };
}

/** The least count, up to `most`, that is enough. */
function least(most: number, isEnough: (count: number) => boolean): number {
  let [low, high] = [1, most];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (isEnough(middle)) high = middle;
    else low = middle + 1;
  }
  return high;
}

function excerptOf(pattern: RegExp, text: string): Excerpt | undefined {
  const match = pattern.exec(text);
  if (!match) return undefined;
  const end = match.index + match[0].length;
  return [
    text.slice(Math.max(0, match.index - CONTEXT_CHARS), match.index),
    match[0],
    text.slice(end, end + CONTEXT_CHARS),
  ];
}
