import { readFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "@photostructure/sqlite";
import { expect, onTestFinished, test } from "vitest";
import { LIMITS } from "../../src/core/limits.ts";
import { Ledger } from "../../src/ledger/ledger.ts";
import { fillIndex } from "../support/search.ts";
import { type Json, ROOT, World } from "../support/world.ts";

async function setUp() {
  const world = new World();
  const file = join(world.data, "ledger.db");
  const ledger = await Ledger.open(file);
  const database = new DatabaseSync(file);
  onTestFinished(() => ledger.close().then(() => database.close()));
  const rows = (query: string): Json[] => database.prepare(query).all();
  return {
    world,
    file,
    ledger,
    rows,
    remove: (name: string) => database.prepare("delete from passages where session = ?").run(name),
    merge: (pages: number) => rows(`insert into passage_terms (passage_terms, rank) values ('merge', ${pages})`),
    having: (term: string) => rows(`select rowid from passage_terms('${term}')`).length,
  };
}

test("deleting one session after another does not add to the index's levels, of which 2,000 make it unreadable", async () => {
  const { file, ledger, rows, remove, having } = await setUp();
  const names = Array.from({ length: 80 }, (_, at) => `s${at}`);
  fillIndex(file, [...names, "kept"], 1);
  for (const name of names) {
    remove(name);
    await ledger.compact();
  }
  // In FTS5's structure record, after a cookie and a version.
  expect(rows("select block from passage_terms_data where id = 10")[0].block[8]).toBeLessThanOrEqual(65);
  expect([having("t7"), having("0kept")]).toEqual([1, 1]);
  expect(rows("pragma integrity_check")).toMatchObject([{ integrity_check: "ok" }]);
});

test("a session that is deleted while the index is half merged leaves no term behind", async () => {
  const { file, ledger, remove, merge, having } = await setUp();
  fillIndex(file, ["pelican"], 1);
  fillIndex(file, ["kept"], 60);
  merge(-2);
  remove("pelican");
  await ledger.compact();
  expect([readFileSync(file).includes("pelican"), having("0kept")]).toEqual([false, 60]);
});

test("the index is not written anew if nothing has been deleted from it", async () => {
  const { file, ledger, rows } = await setUp();
  for (const name of ["a", "b"]) fillIndex(file, [name], 1);
  const pages = () => rows("select id from passage_terms_data");
  const before = pages();
  await ledger.compact();
  expect(pages()).toEqual(before);
});

test("another process writes while the index is written anew", async () => {
  const { world, file, ledger, remove } = await setUp();
  fillIndex(file, ["pelican"], 1);
  fillIndex(file, ["kept"], 8000);
  remove("pelican");
  // It tries as seldom as a Gangway that has long been waiting, and says when it has had the lock in mid-merge.
  const script = `
    const { DatabaseSync } = require(${JSON.stringify(join(ROOT, "node_modules/@photostructure/sqlite"))});
    const database = new DatabaseSync(${JSON.stringify(file)});
    const parts = database.prepare("select count(distinct id >> 37) as count from passage_terms_data");
    const before = parts.get().count;
    console.log("ready");
    setInterval(() => {
      try {
        database.exec("begin immediate");
        if (parts.get().count > before + 2) console.log("between");
        database.exec("commit");
      } catch {}
    }, ${LIMITS.ledgerPollMs});`;
  const other = world.spawn(process.execPath, ["-e", script]);
  await other.shows("ready");
  await ledger.compact();
  await other.shows("between");
});
