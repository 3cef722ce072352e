import { type ChildProcess, spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import { readdirSync, readFileSync, readlinkSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import type { LedgerEvent } from "../src/core/events.ts";

const WEDGED_MS = 90_000;
const CLEAN_UP_MS = 20_000;

/** One Gangway process. What it prints is what Gangway has acknowledged. Emits each as `event`. */
export class Actor extends EventEmitter {
  readonly events: LedgerEvent[] = [];
  readonly child: ChildProcess;
  readonly done: Promise<void>;
  stderr = "";
  wedged = false;
  /** Set when it wakes to find another holder: the session's last event at that moment. */
  replacedAtSeq: number | undefined;

  constructor(
    readonly label: string,
    args: string[],
    options: { cwd: string; env: Record<string, string> },
  ) {
    super();
    const child = spawn(process.execPath, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
    this.child = child;
    child.stderr.on("data", (text) => {
      this.stderr += text;
    });
    createInterface({ input: child.stdout }).on("line", (line) => {
      if (!line.startsWith("{")) return;
      const event = JSON.parse(line);
      this.events.push(event);
      this.emit("event", event);
    });
    const limit = setTimeout(() => {
      this.wedged = child.kill("SIGKILL");
    }, WEDGED_MS);
    this.done = once(child, "close").then(() => clearTimeout(limit));
  }
}

function whereAndWhat(pid: number): string {
  try {
    return `${readlinkSync(`/proc/${pid}/cwd`)}/ ${readFileSync(`/proc/${pid}/cmdline`)}`;
  } catch {
    return "";
  }
}

/** Whether a process works in this folder, or runs a program from it. */
export function belongsTo(folder: string, pid: number): boolean {
  return whereAndWhat(pid).includes(`${folder}/`);
}

function processIds(): number[] {
  return readdirSync("/proc").map(Number).filter(Boolean);
}

/** The agent in a pid namespace, by its id outside. */
export function agentIn(sandbox: string | undefined): number | undefined {
  return processIds().find((pid) => {
    try {
      const [, script] = readFileSync(`/proc/${pid}/cmdline`, "utf8").split("\0");
      return script?.endsWith("agent.mjs") && readlinkSync(`/proc/${pid}/ns/pid`) === sandbox;
    } catch {
      return false;
    }
  });
}

/** Returns false if the process has gone. */
export function signalWithin(folder: string, pid: number | undefined, signal: NodeJS.Signals): boolean {
  try {
    return pid !== undefined && belongsTo(folder, pid) && process.kill(pid, signal);
  } catch {
    return false;
  }
}

/** Waits for the watchdogs, then kills and names what is still there. */
export async function leftovers(folder: string): Promise<string[]> {
  const find = () => processIds().filter((pid) => belongsTo(folder, pid));
  for (const deadline = Date.now() + CLEAN_UP_MS; find().length > 0 && Date.now() < deadline; ) await sleep(100);
  return find().flatMap((pid) => {
    const command = whereAndWhat(pid).replaceAll("\0", " ");
    return signalWithin(folder, pid, "SIGKILL") ? `process left: ${command}` : [];
  });
}
