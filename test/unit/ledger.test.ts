import { randomBytes } from "node:crypto";
import { statSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { Refusal } from "../../src/core/failure.ts";
import { deferred } from "../../src/core/waiting.ts";
import { type Changes, type Draft, Ledger } from "../../src/ledger/ledger.ts";
import { ClaimLost } from "../../src/ledger/writing.ts";
import { STORES, useStores } from "../support/stores.ts";
import { type Json, World } from "../support/world.ts";

const stores = useStores();
const SELECTION: Json = { agent: "fake", sandbox: "local" };
const TABLES = "sessions runs events tickets messages commands conversations states state_files launches".split(" ");
const AWKWARD = "nul \0 lone \ud800 \udfff pair 😀 '; drop table events; -- $1 ? \\u0000";

const draft = (body: Json, run = "r"): Draft => ({ run, body });
const text = (words: string) => draft({ type: "text", text: words });
const prompt = (words = "go", run = "r") => draft({ type: "input", delivery: "prompt", text: words }, run);
const asked = (ticket: string, run = "r") =>
  draft(
    { type: "permission.asked", ticket, call: { toolCallId: "c" }, options: [], expiresAt: "2100-01-01T00:00:00.000Z" },
    run,
  );
const message = (id: string, position: number, state = "new"): Json => {
  return { id, position, state, mode: "steer", content: [{ type: "text", text: id }] };
};
const conversation = { agent: "fake", id: "own", workspace: "/w", seenSeq: 1, offers: {} };
const state = (stamps: Record<string, string>, files: Record<string, Uint8Array>) => {
  return { conversation, stamps, files: new Map(Object.entries(files)) };
};

describe.each(STORES)("on %s", (kind) => {
  async function setUp() {
    const world = new World();
    const store = await stores.fresh(kind, world);
    const open = async () => {
      const opened = await Ledger.open(store.place);
      onTestFinished(() => opened.close());
      return opened;
    };
    const ledger = await open();
    const seen = async (name = "s"): Promise<Json> => ledger.session(name);
    const take = async (name = "s"): Promise<Json> => {
      await ledger.createSession(name, "/w", SELECTION);
      return ledger.claim(await seen(name), "holder", 60_000);
    };
    const dump = async () => {
      const tables = await Promise.all(TABLES.map((table) => store.sql(`select * from ${table}`)));
      return tables.map((rows) => rows.map((row) => JSON.stringify(row)).sort());
    };
    const history = async (name = "s") => {
      const all: Json[] = [];
      for (;;) {
        const page = await ledger.history.events(name, all.length);
        if (page.length === 0) return all;
        all.push(...page);
      }
    };
    return { world, store, ledger, open, seen, take, dump, history, claim: await take() };
  }

  test("of batches that come at once, each is stored or refused by itself", async () => {
    const { ledger, take, history, claim } = await setUp();
    const [broken, stale, last] = [await take("broken"), await take("stale"), await take("last")];
    await take("stale");
    const results = await Promise.allSettled([
      ledger.append(claim, [prompt("a", "a")]),
      ledger.append(broken, [prompt("b", "b")], { launch: {} as Json }),
      ledger.append(stale, [prompt("c", "c")]),
      ledger.append(last, [prompt("d", "d")]),
    ]);
    expect(results.map(({ status }) => status)).toEqual(["fulfilled", "rejected", "rejected", "fulfilled"]);
    const histories = await Promise.all(["s", "broken", "stale", "last"].map((name) => history(name)));
    expect(histories).toMatchObject([[{ text: "a" }], [], [], [{ text: "d" }]]);
    expect((await ledger.work.openRuns()).map(({ id }) => id).sort()).toEqual(["a", "d"]);
  });

  test("of many who claim at once, one gets the next epoch", async () => {
    const { open, seen, claim } = await setUp();
    const [record, rivals] = [await seen(), await Promise.all([open(), open(), open(), open()])];
    const claims = await Promise.all(rivals.map((rival, at) => rival.claim(record, `rival ${at}`, 1000)));
    expect(claims.filter(Boolean)).toEqual([{ ...claim, epoch: 2 }]);
    expect(await seen()).toMatchObject({ epoch: 2, holder: `rival ${claims.findIndex(Boolean)}` });
  });

  test("a claim that rests on an out-of-date reading fails", async () => {
    const { ledger, seen, claim } = await setUp();
    for (const act of [() => ledger.renew(claim, 99_000), () => ledger.append(claim, [], { release: true })]) {
      const before = await seen();
      await act();
      expect(await ledger.claim(before, "rival", 1000)).toBeUndefined();
    }
    expect(await seen()).toMatchObject({ epoch: 1, holder: null });
  });

  test("an expired claim that nobody took is renewed", async () => {
    const { ledger, seen, claim } = await setUp();
    await ledger.renew(claim, -1000);
    expect((await seen()).heldUntil).toBeLessThan(Date.now());
    await ledger.renew(claim, 60_000);
    expect((await seen()).heldUntil).toBeGreaterThan(Date.now());
  });

  test.each(["taken over", "deleted and made again"])("no kind of write lands once the session is %s", async (how) => {
    const { ledger, take, dump, claim } = await setUp();
    if (how !== "taken over") await ledger.remove(claim);
    await ledger.append(await take(), [prompt(), asked("t")], { messages: [message("m", 1)] });
    const changes: Changes[] = [
      { session: { workspace: "/other", selection: SELECTION } },
      { grants: [{ action: "allow", kind: "read" }] },
      { launch: { id: "l", session: "s", holder: "stale", tier: "local" } },
      { release: true },
      { run: { id: "r", crashes: 3 } },
      { messages: [message("m", 1, "queued")] },
      { conversation },
      { state: state({ a: "1" }, { a: Buffer.from("a") }) },
    ];
    const bodies = [
      { type: "run.ended", outcome: "completed" },
      { type: "permission.decided", ticket: "t", decision: "allow" },
    ];
    const before = await dump();
    for (const change of changes) await expect(ledger.append(claim, [], change)).rejects.toThrow(ClaimLost);
    for (const body of bodies) await expect(ledger.append(claim, [draft(body)])).rejects.toThrow(ClaimLost);
    const { lastSeq } = (await ledger.session("s")) ?? {};
    await expect(ledger.append(claim, [draft({ type: "text", text: "x" })], {}, lastSeq)).rejects.toThrow(ClaimLost);
    await expect(ledger.renew(claim, 1)).rejects.toThrow(ClaimLost);
    await expect(ledger.remove(claim)).rejects.toThrow(ClaimLost);
    expect(await dump()).toEqual(before);
  });

  test("streamed text is numbered rightly, whether or not its holder knows the last position", async () => {
    const { ledger, claim } = await setUp();
    for (const [text, afterSeq] of [
      ["a", 0],
      ["b", 1],
      ["c", 0],
      ["d", 9],
    ] as const) {
      await ledger.append(claim, [draft({ type: "text", text })], {}, afterSeq);
    }
    expect(await ledger.history.events("s", 0)).toMatchObject([..."abcd"].map((text, at) => ({ seq: at + 1, text })));
  });

  test("a commit that fails half way leaves nothing", async () => {
    const { ledger, dump, claim } = await setUp();
    await ledger.append(claim, [prompt()]);
    const before = await dump();
    await expect(ledger.append(claim, [text("a"), asked("t"), asked("t")])).rejects.toThrow(/unique/i);
    expect(await dump()).toEqual(before);
    expect((await ledger.append(claim, [text("b")])).lastSeq).toBe(2);
  });

  test("events are numbered without a gap, and read back in either direction", async () => {
    const { ledger, history, claim } = await setUp();
    const batch = Array.from({ length: 1234 }, (_, at) => draft({ type: at % 3 ? "text" : "notice", text: `${at}` }));
    const { events } = await ledger.append(claim, batch);
    expect(events.map(({ seq }) => seq)).toEqual(batch.map((_, at) => at + 1));
    expect(await history()).toEqual(events);
    const read: Json[] = [];
    for await (const event of ledger.history.backwards("s", ["notice"], 10, 1000)) read.unshift(event);
    expect(read).toEqual(events.slice(10, 999).filter(({ type }) => type === "notice"));
  });

  test("writers on connections of their own keep to their sessions", async () => {
    const { open, take, history } = await setUp();
    const names = ["a", "b", "c", "d"];
    const words = (name: string) => Array.from({ length: 40 }, (_, at) => `${name}${at}`);
    await Promise.all(
      names.map(async (name) => {
        const [own, claim] = [await open(), await take(name)];
        for (const word of words(name)) await own.append(claim, [text(word)]);
      }),
    );
    for (const name of names) expect((await history(name)).map((event) => event.text)).toEqual(words(name));
  });

  test("a run and its tickets follow their events", async () => {
    const { ledger, claim } = await setUp();
    const { work } = ledger;
    await ledger.append(claim, [prompt("Title\nmore")], { run: { id: "r", terms: { approve: "ask" } } });
    const run = { id: "r", session: "s", firstSeq: 1, task: null, crashes: 0, terms: { approve: "ask" } };
    expect(await work.openRuns()).toEqual([{ ...run, prompted: false, resumes: null }]);
    await ledger.append(claim, [draft({ type: "run.started" }), asked("t2"), asked("t1")]);
    expect(await work.openRuns("s")).toMatchObject([{ prompted: true }]);
    expect(await work.tickets()).toMatchObject([{ ticket: "t2", seq: 3, decision: null }, { ticket: "t1" }]);
    const decided = draft({ type: "permission.decided", ticket: "t2", decision: "deny" });
    await ledger.append(claim, [decided], { run: { id: "r", resumes: "t2" } });
    expect(await work.openRuns("s")).toEqual([{ ...run, prompted: false, resumes: "t2" }]);
    expect(await work.tickets({ session: "s" })).toMatchObject([{ ticket: "t1" }]);
    expect(await work.tickets({ id: "t2" })).toMatchObject([{ decision: "deny" }]);
    await ledger.append(claim, [draft({ type: "run.ended", outcome: "limit" })]);
    expect(await work.openRuns()).toEqual([]);
    expect(await ledger.sessionsNamed(["s"])).toMatchObject([{ title: "Title", outcome: "limit" }]);
  });

  test("messages wait in order until delivered, and two sessions may use one id", async () => {
    const { ledger, take, claim } = await setUp();
    await ledger.append(await take("other"), [], { messages: [message("a", 1)] });
    await ledger.append(claim, [], { messages: [message("a", 10), message("b", 9)] });
    await ledger.append(claim, [], { messages: [message("a", 10, "queued")] });
    expect(await ledger.work.messages("s")).toEqual([message("b", 9), message("a", 10, "queued")]);
    await ledger.append(claim, [
      draft({ type: "input.delivered", id: "a" }),
      draft({ type: "input", delivery: "steered", id: "b" }),
    ]);
    expect(await ledger.work.messages("s")).toEqual([]);
    expect(await ledger.work.messages("other")).toEqual([message("a", 1)]);
  });

  test("commands reach only their epoch, once and in order, and each gets its own reply", async () => {
    const { ledger, open, claim } = await setUp();
    const holder = await open();
    const runs = Array.from({ length: 30 }, (_, at) => `${at}`);
    const ids: string[] = [];
    for (const run of runs) ids.push(await ledger.commands.post({ ...claim, holder: "h" }, run));
    await ledger.commands.remove(ids[0] as string);
    const heard: Json[] = [];
    const last = deferred<undefined>();
    const replyTo = async (run: string) => {
      if (run === "1") throw new Refusal("Not this.", "quota");
      if (run === "2") throw new Error("Broken.");
      return run === "3" ? last.promise : { isApplied: true, run };
    };
    for (const epoch of [claim.epoch, claim.epoch + 1]) {
      const stop = holder.commands.listen({ ...claim, epoch, holder: "h" }, async (command) => {
        heard.push([epoch, command]);
        return { reply: replyTo(command) };
      });
      onTestFinished(stop);
    }
    await expect
      .poll(() => ledger.commands.replyTo(ids[29] as string))
      .toEqual({ reply: { isApplied: true, run: "29" } });
    await expect(ledger.commands.replyTo(ids[1] as string)).rejects.toMatchObject({ name: "Refusal", about: "quota" });
    await expect(ledger.commands.replyTo(ids[2] as string)).rejects.toMatchObject({
      name: "Error",
      message: "Broken.",
    });
    expect(await ledger.commands.replyTo(ids[3] as string)).toBeUndefined();
    last.resolve(undefined);
    await expect.poll(() => ledger.commands.replyTo(ids[3] as string)).toEqual({});
    expect(heard).toEqual(runs.slice(1).map((run) => [claim.epoch, run]));
  });

  test("saved state is swapped whole: unchanged files stay, and the others go", async () => {
    const { ledger, claim } = await setUp();
    const [kept, changed, empty] = [randomBytes(20), Buffer.from([0, 255, 0]), Buffer.alloc(0)];
    await ledger.append(claim, [], { state: state({ a: "1", b: "1", c: "1" }, { a: kept, b: kept, c: kept }) });
    const stamps = { a: "1", b: "2", d: "1" };
    await ledger.append(claim, [], { conversation, state: state(stamps, { b: changed, d: empty }) });
    const files = await ledger.memory.stateFiles("s", "fake");
    expect(Object.fromEntries(files.map(({ path, data }) => [path, data]))).toEqual({ a: kept, b: changed, d: empty });
    expect(await ledger.memory.state("s", "fake")).toEqual({ conversation, stamps });
    expect(await ledger.memory.conversation("s", "fake")).toEqual(conversation);
    expect(await ledger.memory.state("s", "other")).toBeUndefined();
  });

  test("NUL and lone surrogates come back as they went in, and name nothing else", async () => {
    const { ledger, seen, history, claim } = await setUp();
    await ledger.append(claim, [prompt(AWKWARD), text(AWKWARD), asked("t")], {
      messages: [message(AWKWARD, 1)],
      conversation: { ...conversation, id: AWKWARD },
      session: { workspace: "/w", selection: { ...SELECTION, instructions: AWKWARD } },
    });
    const posted = await ledger.commands.post({ ...claim, holder: "h" }, "sealed");
    expect((await history()).slice(0, 2)).toMatchObject([{ text: AWKWARD }, { text: AWKWARD }]);
    expect(await seen()).toMatchObject({ title: AWKWARD, selection: { instructions: AWKWARD } });
    expect(await ledger.work.messages("s")).toEqual([message(AWKWARD, 1)]);
    expect(await ledger.memory.conversation("s", "fake")).toMatchObject({ id: AWKWARD });
    onTestFinished(
      ledger.commands.listen({ ...claim, holder: "h" }, async () => ({
        reply: Promise.resolve({ isApplied: true, run: AWKWARD }),
      })),
    );
    await expect.poll(() => ledger.commands.replyTo(posted)).toEqual({ reply: { isApplied: true, run: AWKWARD } });
    await ledger.createSession("\ufffd", "/w", SELECTION);
    const found = [
      await seen("s\0"),
      await seen("\ud800"),
      await ledger.work.tickets({ id: "t\0" }),
      await ledger.work.openRuns("s\0"),
    ];
    expect(found).toEqual([undefined, undefined, [], []]);
  });

  test("removing a session leaves no row of it, and every row of another", async () => {
    const { ledger, take, dump, claim } = await setUp();
    const fill = async (held: Json) => {
      const changes = { messages: [message("m", 1)], conversation, state: state({ a: "1" }, { a: Buffer.from("a") }) };
      await ledger.append(held, [prompt("go", held.session), asked(held.session, held.session)], changes);
      await ledger.commands.post({ ...held, holder: "h" }, "sealed");
    };
    await fill(claim);
    const before = await dump();
    const doomed = await take("doomed");
    await fill(doomed);
    await ledger.remove(doomed);
    await ledger.compact();
    expect(await dump()).toEqual(before);
  });

  test.runIf(kind === "SQLite")("after a removal the file shrinks, and the text is gone from the disk", async () => {
    const { world, store, ledger, take, history, claim } = await setUp();
    const doomed = await take("doomed");
    await ledger.append(doomed, [prompt("pelican")]);
    for (let at = 0; at < 300; at++) {
      await ledger.append(doomed, [text("pelican"), text("pelican ".repeat(at * 10))]);
      await ledger.append(claim, [text("heron ".repeat(at % 50))]);
    }
    await ledger.compact();
    const [before, kept] = [statSync(store.place).size, await history()];
    await ledger.remove(doomed);
    await ledger.compact();
    expect(statSync(store.place).size + statSync(`${store.place}-wal`).size).toBeLessThan(before / 5);
    expect(await history()).toEqual(kept);
    expect(await store.sql("pragma integrity_check")).toEqual([{ integrity_check: "ok" }]);
    expect(world.storedFilesWith("pelican")).toEqual([]);
  });

  test("processes that all find it empty migrate it once", async () => {
    const world = new World();
    const store = await stores.fresh(kind, world);
    world.configure(store.settings);
    const all = await Promise.all(Array.from({ length: 6 }, () => world.gangway("sessions", "--json")));
    expect(all.map(({ code, stderr }) => [code, stderr])).toEqual(all.map(() => [0, ""]));
    expect(await store.sql("select version from format")).toEqual([{ version: 4 }]);
  });

  test("a newer format is refused by name, and left as it is", async () => {
    const { store } = await setUp();
    await store.sql("update format set version = 7 returning version");
    await expect(Ledger.open(store.place)).rejects.toThrow("format 7, from a newer Gangway; this one reads up to 4");
    expect(await store.sql("select version from format")).toEqual([{ version: 7 }]);
  });
});
