// An ACP agent that answers at once. Its prompt is the number of 64-character chunks to stream.
import { once } from "node:events";
import { createInterface } from "node:readline";

const CHUNKS_PER_WRITE = 100;
const line = (message) => `${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`;
const RESULTS = {
  initialize: { protocolVersion: 1, agentCapabilities: { sessionCapabilities: { resume: {} } } },
  "session/new": { sessionId: "bench" },
  "session/resume": {},
  "session/prompt": { stopReason: "end_turn" },
};

for await (const text of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(text);
  const count = method === "session/prompt" ? Number(params.prompt.at(-1).text) : 0;
  let batch = "";
  for (let at = 0; at < count; at++) {
    const update = {
      sessionUpdate: "agent_message_chunk",
      content: { type: "text", text: String(at).padEnd(64, ".") },
    };
    batch += line({ method: "session/update", params: { sessionId: "bench", update } });
    if (at % CHUNKS_PER_WRITE < CHUNKS_PER_WRITE - 1) continue;
    if (!process.stdout.write(batch)) await once(process.stdout, "drain");
    batch = "";
  }
  if (id !== undefined) process.stdout.write(batch + line({ id, result: RESULTS[method] }));
}
