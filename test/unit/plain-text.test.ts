import fc from "fast-check";
import { expect, test } from "vitest";
import { jsonLine, PlainStream, spelledOut } from "../../src/cli/plain-text.ts";

const CONTROL = /[^\P{Cc}\n\r\t]|\r(?!\n)/u;
const hostile = fc.string({
  unit: fc.constantFrom("\x1b", "[", "]", "2J", "0;", "\x07", "\x9b", "\r", "\n", "\b", "a", "\\", "\x7f"),
});

function through(pieces: string[]): string {
  const stream = new PlainStream();
  return pieces.map((piece) => Buffer.from(stream.push(piece)).toString()).join("") + stream.end();
}

test("no control character gets through, however the text is cut", () => {
  const property = fc.property(fc.array(hostile), (pieces) => {
    expect(through(pieces)).not.toMatch(CONTROL);
    expect(spelledOut(pieces.join(""))).not.toMatch(CONTROL);
    expect(jsonLine(pieces)).not.toMatch(CONTROL);
    expect(JSON.parse(jsonLine(pieces))).toEqual(pieces);
  });
  fc.assert(property, { seed: 7, numRuns: 500 });
});

test("a sequence, a CRLF or an emoji that is cut in two is treated as a whole", () => {
  expect(through(["a\x1b[3", "1mb\r", "\n\ud83d", "\ude00\x1b]0;ti", "tle\x07c"])).toBe("ab\r\n😀c");
});

test("what a person must judge hides nothing", () => {
  expect(spelledOut("ls \x1b]0;; rm -rf x\x07\u202e")).toBe("ls \\u001b]0;; rm -rf x\\u0007\\u202e");
});
