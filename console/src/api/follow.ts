import { createParser } from "eventsource-parser";
import { ApiError, type Options, request } from "./client.ts";

/** The server sends a heartbeat every 15 seconds. */
const SILENCE_MS = 40_000;
const RETRY_MS = { first: 250, longest: 4000 };

export interface Follower<T> {
  /** Asked again at each connection, so that it can say where to go on. */
  query?(): Options["query"];
  take(events: T[]): void;
  onConnection?(isUp: boolean): void;
  signal: AbortSignal;
}

/**
 * Reads a stream until the signal fires, and rejects if the server refuses it for good.
 * A hidden tab lets go of its streams, because a browser opens only six connections to one server.
 */
export async function follow<T>(path: string, follower: Follower<T>): Promise<void> {
  const { signal } = follower;
  for (let delay = RETRY_MS.first; !signal.aborted; ) {
    const attempt = new AbortController();
    const over = AbortSignal.any([signal, attempt.signal]);
    const end = (): void => attempt.abort();
    document.addEventListener("visibilitychange", end, { signal: over });
    for (const type of ["online", "offline"]) addEventListener(type, end, { signal: over });
    try {
      if (document.hidden) await pause(SILENCE_MS, over);
      else
        await read(path, follower, over, () => {
          delay = RETRY_MS.first;
        });
    } catch (error) {
      if (over.aborted) continue;
      if (error instanceof ApiError && error.isFinal) throw error;
      follower.onConnection?.(false);
      await pause(delay, over);
      delay = Math.min(2 * delay, RETRY_MS.longest);
    } finally {
      end();
    }
  }
}

async function read<T>(path: string, follower: Follower<T>, signal: AbortSignal, onData: () => void): Promise<never> {
  const silence = new AbortController();
  let timer = setTimeout(() => silence.abort(), SILENCE_MS);
  try {
    const response = await request(path, {
      query: follower.query?.(),
      signal: AbortSignal.any([signal, silence.signal]),
    });
    follower.onConnection?.(true);
    const events: T[] = [];
    // An error event is the last, and the next connection gets its cause as a status.
    const parser = createParser({ onEvent: ({ event, data }) => event === "error" || events.push(JSON.parse(data)) });
    const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
    for (let piece = await reader?.read(); piece && !piece.done; piece = await reader?.read()) {
      clearTimeout(timer);
      timer = setTimeout(() => silence.abort(), SILENCE_MS);
      parser.feed(piece.value);
      if (events.length === 0) continue;
      follower.take(events.splice(0));
      onData();
    }
    throw new Error("The stream has ended.");
  } finally {
    clearTimeout(timer);
  }
}

function pause(ms: number, signal: AbortSignal): Promise<unknown> {
  return new Promise((resolve) => {
    setTimeout(resolve, ms);
    signal.addEventListener("abort", resolve);
  });
}
