import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Folders } from "../config/folders.ts";
import type { Config } from "../config/load.ts";
import type { Environment, Selection } from "../core/selection.ts";
import type { Ledger, SessionRecord } from "../ledger/ledger.ts";
import { tiers } from "../sandbox/index.ts";
import type { Host } from "../sandbox/tier.ts";
import { realPath } from "../workspace/files.ts";
import { trustedPath } from "../workspace/view.ts";

/** What is known without opening the ledger. */
export interface Setting {
  env: Environment;
  folders: Folders;
  config: Config;
}

/** What every part of the engine works with. */
export interface Context extends Setting {
  ledger: Ledger;
}

/** Where a session's homes may be: on this machine, or beside the server's workspaces, which workers share. */
export function sessionFolders({ folders, config }: Setting, key: string): [own: string, shared: string] {
  return [join(folders.data, "sessions", key), join(config.workspaces, ".sessions", key)];
}

/**
 * Holds a session's homes, one for each agent. A tier that works on copies keeps its record of them there too, which
 * the next worker needs in order to fetch what a lost one has left.
 */
export function sessionFolder(context: Context, { key, workspace }: SessionRecord, { sandbox }: Selection): string {
  const [own, shared] = sessionFolders(context, key);
  const moves = context.ledger.queue && tiers[sandbox].copiesFiles && !existsSync(own);
  return moves && dirname(workspace) === realPath(context.config.workspaces) ? shared : own;
}

/** What a tier is told of this machine. */
export function hostFor(
  { env, folders, config }: Setting,
  path: string = trustedPath(env, process.cwd(), folders.userHome),
): Host {
  return { container: config.container, k8s: config.k8s, env: { ...env, PATH: path } };
}
