import fc from "fast-check";
import { expect, test } from "vitest";
import { commandOf as shown } from "../../console/src/calls/facts.ts";
import { blocksOf } from "../../console/src/session/blocks.ts";
import { Transcript } from "../../console/src/session/transcript.ts";
import { commandOf as judged } from "../../src/core/tool-call.ts";
import type { Json } from "../support/world.ts";

const SEEDED = { seed: 8, numRuns: 200 };

test("the console has each text and each call once, wherever its pages were cut", () => {
  const step = (kind: string, at: number): Json[] => {
    const call = (status: string) => ({ toolCallId: `c${at}`, status });
    if (kind === "text")
      return [{ type: "notice", text: "" }, ...["a", " ", `b${at}`].map((text) => ({ type: "text", text }))];
    return [
      { type: "tool", call: call("pending") },
      { type: "permission.asked", ticket: `t${at}`, call: call("pending") },
      { type: "permission.decided", ticket: `t${at}`, decision: kind },
      ...(kind === "allow" ? [{ type: "tool", call: call("completed") }] : []),
    ];
  };
  const rows = ({ items }: Transcript) =>
    items.map((item: Json) => [item.kind, item.text, item.call, item.ticket, item.decided?.decision]);
  const kinds = fc.array(fc.constantFrom("text", "allow", "deny"), { minLength: 1 });
  fc.assert(
    fc.property(kinds, fc.infiniteStream(fc.boolean()), fc.nat(), (steps, cuts, opening) => {
      const events = steps.flatMap(step).map((body, at) => ({ ...body, seq: at + 1, run: "r", at: "" }));
      const pages: Json[][] = [[]];
      for (const event of events) {
        if (event.type !== "text" && cuts.next().value) pages.push([]);
        pages.at(-1)?.push(event);
      }
      const [whole, paged] = [new Transcript(), new Transcript()];
      whole.append(events);
      const [earlier, later] = [pages.slice(0, opening % pages.length), pages.slice(opening % pages.length)];
      paged.append(later.shift() ?? []);
      while (earlier.length + later.length > 0) {
        if (cuts.next().value || later.length === 0) paged.prepend(earlier.pop() ?? []);
        else for (const event of later.shift() ?? []) paged.append([event]);
      }
      expect(rows(paged)).toEqual(rows(whole));
      expect(whole.items.filter(({ kind }) => kind !== "notice")).toHaveLength(steps.length);
    }),
    SEEDED,
  );
});

test("long Markdown is cut between paragraphs, and a cut fence is opened again", () => {
  const prose = "A paragraph.\n\n```js\none();\n\ntwo();\n```\n\n".repeat(500);
  const blocks = blocksOf(prose);
  expect([blocks.join(""), blocks.length > 5]).toEqual([prose, true]);
  for (const block of blocks) expect(block.split("```").length % 2).toBe(1);
  const code = blocksOf(`\`\`\`js\n${"call();\n".repeat(5000)}\`\`\``);
  expect(code.map((block) => block.slice(0, 6))).toEqual(Array(4).fill("```js\n"));
  const line = "😀".repeat(30_000);
  expect([blocksOf(line).join(""), blocksOf(line).map((block) => block.isWellFormed())]).toEqual([
    line,
    [true, true, true],
  ]);
});

test("the console shows the command that the rules judge", () => {
  const command = fc.oneof(fc.string(), fc.array(fc.oneof(fc.string(), fc.integer())), fc.constant(null));
  const rawInput = fc.record({ command, cmd: command }, { requiredKeys: [] });
  const call = fc.record(
    { title: fc.string(), kind: fc.constantFrom("execute", "edit"), rawInput },
    { requiredKeys: [] },
  );
  fc.assert(
    fc.property(call, (one: Json) => shown(one) === judged(one)),
    SEEDED,
  );
});
