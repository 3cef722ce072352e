import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { Ledger } from "../../src/ledger/ledger.ts";
import { folded, termsFor, termsOf } from "../../src/ledger/search/terms.ts";
import { search } from "../../src/reports/search.ts";
import { Sessions, USER } from "../../src/sessions/sessions.ts";
import { indexAll } from "../support/search.ts";
import { Served } from "../support/server.ts";
import { STORES, useStores } from "../support/stores.ts";
import { type Json, World } from "../support/world.ts";

const stores = useStores();
const text = (words: string) => ({ type: "text", text: words });
const tool = (rawOutput: string) => ({ type: "tool", call: { toolCallId: "c", title: "Build", rawOutput } });
const lines = (count: number) => Array.from({ length: count }, (_, at) => `line ${at}.\n`).join("");

test("terms stay as stored indexes have them", () => {
  expect(termsOf(folded("Größe 迁移\nof src/foo.ts")).join(" ")).toMatchInlineSnapshot(
    `"kyu 5sz fon g1e 3gk byp 37k syi h0u cpj nxe wsu mkf nb9 b2o n9m s6u c4p 4bj s8y xkf jhb x59 old 7f8 crg np9 69k 7db jkl 3xn 4v7 p71 48s mw9 d1s vzy fg3 oly q2j v6d nuh dy8 uka 1pu c3g hdd h7s tzr yod z7z ho3 g4v if5 wip idz 1x8"`,
  );
});

test("a text has the terms of each of its parts, in any case", () => {
  const words = fc.array(fc.constantFrom(..."aAbßſSσςΣİıiIéÉ迁😀 \n\t\u00a0\0'\"&"), { minLength: 1, maxLength: 30 });
  const holds = fc.property(words, words, words, (...parts) => {
    const [before, phrase, after] = parts.map((part) => part.join("")) as [string, string, string];
    const whole = folded(before + phrase + after);
    expect(whole).toContain(folded(phrase));
    expect(termsOf(whole)).toEqual(expect.arrayContaining(termsFor(folded(phrase))));
  });
  fc.assert(holds, { seed: 20, numRuns: 300 });
});

test("every letter folds as one with those that a search takes for it", () => {
  const letters = Array.from({ length: 0xd800 }, (_, code) => String.fromCharCode(code)).filter((one) =>
    /\p{Cased}/u.test(one),
  );
  const all = letters.join("");
  const apart = letters.filter((one) => all.match(new RegExp(one, "gi"))?.some((same) => folded(same) !== folded(one)));
  expect(apart).toEqual([]);
});

describe.each(STORES)("on %s", (kind) => {
  async function setUp() {
    const world = new World();
    const store = await stores.fresh(kind, world);
    world.scripted({}, store.settings);
    const ledger = await Ledger.open(store.place);
    const all = await Sessions.open(world.env);
    onTestFinished(() => Promise.all([ledger.close(), all.close()]).then(() => {}));
    const take = async (name: string): Promise<Json> => {
      await ledger.createSession(name, "/w", { agent: "fake", sandbox: "local" } as Json);
      return ledger.claim((await ledger.session(name)) as Json, "holder", 60_000);
    };
    const add = async (name: string, ...bodies: Json[]) =>
      ledger.append(
        await take(name),
        bodies.map((body) => ({ run: null, body })),
        { release: true },
      );
    const age = () => store.sql("update sessions set updated_at = 1000 returning name");
    const index = async () => {
      await age();
      await indexAll(store.place);
      expect(await store.sql("select name from sessions where indexed_seq < last_seq")).toEqual([]);
    };
    const find = async (q: string) => {
      const found: Json[] = [];
      for (let from: string | null | undefined; from !== null; ) {
        const { hits, next } = await search(all.for(USER), { q, from });
        found.push(...hits.map(({ found, seq, excerpt }) => [found.name, seq, excerpt[1]]));
        from = next;
      }
      return found;
    };
    return { world, store, ledger, take, add, age, index, find };
  }

  test("a phrase is found at the same place before and after it is indexed", async () => {
    const { add, index, find } = await setUp();
    const syntax = `"a" OR b* NEAR(c) -d:e & !f | 'g' \\ 5%_`;
    await add("Named-Ōsaka");
    await add("pieces", text("Die GRÖ"), text("SSE,\n  caf"), text("é \ud83d"), text("\udea2 数据库迁"), text("移"));
    await add("marks", text("Use the **bold"), text("** [link](https://example.test) now"));
    await add("apart", text("alpha"), { type: "thought", text: "beta" }, text(`nul\0here ${syntax}`));
    await add("call", tool(lines(100)), tool(lines(9000)), tool(`${lines(9000)}src/foo.ts: parseHTTPHeader`));
    await add("long", ...Array(399).fill(text("hay ")), text("nee"), text("dle"));
    const expected = {
      "d-ōsa": [["Named-Ōsaka", null, "d-Ōsa"]],
      "grösse, café": [["pieces", 3, "GRÖSSE,\n  café"]],
      "🚢": [["pieces", 4, "🚢"]],
      迁移: [["pieces", 5, "迁移"]],
      库: [["pieces", 4, "库"]],
      "the bold link now": [["marks", 2, "the bold link now"]],
      "**bold**": [["marks", 2, "**bold**"]],
      "l\0h": [["apart", 3, "l\0h"]],
      [syntax]: [["apart", 3, syntax]],
      "%": [["apart", 3, "%"]],
      "line 8999. src/foo.ts": [["call", 3, "line 8999.\nsrc/foo.ts"]],
      "line 4321.": [["call", 2, "line 4321."]],
      ttphea: [["call", 3, "TTPHea"]],
      "hay needle": [["long", 401, "hay needle"]],
      ...{ alphabeta: [], "alpha beta": [], cafe: [], "g.*e": [], "needle hay": [] },
    };
    const answers = async () =>
      Object.fromEntries(await Promise.all(Object.keys(expected).map(async (q) => [q, await find(q)])));
    expect(await answers()).toEqual(expected);
    await index();
    expect(await answers()).toEqual(expected);
  });

  test("a phrase is found across the parts of a long text, and across what was indexed at different times", async () => {
    const { add, index, find } = await setUp();
    const output = lines(4000);
    await add("s", tool(output), text("The first ha"));
    await index();
    await add("s", text("lf and the second"));
    expect(await find("first half")).toEqual([["s", 3, "first half"]]);
    await index();
    expect(await find("first half")).toEqual([["s", 3, "first half"]]);
    for (let at = 16_000; at < 17_100; at += 100) {
      const phrase = output.slice(at, at + 200).trim();
      expect(await find(phrase)).toEqual([["s", 1, phrase]]);
    }
  });

  test("pages hold each session once, whether it is indexed or not, and only the index is read of those that are", async () => {
    const { store, add, age, index, find } = await setUp();
    const names = Array.from({ length: 60 }, (_, at) => `s${199 - at}`);
    for (const name of names.filter((_, at) => at % 2)) await add(name, text("a pelican"));
    await index();
    for (const name of names.filter((_, at) => at % 2 === 0)) await add(name, text("a pelican"));
    await age();
    expect((await find("pelican")).map(([name]) => name)).toEqual(names);
    await store.sql(`update events set data = '{"text":"a heron"}' where session in ('s198', 's199') returning seq`);
    expect(await find("heron")).toEqual([["s199", 1, "heron"]]);
  });

  test("processes that index at once store each passage once, and a removal takes them all", async () => {
    const { world, store, ledger, take, add, age, find } = await setUp();
    for (const name of ["a", "b"])
      await add(name, tool(lines(20_000)), text(`the ${name === "a" ? "pelican" : "heron"}`));
    await age();
    await Promise.all([indexAll(store.place), indexAll(store.place)]);
    const texts = await store.sql("select session, text from passages join passage_texts using (id)");
    expect(new Set(texts.map((row) => row.session + row.text)).size).toBe(texts.length);
    expect(await find("pelican")).toEqual([["a", 2, "pelican"]]);

    await ledger.remove(await take("a"));
    await ledger.compact();
    expect([await find("pelican"), await find("heron")]).toEqual([[], [["b", 2, "heron"]]]);
    expect(await store.sql("select id from passage_texts where text like '%PELICAN%'")).toEqual([]);
    await ledger.remove(await take("b"));
    await ledger.compact();
    expect(await store.sql("select id from passages union select id from passage_texts")).toEqual([]);
    if (kind !== "SQLite") return;
    // Only FTS5's own two records are left.
    expect(await store.sql("select id from passage_terms_data where id > 10")).toEqual([]);
    expect(world.storedFilesWith("PELICAN")).toEqual([]);
  });

  test("a server indexes by itself, and a damaged session keeps no other out", async () => {
    const { world, store, add, age } = await setUp();
    for (const name of ["a", "b", "c"]) await add(name, text("words"));
    await store.sql("update events set data = '{' where session = 'b' returning seq");
    await age();
    await Served.start(world);
    await expect
      .poll(() => store.sql("select name from sessions where indexed_seq < last_seq"))
      .toEqual([{ name: "b" }]);
  });
});
