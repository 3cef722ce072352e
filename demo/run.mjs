// The real Claude Code mends demo/project in the sandbox. That is undone, and then two models race for it.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { startModel } from "./model.mjs";

const root = resolve(import.meta.dirname, "..");
const config = join(process.env.GANGWAY_HOME, "config.toml");
const workspace = join(process.env.HOME, "sample-project");
const env = { ...process.env, SCRIPTED_KEY: "not-a-real-key" };
const session = `demo-${Date.now().toString(36)}`;
const PROMPT = "fix the failing test";

/** Shows a command and runs it. The demo ends unless it exits as expected. */
async function show(words, expected = 0) {
  console.log(`\n$ ${words.map((word) => (/[ ;]/.test(word) ? `"${word}"` : word)).join(" ")}`);
  const args = words[0] === "gangway" ? [join(root, "dist/cli.js"), ...words.slice(1)] : words.slice(1);
  const [code] = await once(spawn(process.execPath, args, { cwd: workspace, env, stdio: "inherit" }), "exit");
  if (code !== expected) process.exit(code || 1);
}

const model = await startModel();
cpSync(join(root, "demo/project"), workspace, { recursive: true });
mkdirSync(process.env.GANGWAY_HOME, { recursive: true });
writeFileSync(
  config,
  `[providers.scripted]\napi = "anthropic_messages"\nbase_url = "${model.url}"\nkey_env = "SCRIPTED_KEY"\n`,
);
process.on("exit", () => rmSync(config));
// Ctrl-C is for Gangway, which cancels the run.
process.on("SIGINT", () => {});

console.log(
  "The agent is the real Claude Code, in a real sandbox.\nThe model is scripted: it plays fixed answers, on this machine.",
);
const unasked = process.stdin.isTTY ? [] : ["--approve", "all"];
await show([
  "gangway",
  "run",
  "claude",
  PROMPT,
  "--provider",
  "scripted",
  "--model",
  "careful",
  "--session",
  session,
  ...unasked,
]);
await show(["node", "check.mjs"]);

console.log("\nWhatever a run has changed can be taken back.");
await show(["gangway", "undo", session, "--yes"]);
await show(["node", "check.mjs"], 1);

console.log("\nIn a race, each entrant works unasked on a private copy, and a check judges it.");
const entrants = ["hasty", "careful"].flatMap((name) => ["--agent", `${name};executor=acp:claude`]);
await show([
  "gangway",
  "race",
  PROMPT,
  ...entrants,
  "--provider",
  "scripted",
  "--check",
  "node check.mjs",
  "--name",
  session,
]);
await show(["gangway", "apply", `${session}-2`]);
await show(["node", "check.mjs"]);
await show(["gangway", "rm", "--force", `${session}-1`, `${session}-2`]);

await model.stop();
console.log(`\nThe record: GANGWAY_HOME=.cache/gangway node dist/cli.js log ${session}`);
