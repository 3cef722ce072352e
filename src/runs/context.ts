import type { Folders } from "../config/folders.ts";
import type { Config } from "../config/load.ts";
import type { Environment } from "../core/selection.ts";
import type { Ledger } from "../ledger/ledger.ts";

/** What every part of the engine works with. */
export interface Context {
  env: Environment;
  folders: Folders;
  config: Config;
  ledger: Ledger;
}
