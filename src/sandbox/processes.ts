import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { LIMITS } from "../core/limits.ts";

const POLL_MS = 5;
const PS_OUTPUT_BYTES = 64 * 1024 * 1024;

export interface ProcessInfo {
  pid: number;
  parent: number;
  group: number;
  /** Tells this process from a later one with the same id. */
  started: string;
}

function readProc(pid: number, file: string): string {
  try {
    // Only for UTF-8 does Node read in one native call. What is looked for is ASCII.
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

function fromProc(pid: number): ProcessInfo | undefined {
  const stat = readProc(pid, "stat");
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ", 20);
  if (!stat || fields[0] === "Z") return undefined;
  return { pid, parent: Number(fields[1]), group: Number(fields[2]), started: fields[19] ?? "" };
}

/** macOS has no /proc. Its `ps -E` prints each environment after the command. */
function fromPs(): (ProcessInfo & { command: string })[] {
  const table = execFileSync("/bin/ps", ["-axwwE", "-o", "pid=,ppid=,pgid=,state=,lstart=,command="], {
    encoding: "latin1",
    env: { LC_ALL: "C", TZ: "UTC" },
    maxBuffer: PS_OUTPUT_BYTES,
    timeout: LIMITS.probeMs,
  });
  return [...table.matchAll(/^ *(\d+) +(\d+) +(\d+) +[^Z ]\S* +(.{24})(.*)$/gm)].map(
    ([, pid, parent, group, started = "", command = ""]) => ({
      pid: Number(pid),
      parent: Number(parent),
      group: Number(group),
      started,
      command,
    }),
  );
}

/** The living process with this id. */
export function processInfo(pid: number): ProcessInfo | undefined {
  return process.platform === "linux" ? fromProc(pid) : fromPs().find((entry) => entry.pid === pid);
}

/** When a process began, in the kernel's ticks. Zero where that is not known. */
export function startTicks(pid: number | undefined): number {
  return (process.platform === "linux" && pid && Number(fromProc(pid)?.started)) || 0;
}

/**
 * Every living process, with a test of whether its environment holds some text. Those that began before `sinceTicks`
 * may be left out, which on a busy machine saves reading hundreds of environments.
 */
export function listProcesses(sinceTicks: number): (ProcessInfo & { carries(text: string): boolean })[] {
  if (process.platform !== "linux") {
    return fromPs().map((entry) => ({ ...entry, carries: (text) => entry.command.includes(text) }));
  }
  return readdirSync("/proc").flatMap((name) => {
    const entry = /^\d+$/.test(name) ? fromProc(Number(name)) : undefined;
    if (!entry || Number(entry.started) < sinceTicks) return [];
    return [{ ...entry, carries: (text: string) => readProc(entry.pid, "environ").includes(text) }];
  });
}

export function signal(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(pid, name);
  } catch {
    // It has already gone.
  }
}

/** Polls, because the kernel reports the end of children only. */
export async function pollUntil(done: () => boolean, limitMs: number): Promise<void> {
  const deadline = performance.now() + limitMs;
  while (!done() && performance.now() < deadline) await sleep(POLL_MS);
}
