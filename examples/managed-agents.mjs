import Anthropic from "@anthropic-ai/sdk";

const { GANGWAY_URL = "http://127.0.0.1:7878", GANGWAY_TOKEN, AGENT = "claude" } = process.env;
const { agents, environments, sessions } = new Anthropic({ baseURL: GANGWAY_URL, apiKey: GANGWAY_TOKEN }).beta;
const agent = await agents.create({ name: "coder", model: AGENT });
const environment = await environments.create({ name: "default" });
const { id } = await sessions.create({ agent: agent.id, environment_id: environment.id });

const stream = await sessions.events.stream(id);
const send = (event) => sessions.events.send(id, { events: [event] });
await send({ type: "user.message", content: [{ type: "text", text: process.argv[2] }] });
for await (const event of stream) {
  if (event.type === "agent.message") console.log(event.content[0].text);
  if (event.type === "session.error") throw new Error(event.error.message);
  if (event.evaluated_permission === "ask") {
    console.log("Allowing", event.name, event.input);
    await send({ type: "user.tool_confirmation", tool_use_id: event.id, result: "allow" });
  }
  if (event.type === "session.status_idle" && event.stop_reason.type !== "requires_action") break;
}
