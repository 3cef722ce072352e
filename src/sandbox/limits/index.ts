// Holds a `namespace` sandbox to its memory and its number of processes, by the best means that this user has.
import { type ChildProcess, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { release, totalmem } from "node:os";
import { LIMITS } from "../../core/limits.ts";
import { quoteWord } from "../../core/tool-call.ts";
import { type Exit, exitOf, type Host, type LimitsReport, type SpawnRequest } from "../tier.ts";
import { type Cgroup, cgroupOf, hasRefusedFork, killsIn, type Quota, readKernel } from "./cgroup.ts";
import { inCgroupV2, makeCgroupV1 } from "./own-cgroup.ts";
import { inScope } from "./systemd-scope.ts";
import { killOver, roughUsage } from "./usage.ts";

/** Of the machine's memory. The rest keeps the machine usable. */
const SHARE = 0.75;
const PRLIMIT = "/usr/bin/prlimit";

type Command = [string, ...string[]];
type Request = Pick<SpawnRequest, "id" | "host" | "notice">;

function quotaOf({ namespace }: Host): Quota {
  const bytes = Math.min(totalmem(), process.constrainedMemory() || Infinity);
  return { memoryMb: namespace.memoryMb ?? Math.floor((bytes * SHARE) / 2 ** 20), processes: namespace.processes };
}

/** Starts a command that does nothing until it is told to, and gives its cgroup once it is in one. */
function startInCgroup<Child extends ChildProcess>(
  id: string,
  host: Host,
  command: Command,
  start: (command: Command) => Child,
): { child: Child; cgroup: Promise<Cgroup | undefined> } {
  const quota = quotaOf(host);
  if (cgroupOf("self", "memory")) {
    const { cgroup, entrances } = makeCgroupV1(id, quota);
    // A thread that moves itself spares the kernel a wait for every processor, which takes tens of milliseconds.
    const script = `${entrances.map((file) => `echo 0 >${quoteWord(file)} && `).join("")}exec "$@"`;
    return {
      child: start(cgroup ? ["/bin/sh", "-c", script, "sh", ...command] : command),
      cgroup: Promise.resolve(cgroup),
    };
  }
  const child = start(command);
  const place = async (pid: number): Promise<Cgroup | undefined> =>
    (await inScope(id, pid, quota, host.env)) ?? inCgroupV2(id, pid, quota);
  return { child, cgroup: child.pid ? place(child.pid) : Promise.resolve(undefined) };
}

/** From Linux 5.14 this rlimit counts only the processes of one user namespace. It never holds root. */
function hasRlimit(): boolean {
  const [major = 0, minor = 0] = release().split(".").map(Number.parseFloat);
  return process.getuid?.() !== 0 && (major > 5 || (major === 5 && minor >= 14)) && existsSync(PRLIMIT);
}

/** To be run inside the sandbox. A cgroup, which also counts bubblewrap, reaches its limit first. */
export function withRlimit(command: string[], { namespace }: Host): string[] {
  if (!hasRlimit()) return command;
  const ceiling = Number(/^Max processes +\S+ +(\d+)/m.exec(readKernel("/proc/self/limits"))?.[1] ?? Infinity);
  return [PRLIMIT, `--nproc=${Math.min(namespace.processes, ceiling)}`, "--", ...command];
}

export interface Limited {
  /** The same exit, with its cause if that was a limit. */
  explain(exit: Exit): Exit;
  release(): Promise<void>;
}

/** The command must start nothing until `limited` has come. `init` gives the sandbox's first process, once there is one. */
export function startLimited<Child extends ChildProcess>(
  request: Request,
  command: Command,
  start: (command: Command) => Child,
  init: () => number | undefined,
): { child: Child; limited: Promise<Limited> } {
  const { child, cgroup } = startInCgroup(request.id, request.host, command, start);
  return { child, limited: cgroup.then((made) => watch(request, made, init)) };
}

function watch({ host, notice }: Request, cgroup: Cgroup | undefined, init: () => number | undefined): Limited {
  const { memoryMb, processes } = quotaOf(host);
  const memoryLimit = `its limit of ${memoryMb} MB (memory_mb under [namespace])`;
  const processLimit = `its limit of ${processes} processes and threads (processes under [namespace])`;
  const hitAt = { memory: -Infinity, processes: -Infinity };
  let known = 0;
  let isKilling = false;

  const killed = (kills: number): void => {
    if (kills <= known) return;
    if (known === 0) notice(`The sandbox ran out of memory at ${memoryLimit}, and a process in it was killed.`);
    known = kills;
    hitAt.memory = performance.now();
  };
  const look = (): void => {
    const first = cgroup?.memory && cgroup.pids ? undefined : init();
    const usage = first ? roughUsage(first) : { kilobytes: 0, inFiles: 0, threads: 0 };
    if (cgroup?.memory) killed(killsIn(cgroup.memory));
    else if (first && !isKilling && usage.kilobytes > memoryMb * 1024) {
      isKilling = true;
      void killOver(first, memoryMb * 1024 - usage.inFiles).then((kills) => {
        killed(known + kills);
        isKilling = false;
      });
    }
    const isFull = cgroup?.pids ? hasRefusedFork(cgroup.pids) : hasRlimit() && usage.threads >= processes;
    if (!isFull || hitAt.processes > -Infinity) return;
    hitAt.processes = performance.now();
    notice(`The sandbox reached ${processLimit}, and could start no more.`);
  };
  const timer = setInterval(look, LIMITS.usagePollMs).unref();
  return {
    explain(exit): Exit {
      look();
      // A wrapper fails in its own way when the program that it has started is killed.
      const isCause = (at: number): boolean => exit.exitCode !== 0 && performance.now() - at < LIMITS.terminateGraceMs;
      if (isCause(hitAt.memory))
        return { exitCode: null, ending: `ran out of memory at ${memoryLimit}, and was killed` };
      return isCause(hitAt.processes) ? { ...exit, ending: `${exit.ending} at ${processLimit}` } : exit;
    },
    async release(): Promise<void> {
      clearInterval(timer);
      await cgroup?.remove();
    },
  };
}

/** Puts a process under the limits as a launch would, and tells what came of it. */
export async function reportLimits(host: Host): Promise<LimitsReport> {
  const { memoryMb, processes } = quotaOf(host);
  const started = startInCgroup(crypto.randomUUID(), host, ["/bin/sh", "-c", "read _; exit 0"], ([program, ...args]) =>
    spawn(program, args, { env: {}, cwd: "/", stdio: ["pipe", "ignore", "ignore"] }),
  );
  const gone = exitOf(started.child);
  const made = await started.cgroup;
  started.child.stdin.on("error", () => {}).end();
  const cgroup = (await gone).exitCode === 0 ? made : undefined;
  await made?.remove();
  const counter = cgroup?.pids ? cgroup.kind : hasRlimit() && "an rlimit";
  const hold = Boolean(cgroup?.memory && counter);
  const parts = [
    cgroup?.memory
      ? `${memoryMb} MB of memory, held by ${cgroup.kind}`
      : `${memoryMb} MB of memory, not held by the kernel: Gangway looks every ${LIMITS.usagePollMs} ms, and kills the largest process`,
    `${processes} processes, ${counter ? `held by ${counter}` : "not held"}`,
  ];
  const remedy = ". For a cgroup, run Gangway in a systemd login, or in a service with Delegate=yes";
  return { hold, detail: parts.join("; ") + (hold ? "" : remedy) };
}
