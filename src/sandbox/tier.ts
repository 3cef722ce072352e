import type { ChildProcess } from "node:child_process";
import type { Duplex, Readable, Writable } from "node:stream";
import { messageOf } from "../core/failure.ts";
import type { Door, Environment, Mount, Network, TierSettings } from "../core/selection.ts";
import type { SandboxSurvey } from "./survey.ts";

/** Where `gangway image build` puts the agents' install folders. */
export const IMAGE_AGENTS = "/opt/gangway/agents";

/** The user's settings, and the environment in which a tier runs its own tools. No agent can write on its PATH. */
export interface Host extends TierSettings {
  env: Environment;
}

/** Programs to find in an image: by absolute path, or by name in `folder` and then on its PATH. */
export interface ImageSearch {
  names: string[];
  folder?: string;
}

export interface ImageFacts {
  /** The image's PATH, and its Node. */
  path: string;
  node: string;
  found: Record<string, string>;
  /** The folders in `IMAGE_AGENTS`. */
  installs: string[];
}

export interface BuildRequest {
  base: string;
  tag: string;
  /** The install folders to copy, by name, and the folder that holds them. */
  installs: string[];
  folder: string;
  signal: AbortSignal;
  progress(step: string): void;
}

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
  host: Host;
  /** The session's folder, where a tier may keep files of its own. Unless it `lasts`, it goes with this launch. */
  session: { folder: string; lasts: boolean };
  /** Paths of this machine's Node that the image lacks, and the image's own, which is to answer at them. */
  nodeAliases?: { paths: string[]; node: string };
  /** Gives up a start that takes long. */
  signal?: AbortSignal;
  notice(text: string): void;
  /** A tier that copies calls it between fetching what an earlier run has left and making the new copies. */
  beforeCopy?(): Promise<void>;
  /** Its tree is to have `dial`. */
  takesCalls?: boolean;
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
  /** Its network was to be closed, and nothing has shown that it is. */
  mayReachOut?: boolean;
  /** Never rejects. */
  exited: Promise<Exit>;
  /** Closes the input, then after `exitGraceMs` sends SIGTERM, then SIGKILL. Resolves when nothing is left. */
  stop(exitGraceMs: number): Promise<void>;
  /** Ends a sandbox with no grace at all, and has `exited` give this as its `ending`. `stop` must still follow. */
  kill?(ending: string): void;
  survey?(): Promise<SandboxSurvey>;
  /** Connects to a port of its own loopback. */
  dial?(port: number): Duplex;
}

export interface LimitsReport {
  /** Whether the kernel holds a sandbox to all of them. */
  hold: boolean;
  detail: string;
}

export interface TierRunner {
  /**
   * Throws a `Refusal` that names the cause and the remedy if the tier cannot run here. A script of Gangway's keeps no files in
   * the tier, so it may need less.
   */
  check(host: Host, isScript?: boolean): Promise<void>;
  /** All that `check` is known to depend on, where that can be read more quickly than checked. */
  conditions?(host: Host): string;
  spawn(request: SpawnRequest): Tree | Promise<Tree>;
  /** Ends what is left of a launch whose Gangway died. */
  reap(id: string, host: Host): Promise<void>;
}

export interface Images {
  /** Text that changes when the image does. Refuses if there is no such image. */
  identify(host: Host): Promise<string>;
  search(host: Host, search: ImageSearch, signal?: AbortSignal): Promise<ImageFacts>;
  build(host: Host, request: BuildRequest): Promise<void>;
}

export interface Tier extends TierRunner {
  /** Whether the tier enforces mounts. One that does not shows the whole machine. */
  isolated: boolean;
  /** Whether the agent's loopback is this machine's. If so, it needs no doors. */
  sharesLoopback(network: Network): boolean;
  /** Present where the system and the agent come from an image, and not from this machine. */
  images?: Images;
  /** The agent works on copies of its mounts, and its changes come back only when it stops. */
  copiesFiles?: boolean;
  /** Present where it depends on the machine whether the limits on memory and processes hold. */
  limits?(host: Host): Promise<LimitsReport>;
  /** Deletes what the tier keeps elsewhere for the session with this folder. */
  forget?(folder: string, host: Host): Promise<void>;
}

export function exitOf(child: ChildProcess): Promise<Exit> {
  return new Promise((resolve) => {
    child.once("exit", (exitCode, signal) =>
      resolve({ exitCode, ending: signal ? `was killed by ${signal}` : `exited with status ${exitCode}` }),
    );
    child.on("error", (error) => resolve({ exitCode: null, ending: `could not be started (${messageOf(error)})` }));
  });
}
