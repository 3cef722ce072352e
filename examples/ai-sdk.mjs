// What `useChat` does, without React.
import { DefaultChatTransport, readUIMessageStream } from "ai";

const { GANGWAY_URL = "http://127.0.0.1:7878", GANGWAY_TOKEN, AGENT: agent = "claude" } = process.env;
const headers = { authorization: `Bearer ${GANGWAY_TOKEN}` };
const transport = new DefaultChatTransport({ api: `${GANGWAY_URL}/v1/ai-sdk/chat`, headers, body: { agent } });
const chatId = crypto.randomUUID();

let last = { id: crypto.randomUUID(), role: "user", parts: [{ type: "text", text: process.argv[2] }] };
for (let asked = true; asked; ) {
  const stream = await transport.sendMessages({ chatId, messages: [last], trigger: "submit-message" });
  const message = last.role === "assistant" ? last : undefined;
  for await (const grown of readUIMessageStream({ stream, message, terminateOnError: true })) last = grown;
  asked = last.parts.find(({ state }) => state === "approval-requested");
  if (asked) console.log("Allowing", asked.toolName, asked.input);
  if (asked) Object.assign(asked, { state: "approval-responded", approval: { ...asked.approval, approved: true } });
}
for (const part of last.parts) if (part.type === "text") console.log(part.text);
