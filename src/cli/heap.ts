import { setFlagsFromString } from "node:v8";

/** V8's flags, each with the value that is wanted and its default. */
export type HeapFlags = Record<string, [wanted: number, usual: number]>;

/** Left alone, V8 lets garbage take 50 MiB more in a long session. That is too much where each agent has a process. */
export const SMALL_HEAP: HeapFlags = { "semi-space-growth-factor": [1, 2], "heap-growing-percent": [20, 0] };

/** Left alone, V8 marks a busy server's whole heap every few seconds, and each time all its streams fall behind. */
export const RARE_COLLECTION: HeapFlags = { "heap-growing-percent": [120, 0] };

/**
 * Call it before the bundle is loaded: compiled code is good only for the flags that it was made with. That holds for
 * Node's own modules too, which come compiled, so it gives what loads those under the usual flags.
 */
export function tuneHeap(flags: HeapFlags): <T>(load: () => T) => T {
  const set = (which: 0 | 1): void => {
    for (const [name, values] of Object.entries(flags)) setFlagsFromString(`--${name}=${values[which]}`);
  };
  set(0);
  return (load) => {
    set(1);
    try {
      return load();
    } finally {
      set(0);
    }
  };
}
