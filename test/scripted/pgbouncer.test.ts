import { expect, test } from "vitest";
import { TestFleet } from "../support/fleet.ts";
import { behindPgBouncer } from "../support/pgbouncer.ts";
import { query } from "../support/postgres.ts";
import { useStores } from "../support/stores.ts";
import { World } from "../support/world.ts";

const stores = useStores();

test.each([
  { pool_mode: "session", listens: true },
  // Few connections, each lent in turn, so that no client keeps one by luck.
  { pool_mode: "transaction", default_pool_size: 3, server_round_robin: 1, listens: false },
])("in $pool_mode mode, commands and a fleet work through PgBouncer", async ({ listens, ...settings }) => {
  const direct = await stores.postgres.database();
  const { database, pooler } = await behindPgBouncer(direct, settings);
  const world = new World().scripted({}, { database });
  const run = await world.play('say("a")', "--session", "s");
  expect([run.code, (await world.gangway("log", "s", "--json")).events]).toEqual([0, run.events]);

  const fleet = new TestFleet(world, database);
  const [server, worker] = await Promise.all([fleet.server("server"), fleet.worker("worker")]);
  const session = await server.session({ agent: "fake" });
  for (const word of ["one", "two", "three"]) expect(await server.turn(session, `say("${word}")`)).toBe(word);
  const { afterSeq } = await server.send(session, 'say(await ask()); await next("session/cancel")');
  const { ticket } = (await server.until(session, "permission.asked", afterSeq)).at(-1);
  await server.fetch(`POST /api/tickets/${ticket}/answer`, { approved: true });
  expect((await server.until(session, "text", afterSeq)).at(-1).text).toBe("allow_once");
  expect((await world.gangway("cancel", session)).code).toBe(0);
  expect((await server.until(session, "run.ended", afterSeq)).at(-1).outcome).toBe("cancelled");
  expect((await server.fetch("GET /readyz")).status).toBe(200);

  const listeners = await query(direct, "select 1 from pg_stat_activity where query like 'listen gangway%'");
  expect(listeners.length > 0).toBe(listens);
  // Nothing is left on a connection that another program may be lent next.
  expect(
    await query(
      direct,
      "select 1 from pg_locks where locktype = 'advisory' and pid not in (select pid from pg_stat_activity where xact_start is not null)",
    ),
  ).toEqual([]);
  for (let lent = 0; lent < 3; lent++)
    expect(await query(database, "show lock_timeout")).toEqual([{ lock_timeout: "0" }]);
  expect(server.process.stdout + worker.stdout).not.toContain('"level":"error"');
  // graphile-worker begins to listen whatever the mode, so a job may be announced to a connection that nobody has.
  const warnings = pooler.stderr.split("\n").filter((line) => / (WARNING|ERROR) /.test(line));
  expect(warnings.filter((line) => listens || !line.includes("got packet 'A'"))).toEqual([]);
});

test("statement mode is refused at once, with the setting that helps", async () => {
  const direct = await stores.postgres.database();
  const { database, pooler } = await behindPgBouncer(direct, { pool_mode: "statement" });
  const world = new World();
  const refusal = { stderr: expect.stringContaining("Set PgBouncer's pool_mode to session or transaction") };
  expect(await world.scripted({}, { database }).play('say("a")')).toMatchObject(refusal);
  await world.scripted({}, { database: direct }).gangway("sessions");
  expect(await world.scripted({}, { database }).play('say("a")')).toMatchObject(refusal);
  expect(pooler.stderr.split("WARNING").length).toBeLessThan(10);
});
