// The agent of the chaos test. It logs each stage and side effect before it goes on, so its log is the truth against
// which the ledger is checked. One that `steers` takes messages during a turn.
//   node agent.mjs steers|queues FOLDER_OF_LOGS
import { execFile } from "node:child_process";
import { randomInt } from "node:crypto";
import { appendFileSync, readdirSync, readlinkSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

const CHUNKS = 6;
const STEP_MS = 8;
const LOG = join(process.argv[3], process.cwd().replaceAll("/", "-"));
// Every sandbox gives its agent the same process id.
const agent = randomInt(2 ** 47);
const sandbox = readlinkSync("/proc/self/ns/pid");
const answers = new Map();
let chunks = 0;
let requests = 0;
let turn;

const log = (stage, token) => appendFileSync(LOG, `${JSON.stringify({ sandbox, stage, token })}\n`);
const send = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);

function say() {
  const update = { sessionUpdate: "agent_message_chunk", content: { type: "text", text: `[${agent}:${chunks++}]` } };
  send({ method: "session/update", params: { sessionId: "s", update } });
}

async function stream(count) {
  for (let at = 0; at < count && !turn.cancelled; at++) {
    say();
    await sleep(STEP_MS);
  }
}

/** Logs each task and steer in a message. A retold history is context, and asks for nothing. */
function receive(blocks) {
  const text = blocks.flatMap(({ text }) => (text.includes("<history>") ? [] : text)).join("\n");
  for (const [token] of text.matchAll(/\b(task|steer)-\d+/g)) log("received", token);
  return text;
}

/** Destroys one of the user's files in `shared`, which may be tracked, staged, untracked or ignored. */
function edit(task, how) {
  const number = Number(task.slice("task-".length));
  const names = readdirSync("shared").sort();
  const name = names[(number * 7 + how) % names.length];
  appendFileSync("journal.txt", `${task}, edit ${how}\n`);
  if (how === 0) writeFileSync(`shared/${name}`, `written over by ${task}\n`);
  if (how === 1) renameSync(`shared/${name}`, `shared/${number}-${name}`);
  if (how === 2) {
    writeFileSync(`shared/made-${number}.txt`, `made by ${task}\n`);
    rmSync(`shared/${name}`);
  }
  log("edited");
}

async function commit(task) {
  const script = `git add shared && git commit -qm ${task} shared journal.txt; git stash clear; git branch -qD unmerged`;
  // The branch may have gone already, and a killed agent may have left a lock.
  await promisify(execFile)("sh", ["-c", script]).catch(() => {});
  log("committed");
}

async function call(token) {
  const toolCall = { toolCallId: `${agent}-${requests}`, kind: "execute", rawInput: { command: `deploy ${token}` } };
  const options = ["allow_once", "reject_once"].map((kind) => ({ optionId: kind, kind, name: kind }));
  const { outcome } = await new Promise((resolve) => {
    answers.set(requests, resolve);
    send({ id: requests++, method: "session/request_permission", params: { sessionId: "s", toolCall, options } });
  });
  if (outcome?.optionId === "allow_once") log("called", token);
}

async function after(stage, result) {
  log(stage);
  await sleep(STEP_MS);
  return result;
}

const methods = {
  initialize: () =>
    after("initializing", {
      protocolVersion: 1,
      agentCapabilities: { sessionCapabilities: { resume: {} } },
      _meta: { steering: { supported: process.argv[2] === "steers" } },
    }),
  "session/new": () => after("opening", { sessionId: "s" }),
  "session/resume": () => after("opening", {}),
  "session/cancel": () => Object.assign(turn ?? {}, { cancelled: true }),
  "_session/steering": ({ prompt }) => {
    if (!turn) return { outcome: "promptRequired" };
    receive(prompt);
    return after("steered", { outcome: "injected" });
  },
  "session/prompt": async ({ prompt }) => {
    turn = { cancelled: false };
    const text = receive(prompt);
    log("prompted");
    const task = /(task-\d+) edits/.exec(text)?.[1];
    if (task) edit(task, 0);
    await stream(text.includes("slowly") ? CHUNKS * 20 : CHUNKS);
    if (task) edit(task, 1);
    if (task && text.includes("commits")) await commit(task);
    const token = /call-\d+/.exec(text)?.[0];
    if (token && !turn.cancelled && !text.includes("has been withdrawn")) await call(token);
    await stream(CHUNKS);
    if (task) edit(task, 2);
    const stopReason = turn.cancelled ? "cancelled" : "end_turn";
    turn = undefined;
    log("finishing");
    return { stopReason };
  },
};

// Last words, for a frozen holder to find in its pipe when it wakes.
process.on("SIGTERM", () => {
  say();
  process.exit();
});
process.stdout.on("error", () => {});
log("starting");
createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params, result } = JSON.parse(line);
  if (!method) return answers.get(id)(result ?? {});
  const answer = await methods[method](params);
  if (id !== undefined) send({ id, result: answer });
});
