import { HttpAgent } from "@ag-ui/client";

const { GANGWAY_URL = "http://127.0.0.1:7878", GANGWAY_TOKEN, AGENT: agent = "claude" } = process.env;
const client = new HttpAgent({ url: `${GANGWAY_URL}/v1/ag-ui`, headers: { authorization: `Bearer ${GANGWAY_TOKEN}` } });
client.addMessage({ id: crypto.randomUUID(), role: "user", content: process.argv[2] });

let interrupts = [];
do {
  const resume = interrupts.splice(0).map(({ id, message }) => {
    console.log("Allowing", message);
    return { interruptId: id, status: "resolved", payload: { approved: true } };
  });
  await client.runAgent(
    { forwardedProps: { agent }, resume },
    {
      onTextMessageEndEvent: ({ textMessageBuffer }) => console.log(textMessageBuffer),
      onRunErrorEvent: ({ event }) => console.error(event.message),
      onRunFinishedEvent({ event }) {
        interrupts = [...(event.outcome.interrupts ?? [])];
      },
    },
  );
} while (interrupts.length > 0);
