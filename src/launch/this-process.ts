import { createHash } from "node:crypto";
import { existsSync, readFileSync, readlinkSync } from "node:fs";
import { hostname } from "node:os";
import { numberAt, parseJson, textAt } from "../core/json.ts";
import { processInfo } from "../sandbox/processes.ts";
import { ownPublicKey } from "./process-key.ts";

/** Process ids mean something only on one host, in one pid namespace. */
function machine(): string {
  return process.platform === "linux" ? `${hostname()} ${readlinkSync("/proc/self/ns/pid")}` : hostname();
}

/** Tells apart two machines with one host name. A container or a Mac may have none. */
export const MACHINE_ID: string = existsSync("/etc/machine-id") ? hash(readFileSync("/etc/machine-id")) : "";

/** The id itself is meant to stay on its machine. */
function hash(id: Buffer): string {
  return createHash("sha256").update("gangway").update(id).digest("hex").slice(0, 12);
}

let self: string | undefined;

/** Names this process in claims and launches. */
export function thisProcess(): string {
  self ??= JSON.stringify({
    machine: machine(),
    machineId: MACHINE_ID,
    pid: process.pid,
    started: processInfo(process.pid)?.started,
    publicKey: ownPublicKey(),
  });
  return self;
}

/** For what only that process may read. */
export function publicKeyOf(holder: string): string | undefined {
  return textAt(parseJson(holder), "publicKey");
}

/** True only where that is certain. Of a holder elsewhere, only its lease can tell. */
export function isKnownDead(holder: string): boolean {
  if (holder === self) return false;
  return livesHere(holder) === false;
}

export function isKnownAlive(holder: string): boolean {
  return livesHere(holder) === true;
}

/** Nothing, for a process of another machine. */
function livesHere(holder: string): boolean | undefined {
  const named = parseJson(holder);
  if (textAt(named, "machine") !== machine() || (textAt(named, "machineId") ?? MACHINE_ID) !== MACHINE_ID)
    return undefined;
  return processInfo(numberAt(named, "pid") ?? -1)?.started === textAt(named, "started");
}
