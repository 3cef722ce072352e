import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "@photostructure/sqlite";
import { expect, test } from "vitest";
import { Served } from "../support/server.ts";
import { useStores } from "../support/stores.ts";
import { type Json, ROOT, World } from "../support/world.ts";

const stores = useStores();
const UNTIL = (file: string) => `while (!fs.existsSync("${file}")) await delay(5);`;

/** A world whose ledger is on a disk that keeps only what was synced. `cut` keeps what a power cut now would leave. */
function onDisk() {
  const world = new World();
  const [disk, library] = [join(world.root, "disk"), join(world.root, "disk.so")];
  mkdirSync(disk);
  execFileSync("cc", ["-shared", "-fPIC", "-o", library, join(ROOT, "test/support/disk.c")]);
  Object.assign(world.env, { LD_PRELOAD: library, DISK: disk });
  const copy = (moment: string) => `cp ${disk}/ledger.db* $(mktemp -d ${world.root}/cut-${moment}-XXX)`;
  const left = (moment: string) =>
    join(world.root, readdirSync(world.root).find((name) => name.startsWith(`cut-${moment}-`)) ?? "none");
  return {
    world,
    left,
    synced: () => readFileSync(join(disk, "others"), "utf8").split("\n"),
    cut: (moment: string) => void execFileSync("sh", ["-c", copy(moment)]),
    agentCuts: (moment: string) => `sh(${JSON.stringify(copy(moment))});`,
    has(moment: string, rows: string): boolean {
      const database = new DatabaseSync(join(left(moment), "ledger.db"));
      try {
        expect(database.prepare("pragma integrity_check").all()).toMatchObject([{ integrity_check: "ok" }]);
        const hasTables = database.prepare("select 1 from sqlite_master").all().length > 0;
        return hasTables && database.prepare(`select 1 from ${rows}`).all().length > 0;
      } finally {
        database.close();
      }
    },
  };
}

/** Cuts the power at each moment at which someone is told of something. Says of each whether that has survived. */
async function cutEverywhere({ world, cut, agentCuts, has }: ReturnType<typeof onDisk>) {
  world.scripted({ start: UNTIL("start") });
  const admin = await Served.start(world);
  const shop = await admin.withToken("shop");
  cut("token");
  const session = await shop.session({ agent: "fake" });
  cut("session");
  const script = `${agentCuts("started")} say("a"); await ask(); ${agentCuts("obeyed")} ${UNTIL("end")}`;
  await shop.send(session, script);
  cut("input");
  await shop.fetch(`PUT /api/sessions/${session}/files/start`, "");
  const { ticket } = (await shop.until(session, "permission.asked")).at(-1);
  cut("ticket");
  expect((await shop.fetch(`POST /api/tickets/${ticket}/answer`, { approved: true })).status).toBe(200);
  cut("approved");
  await shop.send(session, 'say("queued")');
  cut("queued");
  await shop.fetch(`PUT /api/sessions/${session}/files/end`, "");
  await shop.until(session, "run.ended");
  cut("ended");
  await world.gangway("token", "revoke", "shop");
  cut("revoked");
  const rows = {
    token: "tokens where data like '%shop%'",
    session: "sessions",
    input: "events where type = 'input'",
    started: "events where type = 'run.started'",
    ticket: "tickets",
    obeyed: "events where type = 'permission.decided'",
    approved: "events where type = 'permission.decided'",
    queued: "messages",
    ended: "events where type = 'run.ended'",
    revoked: "tokens where revoked_at is not null",
  };
  return { session, kept: Object.entries(rows).map(([moment, which]) => [moment, has(moment, which)] as const) };
}

test("a power cut loses nothing that was acknowledged or acted on, and what is left goes on", async () => {
  const disk = onDisk();
  const { session, kept } = await cutEverywhere(disk);
  expect(kept.filter(([, isKept]) => !isKept)).toEqual([]);

  for (const { pid } of disk.world.processes()) process.kill(pid, "SIGKILL");
  const rebooted = new World().scripted();
  cpSync(disk.left("obeyed"), rebooted.data, { recursive: true });
  // Its holder has not outlived the cut.
  const database = new DatabaseSync(join(rebooted.data, "ledger.db"));
  database.exec("update sessions set holder = json_set(holder, '$.started', 'before')");
  database.close();
  const { events } = await rebooted.gangway("log", session, "--json");
  expect(events.slice(-2)).toMatchObject([{ decision: "allow" }, { type: "run.ended", outcome: "indeterminate" }]);
});

test("the same cuts lose all of that in a build without the syncs", async () => {
  const disk = onDisk();
  const { world } = disk;
  const build = join(world.root, "dist");
  cpSync(join(ROOT, "dist"), build, { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(world.root, "node_modules"));
  for (const file of readdirSync(build).filter((name) => name.startsWith("sqlite"))) {
    const code = readFileSync(join(build, file), "utf8");
    writeFileSync(join(build, file), code.replace('"full"', '"normal"').replace(/files\.syncSoon\(.*?\)/, ";"));
  }
  world.command = [process.execPath, join(build, "cli.js")];
  expect((await cutEverywhere(disk)).kept.filter(([, isKept]) => isKept)).toEqual([]);
});

test("streamed text reaches the disk soon, though nothing follows it", async () => {
  const { world, cut, has } = onDisk();
  const run = world.scripted().start("run", "fake", 'say("peli" + "can"); await hang()', "--json");
  await run.shows("pelican");
  let cuts = 0;
  const isKept = () => {
    cut(String(++cuts));
    return has(String(cuts), "events where data like '%pelican%'");
  };
  await expect.poll(isKept, { interval: 200, timeout: 5000 }).toBe(true);
});

test("with many streams, whose checkpoints come less often, a power cut loses nothing that was acknowledged", async () => {
  const { world, agentCuts, has } = onDisk();
  const bundle = readdirSync(join(ROOT, "dist")).find((name) => /^ledger-.*\.js$/.test(name)) ?? "";
  const script = `
    const { Ledger } = require(${JSON.stringify(join(ROOT, "dist", bundle))});
    const sh = require("node:child_process").execSync;
    const file = ${JSON.stringify(join(world.data, "ledger.db"))};
    (async () => {
      const ledger = await Ledger.open(file);
      const claims = [];
      for (const name of "abcdefgh") {
        await ledger.createSession(name, "/w", {});
        claims.push(await ledger.claim(await ledger.session(name), "holder", 60_000));
      }
      const add = (claim, body, afterSeq) => ledger.append(claim, [{ run: null, body }], {}, afterSeq);
      const stream = (text, afterSeq) => Promise.all(claims.map((claim) => add(claim, { type: "text", text }, afterSeq)));
      for (let seq = 0; seq < 200; seq++) await stream("x".repeat(500), seq);
      await stream("pelican", 200);
      await add(claims[0], { type: "input", delivery: "steer", text: "heron" });
      ${agentCuts("crowded")}
      console.log(require("node:fs").statSync(file + "-wal").size);
      await ledger.close();
    })()`;
  const { stdout, stderr } = await world.spawn(process.execPath, ["-e", script]).done;
  // At the usual pace, the log begins anew at 4 MB.
  expect(Number.parseInt(stdout, 10), stderr).toBeGreaterThan(6_000_000);
  expect(has("crowded", "events where data like '%heron%'")).toBe(true);
  expect(has("crowded", "events where data like '%pelican%' group by type having count(*) = 8")).toBe(true);
});

test("an upload is synced, with its folders, before it is acknowledged", async () => {
  const { world, synced } = onDisk();
  const server = await Served.start(world.scripted());
  const session = await server.session({ agent: "fake" });
  expect(synced()).toContain(join(world.data, "workspaces"));
  await server.fetch(`PUT /api/sessions/${session}/files/notes/a.txt`, "kept");
  const inWorkspace = synced().flatMap((path) => /workspaces\/[^/]+(.*?)(-[-\w]+)?$/.exec(path)?.[1] ?? []);
  expect(inWorkspace.sort()).toEqual(["", "/notes", "/notes/.upload"]);
});

test("an agent's files that a power cut has torn are put back from the ledger", async () => {
  const world = new World().scripted({}, { sandbox: "namespace", agents: { fake: { state: [".state"] } } });
  const store = await stores.fresh("SQLite", world);
  const read = async () =>
    (await world.play('say(fs.readFileSync(process.env.HOME + "/.state", "utf8"))', "--session", "s")).text;
  await world.play('fs.writeFileSync(process.env.HOME + "/.state", "whole")', "--session", "s");
  const [{ key }] = await store.sql("select key from sessions");
  const file = join(world.data, "sessions", key, "fake/.state");
  writeFileSync(file, "newer");
  expect(await read()).toBe("newer");
  writeFileSync(file, "ne");
  await store.sql("update states set data = json_set(data, '$.savedAt', 1)");
  expect(await read()).toBe("newer");
});

test("a crash of a PostgreSQL whose synchronous_commit is off loses others' commits, and none of Gangway's", async () => {
  const world = new World();
  const store = await stores.fresh("PostgreSQL", world);
  await store.sql("create table notes (text text)");
  for (const setting of ["synchronous_commit = off", "wal_writer_delay = '10s'", "bgwriter_lru_maxpages = 0"])
    await store.sql(`alter system set ${setting}`);
  const crash = () => stores.postgres.stop("crash").then(() => stores.postgres.start());
  await crash();
  const run = await world.scripted({}, store.settings).play('say("a")', "--session", "s");
  await world.gangway("token", "create", "shop");
  await store.sql("insert into notes values ('lost')");
  await crash();
  expect(await store.sql("select * from notes")).toEqual([]);
  expect((await world.gangway("log", "s", "--json")).events).toEqual(run.events);
  expect((await world.gangway("token", "list", "--json")).events.map(({ name }: Json) => name)).toEqual(["shop"]);
});
