import { PassThrough } from "node:stream";
import fc from "fast-check";
import { expect, test } from "vitest";
import { LineSplitter, MessageTooLarge } from "../../src/acp/framing.ts";
import { Peer, type PeerHandlers } from "../../src/acp/peer.ts";

const SEEDED = { seed: 20_261, numRuns: 300 };
const line = fc.string({
  unit: fc.oneof(fc.string({ unit: "binary", minLength: 1, maxLength: 1 }), fc.constantFrom("\u2028", "\r", "😀")),
});
const lines = fc.array(line.map((text) => text.replaceAll("\n", "")));
const cuts = fc.array(fc.integer({ min: 1, max: 40 }), { minLength: 1 });

function* pieces(bytes: Buffer, sizes: number[]) {
  for (let at = 0, turn = 0; at < bytes.length; turn++) {
    const size = sizes[turn % sizes.length];
    yield bytes.subarray(at, at + size);
    at += size;
  }
}

function peerOn(handlers: Partial<PeerHandlers>, input = new PassThrough(), output = new PassThrough()) {
  return {
    input,
    output,
    peer: new Peer(input, output, { request: async () => null, notification() {}, noise() {}, ...handlers }),
  };
}

test("lines come out whole and in order, however the bytes are cut", () => {
  const property = fc.property(lines, cuts, (sent, sizes) => {
    const got: string[] = [];
    const splitter = new LineSplitter(1 << 20, (text) => got.push(text));
    for (const piece of pieces(Buffer.from(sent.map((text) => `${text}\n`).join("")), sizes)) splitter.push(piece);
    expect(got).toEqual(sent);
  });
  fc.assert(property, SEEDED);
});

test("a line fails exactly when it is past the limit, with or without its newline", () => {
  const property = fc.property(
    fc.integer({ min: 0, max: 60 }),
    cuts,
    fc.constantFrom("", "\n"),
    (length, sizes, ending) => {
      const splitter = new LineSplitter(30, () => {});
      const feed = () => {
        for (const piece of pieces(Buffer.from("x".repeat(length) + ending), sizes)) splitter.push(piece);
      };
      if (length > 30) expect(feed).toThrow(MessageTooLarge);
      else expect(feed).not.toThrow();
    },
  );
  fc.assert(property, SEEDED);
});

test("messages survive any noise between them, CRLF, and a missing last newline", async () => {
  const noise = fc.oneof(fc.json(), fc.constantFrom("", "  ", "\x1b[31mlog\x1b[0m", '{"method":"GET"}', "{"));
  const item = fc.record({ params: fc.array(line), before: noise, ending: fc.constantFrom("\n", "\r\n") });
  const property = fc.asyncProperty(fc.array(item), cuts, async (items, sizes) => {
    const got: unknown[] = [];
    const { input, peer } = peerOn({ notification: (_, params) => got.push(params) });
    const wire = items.map(
      ({ params, before, ending }) => `${before}\n${JSON.stringify({ jsonrpc: "2.0", method: "m", params })}${ending}`,
    );
    for (const piece of pieces(Buffer.from(wire.join("").trimEnd()), sizes)) input.write(piece);
    input.end();
    await peer.closed;
    expect(got).toEqual(items.map(({ params }) => params));
  });
  await fc.assert(property, SEEDED);
});

test("every request gets its own answer, in any order, or an error when the connection ends", async () => {
  const plan = fc.array(fc.record({ rank: fc.nat(), answered: fc.boolean() }));
  const property = fc.asyncProperty(plan, async (requests) => {
    const { input, peer } = peerOn({});
    const answers = Promise.allSettled(requests.map(() => peer.request("m", {})));
    const order = requests.map((request, at) => ({ ...request, id: at + 1 })).sort((a, b) => a.rank - b.rank);
    for (const { id } of order.filter(({ answered }) => answered)) {
      for (const result of [id, "a repeat"]) input.write(`${JSON.stringify({ jsonrpc: "2.0", id, result })}\n`);
    }
    input.end();
    expect(await answers).toMatchObject(
      requests.map(({ answered }, at) => (answered ? { value: at + 1 } : { status: "rejected" })),
    );
  });
  await fc.assert(property, SEEDED);
});

test("a 10 MiB line in 16-byte writes is copied a bounded number of times", () => {
  const got: string[] = [];
  const splitter = new LineSplitter(32 << 20, (text) => got.push(text));
  // Copying the held bytes on every write would move over 3 TB here, and never finish.
  for (const piece of pieces(Buffer.from(`${"é".repeat(5 << 20)}\n`), [16])) splitter.push(piece);
  expect(got.map((text) => text === "é".repeat(5 << 20))).toEqual([true]);
});
