import { expect, onTestFinished, test, vi } from "vitest";
import { thisProcess } from "../../src/launch/this-process.ts";
import { Ledger } from "../../src/ledger/ledger.ts";
import { strand, sweep } from "../../src/placement/claims.ts";
import { Rota } from "../../src/placement/fleet/rota.ts";
import { TestFleet } from "../support/fleet.ts";
import { useStores } from "../support/stores.ts";
import { type Json, World } from "../support/world.ts";

const stores = useStores();
const WHERE = "say(process.env.WORKER)";

async function setUp(settings: Json = {}) {
  const world = new World().scripted({}, { ...settings, agents: { fake: { pass_env: ["WORKER"] } } });
  const store = await stores.fresh("PostgreSQL", world);
  const ledger = await Ledger.open(store.place);
  onTestFinished(() => ledger.close());
  return { store, ledger, fleet: new TestFleet(world, store.place) };
}

test("a run wakes one worker, and all only if that one does not come", async () => {
  const { store, ledger, fleet } = await setUp();
  const [server, ...workers] = (await Promise.all([
    fleet.server("a"),
    ...["x", "y", "z"].map((name) => fleet.worker(name)),
  ])) as Json[];
  const woken: string[] = [];
  for (const { holder, advert } of await ledger.workers.live<Json>())
    ledger.queue?.onWake(holder, () => woken.push(advert.host));
  const session = await server.session({ agent: "fake" });
  const home = await server.turn(session, WHERE);
  // A worker's look for a job is an update, which fires this even if it finds none.
  await store.sql(`create sequence looks;
    create function look() returns trigger language plpgsql as 'begin perform nextval(''public.looks''); return null; end';
    create trigger look after update on graphile_worker._private_jobs for each statement
      when (current_query() not like '%add_job%') execute function look()`);
  const [turns, began] = [20, performance.now()];
  woken.length = 0;
  for (let turn = 0; turn < turns; turn++) await server.turn(session, WHERE);
  await expect.poll(() => woken).toEqual(Array(turns).fill(home));
  const [{ looks }] = await store.sql("select last_value::int as looks from looks");
  const polls = workers.length * Math.ceil((performance.now() - began) / 1000);
  // Fetching the job, and finding no other.
  expect(looks).toBeLessThanOrEqual(2 * turns + polls);

  for (const { child } of workers) child.kill("SIGSTOP");
  woken.length = 0;
  await server.send(await server.session({ agent: "fake" }), WHERE);
  await expect.poll(() => woken.slice(1).sort()).toEqual(["x", "y", "z"]);
  for (const { child } of workers) child.kill("SIGCONT");
});

test("a worker that loses the database as it tries its agent does not say that it lacks the agent", async () => {
  const { store, ledger, fleet } = await setUp();
  await store.sql(`create sequence tries;
    create function cut() returns trigger language plpgsql as 'begin
      if nextval(''public.tries'') = 1 then perform pg_terminate_backend(pg_backend_pid()); end if; return new; end';
    create trigger cut before insert on launches for each row execute function cut()`);
  await fleet.worker("x");
  expect(await store.sql("select last_value::int as tries from tries")).toEqual([{ tries: 2 }]);
  const [worker] = await ledger.workers.live<Json>();
  expect(worker?.advert.agents).toMatchObject([{ agent: "fake" }]);
});

test("with no server, the workers settle the run of a frozen one", async () => {
  const { store, fleet } = await setUp({ lease_seconds: 2 });
  // The first by name has the duty to sweep.
  const [server, first] = await Promise.all([fleet.server("a"), fleet.worker("x")]);
  const session = await server.session({ agent: "fake" });
  await server.until(session, "text", (await server.send(session, `${WHERE}; await hang()`)).afterSeq);
  await Promise.all([fleet.worker("y"), fleet.worker("z")]);
  server.process.child.kill("SIGKILL");
  first.child.kill("SIGSTOP");
  await expect.poll(() => store.sql("select outcome from runs")).toEqual([{ outcome: "indeterminate" }]);
  await expect.poll(() => store.sql("select id from launches")).toEqual([]);
  first.child.kill("SIGKILL");
});

test("a worker sweeps the fleet only if no other is fit to, or it may know more", async () => {
  const { ledger } = await setUp();
  const leaseMs = 600_000;
  const context: Json = { ledger, config: { leaseMs } };
  const renew = (holder: string, leftMs = leaseMs, isDraining = false) =>
    ledger.workers.renew({ holder, free: 1, advert: { isDraining } }, leftMs);
  let clock = 0;
  const now = vi.spyOn(performance, "now").mockImplementation(() => clock);
  onTestFinished(() => now.mockRestore());
  const rota = new Rota(context, false);
  const sweeps = async () => (await rota.next()).sweeps;
  await sweep(context);
  await Promise.all([renew("a", 2 * leaseMs), renew(thisProcess())]);
  expect([await sweeps(), await rota.next()]).toEqual([true, { sweeps: false, reaps: false }]);
  expect((await new Rota(context, true).next()).sweeps).toBe(true);
  clock += 4000;
  expect([await sweeps(), await sweeps()]).toEqual([true, false]);

  strand({ session: "s", key: "k", epoch: 1 });
  expect([await sweeps(), await sweep(context), await sweeps()]).toEqual([true, [], false]);

  await renew("a", 2 * leaseMs, true);
  expect(await sweeps()).toBe(true);
  await renew("a", leaseMs - 3500);
  expect(await rota.next()).toEqual({ sweeps: true, reaps: false });
  await renew("a", -1);
  expect(await rota.next()).toEqual({ sweeps: true, reaps: true });

  await renew("a", 2 * leaseMs);
  expect(await sweeps()).toBe(false);
  await renew(JSON.stringify({ ...JSON.parse(thisProcess()), started: "earlier" }));
  expect(await sweeps()).toBe(true);
});
