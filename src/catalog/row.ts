import type { JsonObject } from "../core/json.ts";
import type { Choices, Credential, Environment, ModelApi, Selection, TierId } from "../core/selection.ts";

/** An executable that an agent needs, and the version that Gangway is tested with. */
export interface Program {
  name: string;
  pin?: string;
  /** Arguments that print the version. Without them there is no version probe. */
  versionArgs?: string[];
  npmPackage?: string;
  /** The ACP wrapper brings its own copy, and uses that when this one is absent. */
  bundled?: boolean;
}

export interface ProbeOutput {
  exitCode: number | null;
  stdout: string;
  stderr: string;
}

export interface Login {
  /** The command that signs a person in. */
  command: string;
  /** The login file, relative to the home. */
  file?: string;
  /** Variables that stand in for the file when the user passes one on purpose. */
  variables?: string[];
  /** `signedIn` gives `undefined` for output that it does not recognise, which refuses the run. */
  probe?: { program: string; args: string[]; signedIn(output: ProbeOutput): boolean | undefined };
}

/** Where a managed agent sends its model calls. The token is the proxy's, never the provider's key. */
export interface Route {
  baseUrl: string;
  token: string;
}

export interface LaunchContext extends Choices {
  instructions?: string;
  /** Present in a managed run. */
  route?: Route;
  /** The session's own folder, where the recipe's files are written. */
  home: string;
  /** The agent runs with the user's real `HOME`, so it will not look in `home` by itself. */
  realHome: boolean;
  /** Gangway is root and the agent is in a sandbox. */
  sandboxedRoot: boolean;
  /** Paths of the row's programs, by name. */
  programs: Record<string, string>;
  /** The variables that the user configured or passed. */
  env: Environment;
  /** Reads a file from the user's real home; empty if there is none. */
  readUserFile(path: string): string;
}

export interface Recipe {
  args?: string[];
  /** These win over the user's variables, because the run's promises rest on them. */
  env?: Record<string, string | undefined>;
  /** Contents by path, relative to the session's home. */
  files?: Record<string, string>;
  /** Sent as `_meta` whenever a session is made or restored. */
  sessionMeta?: JsonObject;
}

/** What the model proxy sees of one call. */
export interface ModelCall {
  hasTools: boolean;
  streams: boolean;
  /** It names another model than the chosen one. */
  swapped: boolean;
}

/** A file of the agent's saved state, and what a row can ask to have done with it before a launch. */
export interface StateFile {
  path: string;
  bytes: number;
}
export type StateChange = { remove: string } | { move: string; to: string };

export interface AgentRow {
  id: string;
  title: string;
  /** The first one speaks ACP. */
  programs: [Program, ...Program[]];
  args: string[];
  /** How to get an agent that `gangway agents install` cannot fetch. */
  installHint?: string;
  tiers: readonly TierId[];
  credentials: readonly Credential[];
  api?: ModelApi;
  login?: Login;
  /** Sent in `authenticate` when the agent asks for it. */
  authMethod?: Partial<Record<Credential, string>>;
  /** The workspace file that the agent reads as its instructions. */
  memoryFile?: string;
  /** The user's own instructions and skills, relative to the home. They are shown read-only. */
  userFiles?: string[];
  /** Variables with which the user moves a folder out of the home, and that folder. */
  relocations?: Record<string, string>;
  /** The paths in the home that are enough to restore a conversation. */
  state?: string[];
  /** Variables that the user may override. */
  env?: Record<string, string>;
  launch?(context: LaunchContext): Recipe;
  /** What `launch` delivers by itself. Other choices go over ACP, and instructions lead the first prompt. */
  delivers?: readonly ("model" | "effort" | "instructions")[];
  /** The efforts that `launch` can deliver. */
  efforts?: readonly string[];
  /** The agent's id for a model, where that differs from the user's. */
  modelId?(model: string, credential: Credential): string;
  /** The mode in which the agent asks before it acts. It is set unless the user names another. */
  askingMode?: string;
  quirks?: Quirks;
  /** From the user's config: variables to copy, read-only paths, and defaults for a new session. */
  passEnv?: string[];
  mounts?: string[];
  defaults?: Partial<Selection>;
}

export interface Quirks {
  /** Gangway must write into the agent's home, so it never gets the real one. */
  needsSessionHome?: boolean;
  /** Its default model cannot be reached through a provider, so a managed run must name one. */
  managedNeedsModel?: boolean;
  /** The only restoring call that can be trusted, by credential mode. */
  restore?: Partial<Record<Credential, "load" | "never">>;
  /** Rules at this path in a workspace let it act without asking, and no setting outranks them. */
  workspaceRules?: string;
  /** It answers the load of an unknown session with an empty result. */
  emptyLoadIsMissing?: boolean;
  /** It takes `session/set_model` for any id, whether or not it lists models. */
  setsAnyModel?: boolean;
  /** How long it needs to save its state once its input is closed. */
  exitGraceMs?: number;
  /** Calls that a turn can do without, such as making a title. Their errors go to the agent. */
  isSideCall?(call: ModelCall): boolean;
  /** An update which says that the turn failed, although it will end as a success. */
  signalsFailure?(update: JsonObject): boolean;
  /** A last message of this shape is an error report. */
  errorText?: RegExp;
  /** Mends saved state so that `sessionId` can be loaded. */
  mendState?(files: StateFile[], sessionId: string): StateChange[];
}
