// A provider that misbehaves. How a failure is classed is in test/real/provider.test.ts.
import type { ServerResponse } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import {
  googleLimit,
  HALF,
  type Misbehaviour,
  misbehave,
  rejects,
  resets,
  SSE,
  STREAMS,
  sends,
  sse,
} from "../support/provider-faults.ts";
import { managedWorld, REAL_AGENTS } from "../support/real-agents.ts";
import type { Json } from "../support/world.ts";
import { type Case, compare } from "./support/compare.ts";
import type { Scene } from "./support/scene.ts";

const WHOLE = "The whole answer.";
const endsWhole = expect.stringMatching(/The whole answer\.$/);
const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";
const OVERLOADED = { type: "overloaded_error", message: "Overloaded" };

const OUTLASTS = "Gangway retries temporary errors that the agent alone gives up on";
const HELD = "After two broken answers, Gangway holds the next back until it is whole";
const HALF_TAKEN = "Gemini alone takes half an answer to a tool's result for all of it";
const DRESSED = "Codex reports a provider's error as a successful turn, and Gangway as the failure that it is";

type Lasts = Parameters<typeof misbehave>[2];
type More = Partial<Case> & { lasts?: Lasts };

/** A case in which the turn must complete, with the whole answer at the end of its text. */
function recovers(name: string, fault: (scene: Scene) => Misbehaviour, { lasts, ...more }: More = {}): void {
  compare({
    name,
    setUp(scene) {
      scene.model.answers(WHOLE);
      misbehave(scene.model, fault(scene), lasts);
    },
    expected: { outcome: ["end_turn"], text: endsWhole },
    ...more,
  });
}

/** Sends half an answer, and goes on only when the client has shown it, which also proves that text streams. */
function afterHalf(scene: Scene, then: (response: ServerResponse) => unknown): Misbehaviour {
  const { opening, half } = STREAMS[scene.agent.api];
  return async (response) => {
    response.writeHead(200, SSE).write(opening + half);
    await scene.client.says(HALF);
    then(response);
  };
}

const stream = ({ agent }: Scene) => STREAMS[agent.api];

recovers("an error event before any content", (scene) => sends(stream(scene).opening + stream(scene).error), {
  fast: ["codex"],
});
recovers("a stream that ends before any content", (scene) => sends(stream(scene).opening));
recovers("a connection that is reset", () => resets);
recovers("a 500, twice", () => rejects(500, { type: "api_error", message: "Oops" }), { lasts: ({ nth }) => nth <= 2 });
recovers("a 408", () => rejects(408, { message: "Timed out" }), {
  differs: { gemini: { outcome: OUTLASTS, text: OUTLASTS } },
});
recovers(
  "a gateway's 502 page",
  () => (response) => response.writeHead(502, { "content-type": "text/html" }).end("<h1>Bad Gateway</h1>"),
);
recovers("529 for ten seconds", () => rejects(529, OVERLOADED), { lasts: ({ sinceFirstMs }) => sinceFirstMs < 10_000 });
recovers(
  "429 with Retry-After: 10",
  () => rejects(429, { type: "rate_limit_error", message: "Slow down" }, { "retry-after": 10 }),
  {
    lasts: ({ sinceFirstMs }) => sinceFirstMs < 9500,
  },
);
recovers("Google's limit by the minute", () => rejects(429, googleLimit("Minute", 2)), { agents: ["gemini"] });

recovers("an error event after half an answer", (scene) =>
  afterHalf(scene, (response) => response.end(stream(scene).error)),
);
recovers("a stream that ends after half an answer", (scene) => afterHalf(scene, (response) => response.end()));
recovers("a connection that drops after half an answer", (scene) =>
  afterHalf(scene, (response) => response.socket?.resetAndDestroy()),
);
recovers("a stream that ends inside an event", (scene) =>
  afterHalf(scene, (response) => response.end(stream(scene).end.slice(0, 40))),
);

compare({
  name: "a stream that ends after half an answer to a tool's result",
  fast: ["gemini"],
  setUp(scene) {
    scene.model.answers(scene.agent.shell("echo made > made.txt"), WHOLE);
    misbehave(
      scene.model,
      afterHalf(scene, (response) => response.end()),
      ({ nth }) => nth === 2,
    );
  },
  expected: { outcome: ["end_turn"], text: endsWhole, files: { "made.txt": "made\n" } },
  differs: { gemini: { text: HALF_TAKEN } },
});

compare({
  name: "six answers in a row that break off",
  setUp(scene) {
    const { opening, half } = stream(scene);
    scene.model.answers(WHOLE);
    // The pause only parts the end from the text: a proxy that holds the answer back shows nothing to wait for.
    const fault: Misbehaviour = (response) =>
      response.writeHead(200, SSE).write(opening + half, () => setTimeout(() => response.end(), 100));
    misbehave(scene.model, fault, ({ nth, body }) => nth <= 6 && JSON.parse(body).stream !== false);
  },
  expected: { outcome: ["end_turn"], text: HALF + HALF + WHOLE },
  // Claude Code asks for no stream after the second.
  differs: { codex: { text: HELD }, gemini: { text: HELD }, opencode: { text: HELD } },
});

recovers(
  "a stream that ends inside a tool call, after a whole block of text",
  (scene) =>
    afterHalf(scene, (response) =>
      response.end(
        sse(
          { type: "content_block_stop", index: 0 },
          {
            type: "content_block_start",
            index: 1,
            content_block: { type: "tool_use", id: "t", name: "Bash", input: {} },
          },
          { type: "content_block_delta", index: 1, delta: { type: "input_json_delta", partial_json: '{"comm' } },
        ),
      ),
    ),
  { agents: ["claude"] },
);

const badRequest = (message: string) => () => rejects(400, { type: "invalid_request_error", message });

recovers(
  "a 400 for an image, which the agent takes out",
  badRequest("messages.0.content.1.image.source.base64.data: Could not process image"),
  {
    agents: ["claude"],
    fast: ["claude"],
    lasts: ({ body }) => body.includes('"type":"image"'),
    act: (scene) =>
      scene.prompt([
        { type: "text", text: "Look." },
        { type: "image", mimeType: "image/png", data: PIXEL },
      ]),
  },
);

compare({
  name: "a 400 for a stale thinking signature, which the agent takes out",
  agents: ["claude"],
  setUp({ model }) {
    model.answers({ reasoning: "A thought.", content: "First. " }, WHOLE);
    const fault = badRequest("messages.1.content.0: Invalid `signature` in `thinking` block")();
    misbehave(model, fault, ({ body }) => body.includes('"signature"'));
  },
  async act(scene) {
    for (const words of ["One.", "Two."]) await scene.prompt(words);
  },
  look: ({ model }) => ({ signed: model.calls.map(({ body }) => body.includes('"signature"')) }),
  expected: { outcome: ["end_turn", "end_turn"], text: endsWhole, signed: [false, true, false] },
});

recovers(
  "a 400 for a kind of thinking, which the agent changes",
  badRequest('"thinking.type.enabled" is not supported for this model. Use "thinking.type.adaptive".'),
  {
    agents: ["claude"],
    lasts: ({ body }) => JSON.parse(body).thinking?.type === "enabled",
  },
);

compare({
  name: "a 400 for a web search, which fails only that tool",
  agents: ["claude"],
  setUp({ model }) {
    model.answers({ toolCalls: [{ name: "WebSearch", arguments: '{"query":"herons"}' }] }, WHOLE);
    misbehave(model, badRequest("Web search is not supported")(), ({ body }) => body.includes('"type":"web_search_'));
  },
  expected: { outcome: ["end_turn"], text: endsWhole, toolsShown: [{ status: "failed" }] },
});

recovers(
  "a 404 for a stream, after which the agent asks for the answer whole",
  () => rejects(404, { message: "No route" }),
  {
    agents: ["claude"],
    lasts: ({ body }) => JSON.parse(body).stream,
  },
);

compare({
  name: "a 400 that nothing repairs, and the next prompt",
  setUp({ model }) {
    model.answers(WHOLE);
    misbehave(model, badRequest("Not this way")(), ({ body }) => !body.includes("MARK-second"));
  },
  async act(scene) {
    for (const words of ["One.", "MARK-second"]) await scene.prompt(words);
  },
  expected: { outcome: ["error", "end_turn"], text: endsWhole },
  differs: { codex: { outcome: DRESSED } },
});

// Alone, some agents would go on asking for ever, so there is nothing to compare with.
test.runIf(process.env.COMPARE_ALL).each(REAL_AGENTS)(
  "$id: answers that never end fail the run",
  async ({ id, api }) => {
    const { world, model } = await managedWorld({ retry_seconds: 3 });
    const { opening, half } = STREAMS[api];
    misbehave(model, sends(opening + half), () => true);
    const { ended } = await world.run(id, "Hello.");
    expect(ended.failure).toMatchObject({
      class: "provider",
      message: expect.stringContaining("broke off its answer"),
    });
  },
);

/** The provider says nothing for this long, before its head or after half of its answer. */
function silent(seconds: number, agents: string[], where: "head" | "body", differs?: Json): void {
  compare({
    name: `a provider that is silent for ${seconds} s before its ${where} goes on`,
    agents,
    timeoutMs: (2 * seconds + 180) * 1000,
    setUp(scene) {
      const { opening, half, end } = stream(scene);
      scene.model.answers("Asked again.");
      misbehave(scene.model, async (response) => {
        if (where === "body") response.writeHead(200, SSE).write(opening + half);
        await sleep(seconds * 1000);
        if (where === "body") response.end(end);
        else response.writeHead(200, SSE).end(opening + half + end);
      });
    },
    expected: { outcome: ["end_turn"], text: HALF },
    differs,
  });
}

const WAITS = { all: { text: "The agent's own timer is off, and `silence_seconds` decides" } };
silent(65, ["gemini"], "head", WAITS);
silent(310, ["claude", "codex", "gemini", "opencode"], "body", WAITS);
