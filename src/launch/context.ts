import type { Folders } from "../config/folders.ts";
import type { Config } from "../config/load.ts";
import type { Site } from "../core/rule-patterns.ts";
import type { Environment } from "../core/selection.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Host } from "../sandbox/tier.ts";
import { FileMap } from "../workspace/file-map.ts";
import { trustedPath } from "../workspace/view.ts";
import type { Fence } from "./fence.ts";

/** What is known without opening the ledger. */
export interface Setting {
  env: Environment;
  folders: Folders;
  config: Config;
}

/** What every part that touches sessions works with. */
export interface Context extends Setting {
  ledger: Ledger;
  /** Where it is present, what each `key_command` gives is kept here, and taken from here. */
  commandKeys?: Map<string, string>;
  /** Set in a server and a worker, which outlast the shell that has started them. */
  isServing?: boolean;
  /** Set in a fleet's worker. */
  fence?: Fence;
}

/** What a tier is told of this machine. */
export function hostFor(
  { env, folders, config }: Setting,
  path: string = trustedPath(env, process.cwd(), folders.userHome),
): Host {
  const { namespace, container, k8s } = config;
  return { namespace, container, k8s, env: { ...env, PATH: path } };
}

/** Where rules find the paths that a call names. */
export function siteOf({ folders }: Setting, workspace: string, files: FileMap = new FileMap()): Site {
  return { workspace, home: folders.userHome, resolve: files.resolve };
}
