import { readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { numberAt, parseJson, textAt } from "../core/json.ts";
import { processInfo } from "../sandbox/processes.ts";

/** Process ids mean something only on one host, in one pid namespace. */
function machine(): string {
  return process.platform === "linux" ? `${hostname()} ${readlinkSync("/proc/self/ns/pid")}` : hostname();
}

let self: string | undefined;

/** Names this process in claims and launches. */
export function thisProcess(): string {
  self ??= JSON.stringify({ machine: machine(), pid: process.pid, started: processInfo(process.pid)?.started });
  return self;
}

/** True only where that is certain. Of a holder elsewhere, only its lease can tell. */
export function isKnownDead(holder: string): boolean {
  if (holder === thisProcess()) return false;
  const named = parseJson(holder);
  if (textAt(named, "machine") !== machine()) return false;
  return processInfo(numberAt(named, "pid") ?? -1)?.started !== textAt(named, "started");
}
