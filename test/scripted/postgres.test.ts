import { once } from "node:events";
import { existsSync } from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { useStores } from "../support/stores.ts";
import { World } from "../support/world.ts";

const stores = useStores();
const S = ["--session", "s"];
const UNTIL_GO = 'while (!fs.existsSync("go")) await delay(10);';

async function onPostgres() {
  const world = new World();
  const store = await stores.fresh("PostgreSQL", world);
  return { world: world.scripted({}, store.settings), store };
}

test("a session is run, continued from another Gangway folder, listed and deleted", async () => {
  const { world, store } = await onPostgres();
  const first = await world.play('say("a\\0\\ud800")', ...S);
  const elsewhere = new World().scripted({}, store.settings);
  const second = await elsewhere.play('say("b")', ...S);
  expect([first.code, first.text, second.code]).toEqual([0, "a\0\ud800", 0]);
  expect((await world.gangway("log", "s", "--json")).events).toEqual([...first.events, ...second.events]);
  expect((await world.gangway("sessions", "--json")).events).toMatchObject([{ name: "s", state: "completed" }]);
  expect(existsSync(join(world.data, "ledger.db"))).toBe(false);
  expect((await world.gangway("rm", "s")).code).toBe(0);
  expect(await store.sql("select * from events")).toEqual([]);
});

test("a ticket is answered, and a run cancelled, from other processes", async () => {
  const world = new World();
  const command = 'ask({ kind: "execute", rawInput: { command: "deploy" } })';
  world.scripted(
    { on: { "session/prompt": `say(await ${command}); await next("session/cancel");` } },
    { database: await stores.postgres.database() },
  );
  const run = await world.play("go", ...S);
  expect(run.code).toBe(3);
  const approval = world.start("approve", run.of("permission.asked")[0].ticket, "--json");
  await approval.shows('"text":"allow_once"');
  expect((await world.gangway("cancel", "s")).code).toBe(0);
  expect((await approval.done).ended).toMatchObject({ run: run.events[0].run, outcome: "cancelled" });
});

test("a run outlives a crash and restart of the database", async () => {
  const { world } = await onPostgres();
  const script = `say("a"); ${UNTIL_GO} say("b"); fs.writeFileSync("said", "yes");`;
  const run = world.start("run", "fake", script, "--json", ...S);
  await run.shows('"text":"a"');
  await stores.postgres.stop("crash");
  world.write("project/go", "");
  await expect.poll(() => world.read("project/said")).toBe("yes");
  await stores.postgres.start();
  expect([(await run.done).code, run.text]).toEqual([0, "ab"]);
  expect((await world.gangway("log", "s", "--json")).events).toEqual(run.events);
});

test.each(["the commit", "its answer"])("an event is stored once when the connection loses %s", async (lost) => {
  const { world, store } = await onPostgres();
  let cuts = 0;
  const relay = createServer((client) => {
    const server = connect(stores.postgres.port, "127.0.0.1");
    let armed = false;
    server.pipe(client);
    client.on("data", (data) => {
      armed ||= cuts === 0 && data.includes('{"text":"pelican"}');
      if (!armed || !data.includes("commit\0")) return void server.write(data);
      cuts++;
      server.unpipe(client);
      if (lost === "the commit") client.destroy();
      else
        server
          .once("data", () => client.destroy())
          .resume()
          .write(data);
    });
    client.on("error", () => {}).on("close", () => server.destroy());
    server.on("error", () => {});
  }).listen(0, "127.0.0.1");
  await once(relay, "listening");
  onTestFinished(() => void relay.close());
  const database = store.place.replace(`:${stores.postgres.port}/`, `:${(relay.address() as AddressInfo).port}/`);
  const run = await world.scripted({}, { database }).play('say("peli" + "can")', ...S);
  expect([cuts, run.code, run.text]).toEqual([1, 0, "pelican"]);
  expect((await world.gangway("log", "s", "--json")).events).toEqual(run.events);
});

test.each([
  "postgres://gangway:SECRET@HOST/postgres",
  "postgres://gangway@HOST/postgres?password=SECRET",
  "postgres://gangway@HOST/postgres?password=a@SECRET",
  "postgres://gangway:SECRET@SECRET@HOST/postgres",
  "postgres://gangway:SECRET/SECRET@HOST/postgres",
  "postgres://gangway:SECRET#SECRET@HOST/postgres",
  "postgres://gangway:SECRET?SECRET@HOST/postgres",
  "postgres://gangway:SECRET%zz@HOST/postgres",
])("no error shows the password in %s", async (address) => {
  const { port } = stores.postgres;
  const database = address.replace("HOST", `127.0.0.1:${port}`);
  const { code, stdout, stderr } = await new World().configure({ database }).gangway("sessions");
  expect([code, stderr]).toEqual([2, expect.stringContaining("cannot be opened")]);
  expect(stdout + stderr).not.toMatch(/SECRET/i);
});
