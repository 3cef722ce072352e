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

/** Whether a process works in this folder, or runs a program from it. */
function belongsTo(folder: string, pid: number): boolean {
  try {
    return `${readlinkSync(`/proc/${pid}/cwd`)}/ ${readFileSync(`/proc/${pid}/cmdline`)}`.includes(`${folder}/`);
  } catch {
    return false;
  }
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
  const find = () =>
    readdirSync("/proc")
      .map(Number)
      .filter((pid) => pid && belongsTo(folder, pid));
  for (const deadline = Date.now() + CLEAN_UP_MS; find().length > 0 && Date.now() < deadline; ) await sleep(100);
  return find()
    .filter((pid) => signalWithin(folder, pid, "SIGKILL"))
    .map((pid) => `process left: ${pid}`);
}
