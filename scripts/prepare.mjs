// Builds when npm installs or packs a checkout, or installs from a git URL.
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, realpathSync, unlinkSync } from "node:fs";
import { join } from "node:path";

const { env } = process;
const here = process.cwd();

function npm(...args) {
  execFileSync(process.execPath, [env.npm_execpath, ...args], {
    env: { ...env, npm_config_global: "false", npm_config_location: "project", npm_config_prefix: here },
    // `npm pack` prints its file's name on stdout.
    stdio: ["ignore", 2, 2],
  });
}

/**
 * With --global, npm's install in its temporary clone is global too. It fetches nothing, and puts a link to the clone
 * where the package and its dependencies were to go.
 */
function mendGlobalInstall() {
  const place = join(env.npm_config_global_prefix, "lib/node_modules", env.npm_package_name);
  if (!/\/_cacache\/tmp\/git-clone/.test(here) || !existsSync(place) || realpathSync(place) !== here) return;
  npm("prune", "--omit=dev", "--ignore-scripts", "--no-audit", "--no-fund");
  unlinkSync(place);
  cpSync("node_modules", join(place, "node_modules"), { recursive: true, verbatimSymlinks: true });
}

// For a git URL, npm runs this twice: with this variable as it installs in the clone, and without as it packs.
if (!env._PACOTE_NO_PREPARE_) {
  if (!existsSync("node_modules/rolldown")) npm("ci", "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund");
  npm("run", "--silent", "build");
  mendGlobalInstall();
}
