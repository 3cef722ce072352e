import { join } from "node:path";
import { DefaultChatTransport, readUIMessageStream } from "ai";
import { expect, onTestFinished, test, vi } from "vitest";
import { Served } from "../support/server.ts";
import { type Json, ROOT, World } from "../support/world.ts";

const PROMPT = 'say("It was " + await ask({ rawInput: { command: "ls" } }))';

test("each protocol's example runs a turn with an approval", async () => {
  const { world, url } = await Served.start(new World().scripted());
  const env = { GANGWAY_URL: url, AGENT: "fake" };
  for (const name of ["managed-agents", "ai-sdk", "ag-ui", "a2a", "mcp"]) {
    const { code, stdout, stderr } = await world.spawn(process.execPath, [join(ROOT, `examples/${name}.mjs`), PROMPT], {
      env,
    }).done;
    expect([code, stdout], name + stderr).toEqual([
      0,
      expect.stringMatching(/^Allowing .*ls.*\nIt was allow_once\n$/s),
    ]);
  }
});

test("the route handler for Next.js serves the AI SDK's transport, with its own choice of agent", async () => {
  const { url, token } = await Served.start(new World().scripted());
  for (const [name, value] of Object.entries({ GANGWAY_URL: url, GANGWAY_TOKEN: token, AGENT: "fake" }))
    vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
  const route: Json = await import("../../examples/next-route.js");
  const fetch = (address: Json, init: Json) => {
    const path = new URL(address).pathname.split("/").slice(3);
    return route[init.method](new Request(address, init), { params: Promise.resolve({ path }) });
  };
  const transport = new DefaultChatTransport({ api: "http://app.test/api/chat", fetch, body: { agent: "codex" } });
  const messages: Json = [{ id: "m", role: "user", parts: [{ type: "text", text: 'say("Hello.")' }] }];
  let last: Json;
  const stream = await transport.sendMessages({ chatId: "c", messages, trigger: "submit-message" } as Json);
  for await (last of readUIMessageStream({ stream }));
  expect([last.parts.at(-1).text, await transport.reconnectToStream({ chatId: "c" })]).toEqual(["Hello.", null]);
});
