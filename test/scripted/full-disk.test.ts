import { copyFileSync, readdirSync, readFileSync, statfsSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "@photostructure/sqlite";
import { expect, onTestFinished, test } from "vitest";
import { Ledger } from "../../src/ledger/ledger.ts";
import { fillIndex } from "../support/search.ts";
import { CLI, type Json, World } from "../support/world.ts";

const MiB = 1024 * 1024;
const FLOOD = 'for (;;) { say("x".repeat(50_000)); await delay(1); }';

/** Gangway's folder is a small tmpfs, in a mount namespace that the commands enter. */
async function onSmallDisk(mebibytes = 14) {
  const world = new World().scripted();
  const config = world.read(".gangway/config.toml") ?? "";
  const mount = `mount -t tmpfs -o size=${mebibytes}m tmpfs "$GANGWAY_HOME" && echo mounted && read _`;
  const keeper = world.spawn("unshare", ["--user", "--map-root-user", "--mount", "sh", "-c", mount]);
  await keeper.shows("mounted");
  const folder = `/proc/${keeper.child.pid}/root${world.data}`;
  writeFileSync(join(folder, "config.toml"), config);
  const enter = ["-t", `${keeper.child.pid}`, "--user", "--mount", "--preserve-credentials", `--wd=${world.workspace}`];
  const gangway = (...args: string[]) => world.spawn("nsenter", [...enter, process.execPath, CLI, ...args]).done;
  const free = () => statfsSync(folder).bavail * statfsSync(folder).bsize;
  return {
    world,
    gangway,
    free,
    folder,
    play: (script: string, session: string) => gangway("run", "fake", script, "--json", "--session", session),
    /** As another program would, takes every byte that is left. */
    fill: () => writeFileSync(join(folder, crypto.randomUUID()), Buffer.alloc(free())),
    integrity() {
      const files = readdirSync(folder).filter((name) => name.startsWith("ledger.db"));
      for (const name of files) copyFileSync(join(folder, name), join(world.root, name));
      const copy = new DatabaseSync(join(world.root, "ledger.db"));
      const result = copy.prepare("pragma integrity_check").all();
      copy.close();
      return result;
    },
  };
}

test.each([
  ["rm", "flood"],
  ["gc", "--days", "0"],
])("a full disk fails the run clearly and damages nothing, and `%s` frees it", async (...removal) => {
  const { world, gangway, play, free, fill, integrity } = await onSmallDisk();
  const earlier = await play('say("kept")', "earlier");
  const flood = await play(FLOOD, "flood");
  expect([flood.code, flood.stderr]).toEqual([
    1,
    expect.stringMatching(/ledger cannot be written.*disk is full.*gangway (gc|rm)/),
  ]);
  expect(world.processes()).toEqual([]);
  expect(integrity()).toEqual([{ integrity_check: "ok" }]);

  fill();
  expect((await gangway("log", "earlier", "--json")).events).toEqual(earlier.events);
  const stored = await gangway("log", "flood", "--json");
  expect(stored.text.length).toBe(flood.text.length);
  fill();
  const refused = await play(FLOOD, "refused");
  expect([refused.code, refused.stderr]).toEqual([1, expect.stringMatching(/disk is full.*gangway (gc|rm)/)]);

  fill();
  expect(await gangway(...removal)).toMatchObject({ code: 0, stderr: expect.stringContaining("Deleted") });
  expect(free()).toBeGreaterThan(6 * MiB);
  expect((await play('say("again")', "earlier")).text).toBe("again");
});

test.each([1, 800])("`rm` takes %i passages out of a large search index on a full disk", async (passages) => {
  const { world, gangway, play, folder, free, fill, integrity } = await onSmallDisk(20);
  await play('say("x".repeat(2_000_000))', "pelican");
  const [ledger, outside] = [join(folder, "ledger.db"), join(world.root, "filled.db")];
  copyFileSync(ledger, outside);
  fillIndex(outside, ["pelican"], passages);
  fillIndex(outside, ["kept"], 5000);
  const merged = new DatabaseSync(outside);
  merged.exec("insert into passage_terms (passage_terms) values ('optimize'); vacuum");
  merged.close();
  copyFileSync(outside, ledger);
  fill();
  expect(await gangway("rm", "pelican")).toMatchObject({ code: 0, stderr: expect.stringContaining("Deleted") });
  expect(free()).toBeGreaterThan(5 * MiB);
  expect(readFileSync(ledger).includes("pelican")).toBe(false);
  expect(integrity()).toEqual([{ integrity_check: "ok" }]);
});

test.each([4.2, 7])("a log of %d MiB that the full disk has no room to move does not stop deleting", async (size) => {
  const { world, gangway, play, folder, free, fill, integrity } = await onSmallDisk(20);
  for (const session of ["small", "large", "held"]) await play('say("a")', session);
  const outside = join(world.root, "grown.db");
  copyFileSync(join(folder, "ledger.db"), outside);
  const ledger = await Ledger.open(outside);
  onTestFinished(() => ledger.close());
  // A reader keeps it all in the log.
  const reader = new DatabaseSync(outside);
  onTestFinished(() => reader.close());
  reader.exec("begin; select * from events");
  const claim: Json = await ledger.claim((await ledger.session("large")) as Json, "holder", 60_000);
  await ledger.append(claim, [{ run: null, body: { type: "text", text: "x".repeat(size * MiB) } }], { release: true });
  await ledger.claim((await ledger.session("held")) as Json, "holder", 60_000);
  copyFileSync(`${outside}-wal`, join(folder, "ledger.db-wal"));
  fill();
  // Nor does a deletion that is refused.
  expect(await gangway("rm", "held")).toMatchObject({ code: 2, stderr: expect.stringContaining("is running") });
  for (const session of ["small", "large"]) {
    fill();
    expect(await gangway("rm", session)).toMatchObject({ code: 0, stderr: expect.stringContaining("Deleted") });
  }
  expect([free() > size * MiB, integrity()]).toEqual([true, [{ integrity_check: "ok" }]]);
});

test("many streams leave no more to be moved out of the log than the reserve has room for", async () => {
  const file = join(new World().data, "ledger.db");
  const ledger = await Ledger.open(file);
  onTestFinished(() => ledger.close());
  const claims: Json[] = [];
  for (const name of "abcdefgh") {
    await ledger.createSession(name, "/w", {} as Json);
    claims.push(await ledger.claim((await ledger.session(name)) as Json, "holder", 60_000));
  }
  const drafts: Json = [{ run: null, body: { type: "text", text: "x".repeat(MiB / 32) } }];
  for (let seq = 0; seq < 32; seq++) await Promise.all(claims.map((claim) => ledger.append(claim, drafts, {}, seq)));
  // Of the 8 MiB that have been stored.
  expect(statSync(file).size).toBeGreaterThan(4 * MiB);
});
