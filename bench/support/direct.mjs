// The least that a client can do: start an ACP agent, send one prompt, and print the text. It stores nothing.
//   node bench/support/direct.mjs PROMPT COMMAND [ARG ...]
import { spawn } from "node:child_process";

const [text, command, ...args] = process.argv.slice(2);
const agent = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] });
const send = (id, method, params) => agent.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id, method, params })}\n`);

let rest = "";
agent.stdout.setEncoding("utf8").on("data", (data) => {
  const lines = (rest + data).split("\n");
  rest = lines.pop();
  let said = "";
  for (const line of lines) {
    const { id, result, params } = JSON.parse(line);
    said += params?.update?.content?.text ?? "";
    if (id === 1) send(2, "session/new", { cwd: process.cwd(), mcpServers: [] });
    if (id === 2) send(3, "session/prompt", { sessionId: result.sessionId, prompt: [{ type: "text", text }] });
    if (id === 3) agent.stdin.end();
  }
  process.stdout.write(said);
});
send(1, "initialize", { protocolVersion: 1 });
