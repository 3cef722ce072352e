import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { contentsOf, makeSample, sampleSettings } from "../support/sample.ts";
import { indexAll } from "../support/search.ts";
import { Served } from "../support/server.ts";
import { STORES, useStores } from "../support/stores.ts";
import { type Json, ROOT, World } from "../support/world.ts";

const stores = useStores();
const FIXTURES = join(ROOT, "test/fixtures/stores");
const fixtureOf = (format: number, kind: string) => join(FIXTURES, `format-${format}-${kind.toLowerCase()}.json.gz`);
const CASES = readdirSync(FIXTURES).map((file) => ({ file, kind: STORES[file.includes("sqlite") ? 0 : 1] }));

async function setUp(kind: (typeof STORES)[number]) {
  const world = new World();
  const store = await stores.fresh(kind, world);
  world.configure(sampleSettings(store.settings));
  return { world, store };
}

test.each(CASES)("the store in $file opens whole, and its sessions go on", async ({ file, kind }) => {
  const { dump, contents, token, served, volume } = JSON.parse(String(gunzipSync(readFileSync(join(FIXTURES, file)))));
  const { world, store } = await setUp(kind);
  if (kind === "SQLite") world.write(store.place, Buffer.from(dump, "base64"));
  else execFileSync("psql", ["--quiet", "--set=ON_ERROR_STOP=1", store.place], { input: dump });
  const read = await contentsOf(world);
  expect(read).toMatchObject(contents);
  const counts = read["log done"].flatMap((event: Json) => (event.type === "usage" ? event : (event.usage ?? [])));
  expect(counts.map(({ cachedWriteTokens }: Json) => cachedWriteTokens)).toEqual([0, 0]);

  // The workspaces are where they were when it was written.
  const workspaces: string[] = contents.sessions.map(({ workspace }: Json) => workspace);
  const made = workspaces.flatMap((folder) => mkdirSync(folder, { recursive: true }) ?? []);
  onTestFinished(() => {
    for (const folder of made) rmSync(folder, { recursive: true, force: true });
  });
  expect((await world.gangway("approve", contents.tickets[0].ticket, "--json")).text).toBe("allow_once");
  const next = await world.play('say(fs.readFileSync(process.env.HOME + "/.state", "utf8"))', "--session", "done");
  expect([next.text, next.events[0].seq]).toEqual(["kept", contents["log done"].length + 1]);

  const folder = dirname(contents.sessions.find(({ name }: Json) => name === served).workspace);
  if (volume) writeFileSync(join(folder, ".volume"), volume);
  world.configure(sampleSettings({ ...store.settings, workspaces: folder }));
  const { process, url } = await Served.start(world);
  const shop = new Served(world, process, url, token);
  expect((await shop.json("GET /v1/agents")).data).toMatchObject([{ name: "Mender" }]);
  // What the store had used before it kept usage apart is counted from its events.
  const used = "select count(outcome) as runs, sum(input_tokens) as input, count(owner) as owned from usage";
  expect(Object.values((await store.sql(used))[0]).map(Number)).toEqual([5, 5, 1]);
  // The sessions that it came with get into the index, and are found there.
  await store.sql("update sessions set updated_at = 1 returning name");
  await indexAll(store.place);
  expect(await store.sql("select name from sessions where indexed_seq < last_seq")).toEqual([]);
  const found = async (caller: Served, q: string) =>
    (await caller.json(`GET /api/search?q=${q}`)).data.map(({ session }: Json) => session.id);
  const admin = new Served(world, process, url);
  expect([await found(admin, "ÜNÏCÖ"), await found(shop, "ÜNÏCÖ"), await found(shop, "orkin")]).toEqual([
    ["done"],
    [],
    [served],
  ]);
  expect((await shop.send(served, "Other words.", { "idempotency-key": "k" })).status).toBe(409);
  expect(await shop.turn(served, 'say("again")')).toBe("again");
});

test.each(STORES)("today's format has a fixture on %s", async (kind) => {
  const { world, store } = await setUp(kind);
  await world.gangway("sessions");
  const [{ version }] = await store.sql("select version from format");
  const file = fixtureOf(version, kind);
  if (process.env.KEEP_FIXTURES && !existsSync(file)) {
    const sample = { ...(await makeSample(world)), contents: await contentsOf(world) };
    if (kind === "SQLite") await store.sql("pragma wal_checkpoint(truncate)");
    const dump =
      kind === "SQLite"
        ? readFileSync(store.place, "base64")
        : String(execFileSync("pg_dump", ["--no-owner", store.place]));
    const volume = world.read(join(world.data, "workspaces/.volume"));
    writeFileSync(file, gzipSync(JSON.stringify({ ...sample, dump, volume })));
  }
  expect(existsSync(file), "CONTRIBUTING.md says how to write it").toBe(true);
});
