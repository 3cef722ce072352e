// An ACP agent whose prompt is "CHUNKS PER_SECOND PADDING". Each chunk says when it was written.
// It blocks between chunks: fifty event loops that wake 100 times a second would take the cores from the server.
import { readSync, writeSync } from "node:fs";

const now = () => Number(process.hrtime.bigint() / 1000n) / 1000;
const pause = new Int32Array(new SharedArrayBuffer(4));
const line = (message) => `${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`;
const RESULTS = {
  initialize: { protocolVersion: 1 },
  "session/new": { sessionId: "s" },
  "session/prompt": { stopReason: "end_turn" },
};
const update = { sessionUpdate: "agent_message_chunk", content: { type: "text", text: "TEXT" } };
const [head, tail] = line({ method: "session/update", params: { sessionId: "s", update } }).split("TEXT");

// Each request is short, and waits for its answer, so it is one read.
const input = Buffer.alloc(65_536);
for (let bytes = readSync(0, input); bytes > 0; bytes = readSync(0, input)) {
  const { id, method, params } = JSON.parse(input.subarray(0, bytes));
  const [chunks = 0, rate, padding = 0] = params?.prompt?.at(-1).text.split(" ").map(Number) ?? [];
  const rest = `${".".repeat(padding)};${tail}`;
  for (let at = 0, start = now(); at < chunks; at++) {
    Atomics.wait(pause, 0, 0, start + (at * 1000) / rate - now());
    writeSync(1, `${head}${at} ${now()} ${rest}`);
  }
  if (id !== undefined) writeSync(1, line({ id, result: RESULTS[method] }));
}
