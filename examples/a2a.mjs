import { SendMessageRequest, Task } from "@a2a-js/sdk";
import { ClientFactory } from "@a2a-js/sdk/client";

const { GANGWAY_URL = "http://127.0.0.1:7878", GANGWAY_TOKEN, AGENT: agent = "claude" } = process.env;
const client = await new ClientFactory().createFromUrl(GANGWAY_URL);
const options = { serviceParameters: { authorization: `Bearer ${GANGWAY_TOKEN}` } };

async function send(part, taskId) {
  const message = { messageId: crypto.randomUUID(), role: "ROLE_USER", taskId, parts: [part], metadata: { agent } };
  return Task.toJSON(await client.sendMessage(SendMessageRequest.fromJSON({ message }), options));
}

let task = await send({ text: process.argv[2] });
while (task.status.state === "TASK_STATE_INPUT_REQUIRED") {
  const { ticket, name, input } = task.status.message.parts[1].data;
  console.log("Allowing", name, input);
  task = await send({ data: { ticket, approved: true } }, task.id);
}
console.log(task.artifacts?.[0].parts[0].text ?? task.status.message?.parts[0].text);
