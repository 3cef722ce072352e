// Stored sessions and running fleets, when the config, a machine or the database is not as it was.
import { once } from "node:events";
import { readFileSync, rmSync } from "node:fs";
import { connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { DatabaseSync } from "@photostructure/sqlite";
import { expect, onTestFinished, test } from "vitest";
import { isKnownDead, thisProcess } from "../../src/launch/this-process.ts";
import { Ledger } from "../../src/ledger/ledger.ts";
import { TestFleet } from "../support/fleet.ts";
import { Served } from "../support/server.ts";
import { STORES, useStores } from "../support/stores.ts";
import { type Json, scriptedCommand, World } from "../support/world.ts";

const stores = useStores();
const SAY = 'say("hello")';

async function setUp(kind: (typeof STORES)[number]) {
  const world = new World();
  const store = await stores.fresh(kind, world);
  const configure = (settings: Json = {}) =>
    world.scripted({}, { ...store.settings, agents: { other: { command: scriptedCommand() } }, ...settings });
  configure();
  return { world, store, configure };
}

async function stop({ process }: Served) {
  process.child.kill();
  await process.done;
}

/** The tier in which the message has run. */
async function tierOf(served: Served, session: string, agent?: string) {
  const sent = await served.json(`POST /api/sessions/${session}/messages`, { text: SAY, agent });
  expect(sent).toMatchObject({ status: 200 });
  const events = await served.until(session, "run.ended", sent.afterSeq);
  expect(events.at(-1).outcome).toBe("completed");
  return events.find(({ type }) => type === "run.started").sandbox;
}

test.each(STORES)("on %s, a session keeps its sandbox and workspace when the config's change", async (kind) => {
  const { world, configure } = await setUp(kind);
  configure({ sandbox: "namespace" });
  await world.play(SAY, "--session", "mine");
  const before = await Served.start(world);
  const session = await before.session({ agent: "fake" });
  await stop(before);

  configure({ sandbox: "local", workspaces: join(world.root, "elsewhere") });
  const served = await Served.start(world);
  for (const name of [session, "mine"]) {
    for (const agent of [undefined, "fake", "other"]) expect(await tierOf(served, name, agent)).toBe("namespace");
  }
});

test("a hand-over moves the server's session to the operator's sandbox, and lifts no need for approval", async () => {
  const { world, configure } = await setUp("SQLite");
  const before = await Served.start(world);
  const session = await before.session({ agent: "fake", approve: "all" });
  await stop(before);

  configure({ sandbox: "namespace" });
  const served = await Served.start(world);
  expect([await tierOf(served, session), await tierOf(served, session, "fake")]).toEqual(["local", "namespace"]);
  const { id: agent } = await served.json("POST /v1/agents", { name: "Asks", model: "executor=acp:other" });
  const { error } = await served.json(`POST /api/sessions/${session}/messages`, { text: SAY, agent });
  expect(error.message).toContain("another permission policy");
});

test("a role that may not make the queue's schema still has a server, and is told what a fleet needs", async () => {
  const { world, store, configure } = await setUp("PostgreSQL");
  await store.sql("create role modest login password 'p'; grant create on schema public to modest");
  configure({ database: store.place.replace(/\/\/.*@/, "//modest:p@") });
  const served = await Served.start(world);
  expect(await served.turn(await served.session({ agent: "fake" }), SAY)).toBe("hello");
  expect(served.process.stdout).toMatch(/works alone.*GRANT CREATE/);
  expect(await world.gangway("worker")).toMatchObject({ code: 2, stderr: expect.stringContaining("GRANT CREATE") });
});

test("a worker that loses a key proves it again soon", async () => {
  const { world, store, configure } = await setUp("PostgreSQL");
  const key = world.write("key", "a-dummy-key");
  const hermes = {
    command: scriptedCommand({
      session: { modes: { currentModeId: "default", availableModes: [{ id: "default" }] } },
      on: { "session/set_model": "return {}" },
    }),
  };
  const work = { api: "open_ai_chat", base_url: "http://127.0.0.1:9", key_file: key, model: "m" };
  configure({ providers: { work }, agents: { hermes } });
  const fleet = new TestFleet(world, store.place);
  const [served] = await Promise.all([fleet.server("a"), fleet.worker("x")]);
  const session = await served.session({ agent: "m;provider=work;executor=acp:hermes" });
  const hasKey = async () =>
    (await served.json("GET /api/workers")).data[0].agents.some(({ providers }: Json) => providers.includes("work"));
  rmSync(key);
  await served.send(session, SAY);
  await expect.poll(hasKey).toBe(false);
  world.write("key", "a-dummy-key");
  await served.until(session, "run.started");
  expect(await hasKey()).toBe(true);
});

test("a database whose address is gone for a while is waited for", async () => {
  const { world, store } = await setUp("PostgreSQL");
  const sockets = new Set<Socket>();
  const relay = createServer((near) => {
    const far = connect(stores.postgres.port, "127.0.0.1");
    for (const socket of [near, far]) sockets.add(socket.on("error", () => {}));
    near.pipe(far).pipe(near);
  });
  const listen = () => once(relay.listen(join(world.root, ".s.PGSQL.5432")), "listening");
  await listen();
  const ledger = await Ledger.open(`${store.place.replace(/:\d+\//, "/")}?host=${world.root}`);
  onTestFinished(() => ledger.close().then(() => void relay.close()));
  for (const socket of sockets) socket.destroy();
  await once(relay.close(), "close");

  const { isDisconnection } = ledger.store;
  const missed = await new Promise((resolve) => connect(join(world.root, ".s.PGSQL.5432")).on("error", resolve));
  const unresolved = ["ENOTFOUND", "EAI_AGAIN", "EHOSTUNREACH"].map((code) => ({ code }));
  expect([missed, ...unresolved].map((error) => isDisconnection?.(error))).toEqual([true, true, true, true]);
  const reading = ledger.persist(() => ledger.sessionNames());
  await listen();
  expect(await reading).toEqual([]);
});

test("a process of another machine with the same host name is not taken for dead", () => {
  const gone = { ...JSON.parse(thisProcess()), started: "long ago" };
  const holders = [gone, { ...gone, machineId: undefined }, { ...gone, machineId: "another" }];
  expect(holders.map((holder) => isKnownDead(JSON.stringify(holder)))).toEqual([true, true, false]);
});

test("an import leaves a file that is no ledger as it is", async () => {
  const { world } = await setUp("PostgreSQL");
  const foreign = join(world.root, "foreign.db");
  const database = new DatabaseSync(foreign);
  database.exec("create table notes (text)");
  database.close();
  for (const file of [foreign, world.write("notes.txt", "Not a database at all.\n"), world.write("empty.db", "")]) {
    const bytes = readFileSync(file);
    expect(await world.gangway("import", file)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("not a Gangway ledger"),
    });
    expect(readFileSync(file)).toEqual(bytes);
  }
});
