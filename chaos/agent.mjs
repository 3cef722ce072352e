// The agent of the chaos test. It logs each stage and side effect to ./effects before it goes on, so that file is
// the truth against which the ledger is checked. With the argument `steers`, it takes messages during a turn.
import { appendFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const CHUNKS = 6;
const STEP_MS = 8;
const { pid, ppid } = process;
const answers = new Map();
let chunks = 0;
let requests = 0;
let turn;

const log = (stage, token) => appendFileSync("effects", `${JSON.stringify({ pid, ppid, stage, token })}\n`);
const send = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);

function say() {
  const update = { sessionUpdate: "agent_message_chunk", content: { type: "text", text: `[${pid}:${chunks++}]` } };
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

async function call(token) {
  const toolCall = { toolCallId: `${pid}-${requests}`, kind: "execute", rawInput: { command: `deploy ${token}` } };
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
    await stream(text.includes("slowly") ? CHUNKS * 20 : CHUNKS);
    const token = /call-\d+/.exec(text)?.[0];
    if (token && !turn.cancelled && !text.includes("has been withdrawn")) await call(token);
    await stream(CHUNKS);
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
