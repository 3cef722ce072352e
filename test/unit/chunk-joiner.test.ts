import fc from "fast-check";
import { expect, test } from "vitest";
import { ChunkJoiner } from "../../src/acp/chunk-joiner.ts";
import type { Json } from "../support/world.ts";

const HOLE = "@@";
const message = (update: object, more: object = {}) =>
  JSON.stringify({ jsonrpc: "2.0", method: "session/update", ...more, params: { sessionId: "s", update } });
const chunk = (sessionUpdate: string, more: object = {}, text = HOLE) => ({
  sessionUpdate,
  ...more,
  content: { type: "text", text },
});
const SAID = message(chunk("agent_message_chunk"));
const JOINED = [SAID, message(chunk("agent_thought_chunk")), message(chunk("agent_message_chunk", { messageId: "m" }))];
const UNTOUCHED = [
  message(chunk("agent_message_chunk", { _meta: { phase: 1 } })),
  message(chunk("agent_message_chunk", { note: { text: HOLE } }, "a")),
  message(chunk("agent_message_chunk", { note: { text: HOLE } }, "b")),
  message(chunk("agent_message_chunk"), { id: 1 }),
  message(chunk("agent_message_chunk"), { method: "other" }),
  message(chunk("agent_message_chunk"), { jsonrpc: "1.0" }),
  message(chunk("user_message_chunk")),
  message(chunk("tool_call_update")),
  SAID.replace('"}}}}', '","text":"a"}}}}'),
  `log: "text":"${HOLE}"`,
];

function join(lines: string[]): string[] {
  const got: string[] = [];
  const joiner = new ChunkJoiner((line) => got.push(line));
  for (const line of lines) joiner.push(line);
  joiner.flush();
  return got;
}

/** Each line's meaning, with the text of neighbours that are otherwise the same in one piece. */
function meaning(lines: string[]): Json[] {
  const all: Json[] = [];
  for (const line of lines) {
    try {
      const parsed = JSON.parse(line);
      const { text } = parsed.params.update.content;
      parsed.params.update.content.text = HOLE;
      const shape = JSON.stringify(parsed);
      if (!UNTOUCHED.includes(shape) && all.at(-1)?.shape === shape) all.at(-1).text += text;
      else all.push({ shape, text });
    } catch {
      all.push(line);
    }
  }
  return all;
}

const fill = (shape: string, bodies: string[]) => bodies.map((body) => shape.replace(HOLE, () => body));

test("a burst of chunks becomes one line, and its last", () => {
  const spaced = SAID.replaceAll('":', '": ');
  for (const shape of [...JOINED, spaced]) {
    expect(join(fill(shape, ["a", "\\n", "", "é", "z"]))).toEqual(fill(shape, ["a\\né", "z"]));
  }
});

test.each(UNTOUCHED)("nothing else is joined: %s", (shape) => {
  const lines = fill(shape, ["a", "b", "c", "d"]);
  expect(join(lines)).toEqual(lines);
});

test("joining changes the meaning of no stream, whatever its text or damage", () => {
  const awkward = [
    "\\",
    '"',
    "\\u12",
    "34",
    "\\ud83d",
    "\\ude00",
    "\t",
    '","text":"x',
    '"},"x":{"y":"',
    "x".repeat(5000),
  ];
  const body = fc.oneof(
    fc.string({ unit: "binary" }).map((text) => JSON.stringify(text).slice(1, -1)),
    fc.constantFrom(...awkward),
  );
  const shape = fc.oneof(fc.constantFrom(...JOINED), fc.constantFrom(...UNTOUCHED));
  const property = fc.property(fc.array(fc.tuple(shape, fc.array(body))), (bursts) => {
    const lines = bursts.flatMap(([one, bodies]) => fill(one, bodies));
    expect(meaning(join(lines))).toEqual(meaning(lines));
  });
  fc.assert(property, { seed: 20_262, numRuns: 500 });
});
