// A shell for docs/tutorial.md, in a scratch home where the real Claude Code runs on the demo's scripted model.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { startModel } from "./model.mjs";

const { HOME, AGENTS, PATH } = process.env;
const [data, bin] = [join(HOME, ".gangway"), join(HOME, "bin")];
const model = await startModel();

mkdirSync(join(data, "agents"), { recursive: true });
for (const name of readdirSync(AGENTS).filter((one) => one.startsWith("claude-")))
  symlinkSync(join(AGENTS, name), join(data, "agents", name));
mkdirSync(bin);
symlinkSync(resolve(import.meta.dirname, "../dist/cli.js"), join(bin, "gangway"));
writeFileSync(
  join(data, "config.toml"),
  `[providers.scripted]
api = "anthropic_messages"
base_url = "${model.url}"
key_env = "SCRIPTED_KEY"
model = "careful"

[providers.scripted.prices.careful]
input = 3
output = 15

[agents.claude]
provider = "scripted"
`,
);

console.log("This shell has a scratch home, no network, and a scripted model that knows only the tutorial's task.");
console.log("Its prices are made up. Start a server with &, since no other terminal or browser can reach in here.");
console.log("Its settings are in ~/.gangway/config.toml.");
console.log("Go on at step 2 of docs/tutorial.md. Type exit to leave, which deletes that home.");
const env = {
  ...process.env,
  GANGWAY_HOME: data,
  PATH: `${bin}:${PATH}`,
  PS1: "practice$ ",
  SCRIPTED_KEY: "not-a-real-key",
};
await once(spawn("bash", ["--norc"], { env, stdio: "inherit" }), "exit");
await model.stop();
