import { addAbortListener } from "node:events";

const TICK_MS = 250;

/**
 * A time limit that counts only while this process is awake and the timer is not paused.
 * It adds up short ticks, so a suspended laptop or a stopped process costs one tick at most.
 */
export class AwakeTimer {
  #usedMs = 0;
  #countedTo = performance.now();
  #paused = false;
  readonly #interval: NodeJS.Timeout;

  constructor(limitMs: number, expire: () => void) {
    this.#interval = setInterval(
      () => {
        this.#count();
        if (this.#usedMs < limitMs) return;
        this.stop();
        expire();
      },
      Math.min(TICK_MS, limitMs / 4),
    );
  }

  #count(): void {
    const now = performance.now();
    if (!this.#paused) this.#usedMs += Math.min(now - this.#countedTo, 2 * TICK_MS);
    this.#countedTo = now;
  }

  restart(): void {
    this.#count();
    this.#usedMs = 0;
  }

  pause(paused: boolean): void {
    this.#count();
    this.#paused = paused;
  }

  stop(): void {
    clearInterval(this.#interval);
  }
}

export const LATE = Symbol("late");

/** The promise's value, or `LATE` once `limitMs` of waking time has passed. */
export async function within<T>(promise: Promise<T>, limitMs: number): Promise<T | typeof LATE> {
  const late = deferred<typeof LATE>();
  const timer = new AwakeTimer(limitMs, () => late.resolve(LATE));
  try {
    return await Promise.race([promise, late.promise]);
  } finally {
    timer.stop();
  }
}

/** The promise's value, unless the signal fires first. */
export async function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal): Promise<T> {
  const aborted = deferred<never>();
  const listener = addAbortListener(signal, () => aborted.reject(signal.reason));
  try {
    return await Promise.race([promise, aborted.promise]);
  } finally {
    listener[Symbol.dispose]();
  }
}

export interface Deferred<T> {
  promise: Promise<T>;
  resolve(value: T): void;
  reject(reason: unknown): void;
}

/** `Promise.withResolvers`, which Node 20 lacks. */
export function deferred<T = void>(): Deferred<T> {
  const result = {} as Deferred<T>;
  result.promise = new Promise<T>((resolve, reject) => Object.assign(result, { resolve, reject }));
  return result;
}
