import { join } from "node:path";
import type { Folders } from "../config/folders.ts";
import type { Config } from "../config/load.ts";
import type { Environment } from "../core/selection.ts";
import type { Ledger } from "../ledger/ledger.ts";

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

/** Holds a session's homes, one for each agent. */
export function sessionFolder({ folders }: Context, key: string): string {
  return join(folders.data, "sessions", key);
}
