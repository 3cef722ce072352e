// Node's own modules lose their precompiled code once a flag has changed, so those that every command needs come first.
import "node:child_process";
import "node:crypto";
import "node:fs/promises";
import "node:perf_hooks";
import { setFlagsFromString } from "node:v8";

/**
 * Left alone, V8 lets garbage take 50 MiB more in a long session. That suits a server, but not a process of which each
 * agent has one. Call it before the bundle is loaded: compiled code is good only for the flags that it was made with.
 */
export function keepHeapSmall(): void {
  setFlagsFromString("--semi-space-growth-factor=1");
  setFlagsFromString("--heap-growing-percent=20");
}
