// Types a conversation into a real terminal, and keeps each screen that it shows. The model is the demo's script.
import { execFile } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify, stripVTControlCharacters } from "node:util";
import { startModel } from "./model.mjs";
import { animatedSvg } from "./svg.mjs";

const SIZE = { columns: 84, rows: 30 };
const FRAME_MS = 80;
const KEY_MS = 45;
const READ_MS = 1200;
const LIMIT_MS = 120_000;
const QUESTION = /(Allow this\?|\[y\/N\])$/;

const root = resolve(import.meta.dirname, "..");
const { HOME, AGENTS, PATH, LANG } = process.env;
const [workspace, data] = [join(HOME, "sample-project"), join(HOME, ".gangway")];
const model = await startModel();
cpSync(join(root, "demo/project"), workspace, { recursive: true });
mkdirSync(join(data, "agents"), { recursive: true });
for (const name of readdirSync(AGENTS).filter((one) => one.startsWith("claude-")))
  symlinkSync(join(AGENTS, name), join(data, "agents", name));
writeFileSync(
  join(data, "config.toml"),
  `[providers.scripted]\napi = "anthropic_messages"\nbase_url = "${model.url}"\nkey_env = "SCRIPTED_KEY"\nmodel = "careful"
[agents.claude]\nprovider = "scripted"\n`,
);
writeFileSync(join(HOME, "rc"), `PS1='$ '; gangway() { node "${join(root, "dist/cli.js")}" "$@"; }`);

const env = { HOME, PATH, LANG, GANGWAY_HOME: data, SCRIPTED_KEY: "not-a-real-key", PAGER: "cat" };
const tmux = async (...words) =>
  (await promisify(execFile)("tmux", ["-u", "-S", join(HOME, "tmux"), ...words], { env })).stdout;
// The first start of a new install probes the agent, which takes seconds.
await promisify(execFile)("node", [join(root, "dist/cli.js"), "doctor", "claude"], { env, cwd: workspace });
const frames = [];
const began = performance.now();

/** Gives the screen as plain text. */
async function capture() {
  const screen = await tmux("capture-pane", "-p", "-e");
  if (performance.now() - began > LIMIT_MS) throw new Error(`The recording is stuck at:\n${screen}`);
  if (screen !== frames.at(-1)?.screen) frames.push({ at: performance.now() - began, screen });
  return stripVTControlCharacters(screen).trimEnd();
}

async function watch(ms) {
  await sleep(ms);
  return capture();
}

async function type(text, lastKey = "Enter") {
  for (const key of text) {
    await tmux("send-keys", "-l", key);
    await watch(KEY_MS);
  }
  await watch(READ_MS / 3);
  await tmux("send-keys", lastKey);
}

/** Allows what is asked on the way, for the session. */
async function until(pattern) {
  for (let screen = ""; !pattern.test(screen); screen = await watch(FRAME_MS)) {
    if (!QUESTION.test(screen)) continue;
    await watch(READ_MS);
    await type(screen.endsWith("?") ? "s" : "y");
  }
  await watch(READ_MS);
}

const size = ["-x", String(SIZE.columns), "-y", String(SIZE.rows)];
await tmux("new-session", "-d", ...size, "-c", workspace, "bash", "--rcfile", join(HOME, "rc"));
try {
  await until(/\$$/);
  await type("gangway run claude --session fix");
  await until(/\n\n>\n.*\/help$/);
  await type("fix the failing test in @aver", "Tab");
  await type("");
  await until(/completed.*\n\n>\n.*$/);
  await type("!node check.mjs");
  await until(/!node check.mjs\npass.*\n\n>\n.*$/);
  await type("/undo");
  await until(/Undid run 1/);
} finally {
  await tmux("kill-server");
  await model.stop();
}
writeFileSync(join(root, "docs/terminal.svg"), animatedSvg(frames, SIZE));
console.log(`Wrote docs/terminal.svg, from ${frames.length} screens.`);
