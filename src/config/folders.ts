import { homedir } from "node:os";
import { join, resolve } from "node:path";
import envPaths from "env-paths";
import { expandHome } from "../core/paths.ts";
import type { Environment } from "../core/selection.ts";

export interface Folders {
  config: string;
  data: string;
  userHome: string;
}

export function foldersFor(env: Environment): Folders {
  const userHome = resolve(env.HOME || homedir());
  if (env.GANGWAY_HOME) {
    const folder = resolve(expandHome(env.GANGWAY_HOME, userHome));
    return { config: folder, data: folder, userHome };
  }
  const { config, data } = envPaths("gangway", { suffix: "" });
  return { config, data, userHome };
}

export function configFile(folders: Folders): string {
  return join(folders.config, "config.toml");
}
