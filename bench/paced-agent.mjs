// An ACP agent whose prompt is "CHUNKS PER_SECOND PADDING". Each chunk says when it was written.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const now = () => Number(process.hrtime.bigint() / 1000n) / 1000;
const send = (message) => process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
const RESULTS = {
  initialize: { protocolVersion: 1 },
  "session/new": { sessionId: "s" },
  "session/prompt": { stopReason: "end_turn" },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const [chunks = 0, rate, padding] = params?.prompt?.at(-1).text.split(" ").map(Number) ?? [];
  for (let at = 0, start = now(); at < chunks; at++) {
    await sleep(Math.max(0, start + (at * 1000) / rate - now()));
    const content = { type: "text", text: `${at} ${now()} ${".".repeat(padding)};` };
    send({
      method: "session/update",
      params: { sessionId: "s", update: { sessionUpdate: "agent_message_chunk", content } },
    });
  }
  if (id !== undefined) send({ id, result: RESULTS[method] });
}
