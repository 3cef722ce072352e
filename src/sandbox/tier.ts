import type { ChildProcess } from "node:child_process";
import type { Readable, Writable } from "node:stream";
import { messageOf } from "../core/failure.ts";
import type { Door, Environment, Mount, Network } from "../core/selection.ts";

export interface SpawnRequest {
  /** Unique to this launch. `reap` finds the processes by it. */
  id: string;
  command: [string, ...string[]];
  cwd: string;
  env: Environment;
  mounts: Mount[];
  /** Unless it is `open`, the sandbox reaches nothing but its doors. */
  network: Network;
  doors: Door[];
  /** The PATH on which the tier finds its own tools. */
  hostPath: string;
  /** What detaches itself is a service of the user's, and stays. Only a tier with no isolation can grant that. */
  sparesDaemons?: boolean;
}

export interface Exit {
  /** `null` unless it exited by itself. */
  exitCode: number | null;
  /** In words, such as "exited with status 3". */
  ending: string;
}

/** A started command and everything that it starts. */
export interface Tree {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  /** Never rejects. */
  exited: Promise<Exit>;
  /** Closes the input, then after `exitGraceMs` sends SIGTERM, then SIGKILL. Resolves when nothing is left. */
  stop(exitGraceMs: number): Promise<void>;
}

export interface Tier {
  /** Whether the tier enforces mounts. One that does not shows the whole machine. */
  isolated: boolean;
  /** Whether the agent's loopback is this machine's. If so, it needs no doors. */
  sharesLoopback(network: Network): boolean;
  /** Throws a `Refusal` that names the cause and the remedy if the tier cannot run here. */
  check(hostPath: string): Promise<void>;
  spawn(request: SpawnRequest): Tree;
  /** Ends what is left of a launch whose Gangway died. */
  reap(id: string): Promise<void>;
}

export function exitOf(child: ChildProcess): Promise<Exit> {
  return new Promise((resolve) => {
    child.once("exit", (exitCode, signal) =>
      resolve({ exitCode, ending: signal ? `was killed by ${signal}` : `exited with status ${exitCode}` }),
    );
    child.on("error", (error) => resolve({ exitCode: null, ending: `could not be started (${messageOf(error)})` }));
  });
}
