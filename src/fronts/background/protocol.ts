// What a command and a background holder say to each other, as JSON-RPC on the holder's socket.

import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import type { Folders } from "../../config/folders.ts";
import type { ConfigFile } from "../../config/schema.ts";
import type { Decision } from "../../core/commands.ts";
import type { Content } from "../../core/content.ts";
import type { PermissionAsked } from "../../core/events.ts";
import type { PortPair } from "../../core/ports.ts";
import type { SessionRequest } from "../../core/request.ts";
import type { Rule } from "../../core/rules.ts";
import type { Environment, Menus, Selection } from "../../core/selection.ts";
import type { LaunchRequest } from "../../launch/admission/request.ts";
import type { SessionRecord } from "../../ledger/ledger.ts";
import { holdersFolder, socketName } from "../../placement/background.ts";
import type { OpenOptions } from "../../sessions/opening.ts";
import type { Fingerprint } from "../../sessions/warmth.ts";

/** The code of an error that is a `Refusal`. */
export const REFUSED = -32602;

/** What one command wants of the agent, as it has admitted that itself. */
export interface Visit {
  wanted: LaunchRequest;
  options: OpenOptions;
  /** The config's. */
  rules: Rule[];
  notices: string[];
  env: Environment;
  /** What its `key_command`s gave, since one may need a terminal. */
  keys: [string, string][];
  keepsWarm: boolean;
  ports: PortPair[];
}

/** A command that has read neither the config nor the ledger, and wants to give a prompt. */
export interface FollowUp extends Pick<Visit, "options" | "env" | "keepsWarm"> {
  build: string;
  folders: Folders;
  cwd: string;
  request: Omit<SessionRequest, "agent">;
  /** As typed. They may begin with the agent. */
  words: string[];
  /** It means the last session of `cwd`, which may be another. */
  continues: boolean;
}

export type SessionMark = Pick<SessionRecord, "name" | "key" | "workspace" | "lastSeq">;

/** What the command of a `FollowUp` would have learnt by itself. */
export interface Welcome {
  session: SessionMark;
  agent: string;
  /** The prompt's. */
  words: string[];
  recap: string[];
  /** As from `open`. */
  lines: string[];
  patienceMs: number;
  /** The config that admitted it. The file may be half edited by the time that the command needs one. */
  settings: ConfigFile;
}

export interface HolderCalls {
  /**
   * Waits for the open run to end, and names what keeps this holder from serving a command. It then ends.
   * Every version keeps this call as it is.
   */
  fit(theirs: Fingerprint): string[];
  /** `changed` is as from `fit`. The `lines` say where its ports are. */
  open(visit: Visit): { changed: string[]; lines: string[] };
  /** Whether its session is the last of a folder. */
  isLastIn(place: { cwd: string }): boolean;
  /** In place of `fit` and `open`. Every version refuses it for another `build`. */
  followUp(wish: FollowUp): Welcome;
  /** Begins a conversation, with the config's rules. */
  start(config: { rules: Rule[] }): void;
  /** Shows that it is not frozen. */
  ping(): void;
  /** Starts the notifications `event`. */
  follow(from: { afterSeq: number }): void;
  /** Begins a run of its own. */
  prompt(message: { content: Content }): { run: string; afterSeq: number };
  /** Waits until its own run is over here. Gives the cause if its end could not be stored, so that no event will come. */
  over(): { cause?: string };
  /** Steers the open run, or begins one. */
  send(message: { content: Content }): void;
  cancel(): void;
  answer(reply: { asked: PermissionAsked; decision: Decision }): void;
  choose(choice: Partial<Pick<Selection, "agent" | "model" | "effort" | "mode">>): void;
  state(): { selection: Selection; menus: Menus; isRunOpen: boolean };
  /** What its sandbox has beyond the session's own choices. */
  reach(): Pick<LaunchRequest, "network" | "allowHosts" | "mounts" | "env">;
  publish(ports: PortPair[]): string[];
  /** The run and the agent are to outlast this command. */
  detach(how: { keepsWarm: boolean }): void;
  /** Returns whether the holder ends with this command. With `keepsTicket`, its run waits on. */
  leave(how: { keepsTicket: boolean }): boolean;
}

/** A socket's path may have only about 100 bytes, which a data folder's can exceed. */
export async function atSocket<T>(folders: Folders, pid: number, use: (path: string) => Promise<T>): Promise<T> {
  const folder = holdersFolder(folders);
  const descriptor = openSync(folder, "r");
  const path = join(process.platform === "linux" ? `/proc/self/fd/${descriptor}` : folder, socketName(pid));
  return use(path).finally(() => closeSync(descriptor));
}
