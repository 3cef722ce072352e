import { setFlagsFromString } from "node:v8";

const ALWAYS_NEEDED = ["child_process", "crypto", "fs/promises", "perf_hooks"];

/**
 * Left alone, V8 lets garbage take 50 MiB more in a long session. That suits a server, but not a process of which each
 * agent has one. Call it before the bundle is loaded: compiled code is good only for the flags that it was made with.
 */
export function keepHeapSmall(): void {
  // That holds for Node's own modules too, which come compiled.
  for (const name of ALWAYS_NEEDED) process.getBuiltinModule(name);
  setFlagsFromString("--semi-space-growth-factor=1");
  setFlagsFromString("--heap-growing-percent=20");
}
