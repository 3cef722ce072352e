import { setFlagsFromString } from "node:v8";

const ALWAYS_NEEDED = ["child_process", "crypto", "fs/promises", "perf_hooks"];

/** Call it before the bundle is loaded: compiled code is good only for the flags that it was made with. */
function setFlags(...flags: string[]): void {
  // That holds for Node's own modules too, which come compiled.
  for (const name of ALWAYS_NEEDED) process.getBuiltinModule(name);
  for (const flag of flags) setFlagsFromString(flag);
}

/** Left alone, V8 lets garbage take 50 MiB more in a long session. That is too much where each agent has a process. */
export function keepHeapSmall(): void {
  setFlags("--semi-space-growth-factor=1", "--heap-growing-percent=20");
}

/** Left alone, V8 marks a busy server's whole heap every few seconds, and each time all its streams fall behind. */
export function collectRarely(): void {
  setFlags("--heap-growing-percent=120");
}
