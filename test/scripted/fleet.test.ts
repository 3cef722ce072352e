import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { TestFleet } from "../support/fleet.ts";
import { long } from "../support/long.ts";
import { serve } from "../support/mock-model.ts";
import { ADMIN, Served } from "../support/server.ts";
import { useStores } from "../support/stores.ts";
import { type Json, type Started, scriptedCommand, World } from "../support/world.ts";

const stores = useStores();
const WHERE = "say(process.env.WORKER)";
const WAIT = `${WHERE}; while (!fs.existsSync("go")) await delay(5)`;
const ASK = 'say(await ask({ kind: "execute", rawInput: { command: "ls -l" } }))';
/** Whatever the prompt, so that a run can go on from its ticket. */
const ASKS = { on: { "session/prompt": `${ASK}; ${WHERE}; return { stopReason: "end_turn" }` } };
const FAKE = { agent: "fake" };

async function setUp(settings: Json = {}, options: object = {}) {
  const agents = { fake: { pass_env: ["WORKER"] }, ...settings.agents };
  const world = new World().scripted(options, { ...settings, agents });
  const store = await stores.fresh("PostgreSQL", world);
  const fleet = new TestFleet(world, store.place);
  const workers = async (...names: string[]): Promise<Record<string, Started>> =>
    Object.fromEntries(await Promise.all(names.map(async (name) => [name, await fleet.worker(name)])));
  return { world, store, fleet, workers };
}

const go = (served: Served, session: string) => served.fetch(`PUT /api/sessions/${session}/files/go`, "");
const said = (events: Json[]) => events.flatMap((event) => (event.type === "text" ? event.text : [])).join("");
const gauge = async (served: Served, name: string) =>
  Number(new RegExp(`^gangway_${name} (.*)`, "m").exec(await (await served.fetch("GET /metrics")).text())?.[1]);

/** Starts a run, and gives what its agent has said first. */
async function begin(served: Served, session: string, script: string) {
  const { afterSeq, run } = await served.send(session, script);
  const events = await served.until(session, "text", afterSeq);
  return { run, afterSeq, first: said(events), seq: events.at(-1).seq };
}

describe("two servers and three workers", () => {
  test("any server serves any session, which stays with its warm worker", async () => {
    const { fleet, workers, store, world } = await setUp();
    const [a, b] = await Promise.all([fleet.server("a"), fleet.server("b"), workers("x", "y", "z")]);
    const session = await a.session(FAKE);
    const home = await a.turn(session, WHERE);
    for (const served of [b, a, b, a])
      expect(await served.turn(session, `${WHERE}; say(String(launches()))`)).toBe(`${home}1`);

    const asked = await a.until(session, "permission.asked", (await a.send(session, ASK)).afterSeq);
    const { ticket, seq } = asked.at(-1);
    expect(await b.json(`POST /api/tickets/${ticket}/answer`, { approved: true })).toMatchObject({ decision: "allow" });
    expect(said(await a.until(session, "run.ended", seq))).toBe("allow_once");

    const { run, seq: begun } = await begin(a, session, WAIT);
    const [kept, dropped] = [await b.send(session, 'say("kept")'), await b.send(session, 'say("dropped")')];
    expect([kept.run, dropped.run]).toEqual([run, run]);
    expect((await a.json(`DELETE /api/sessions/${session}/messages/${dropped.id}`)).status).toBe(200);
    await go(b, session);
    expect(said(await b.until(session, "run.ended", begun))).toBe("kept");

    const hung = await begin(b, session, `${WHERE}; await next("session/cancel"); return { stopReason: "cancelled" }`);
    expect(await a.json(`POST /api/sessions/${session}/cancel`)).toMatchObject({ cancelled: true });
    expect((await b.until(session, "run.ended", hung.seq)).at(-1).outcome).toBe("cancelled");

    const twins = await Promise.all(
      [a, b].map((one) => one.json("POST /api/sessions", FAKE, { "idempotency-key": "k" })),
    );
    const sent = await Promise.all([a, b].map((one) => one.send(twins[0].id, WHERE, { "idempotency-key": "m" })));
    expect([twins[1].id, sent[1].run, sent.filter((one) => one.isRepeat).length]).toEqual([
      twins[0].id,
      sent[0].run,
      1,
    ]);

    const sessions = await Promise.all(Array.from({ length: 12 }, () => a.session(FAKE)));
    await Promise.all(sessions.map((one) => b.turn(one, WHERE)));
    const [{ count }] = await store.sql("select count(*) from pg_stat_activity where application_name = 'gangway'");
    expect(Number(count)).toBeLessThanOrEqual(2 * 5 + 3 * 8);

    const listed = await world.gangway("workers", "--json");
    expect(listed.events.map(({ host }) => host).sort()).toEqual(["x", "y", "z"]);
    expect(listed.events[0]).toMatchObject({
      capacity: 16,
      agents: [{ agent: "fake", tier: "local", providers: ["own"] }],
    });
    expect((await world.gangway("workers")).stdout).toMatch(/x:\d+ +\d+ of 16 .* fake in local \(own\)/);
  });

  test("a server diffs and undoes the run of a worker that is lost with its disk", async () => {
    const { fleet, world } = await setUp({ lease_seconds: 2 }, { log: "/dev/null" });
    const [a, x] = await Promise.all([fleet.server("a"), fleet.worker("x")]);
    const session = await a.session(FAKE);
    const commit = "git add .; git -c user.name=a -c user.email=a@example.test commit -qm a";
    await a.turn(session, `sh("git init -q; echo 1 >one; ${commit}"); say("ok")`);
    const { seq } = await begin(a, session, `sh("echo 2 >one; ${commit}"); say("ok"); await hang()`);
    x.child.kill("SIGKILL");
    await x.done;
    rmSync(join(world.root, "machines/x"), { recursive: true });
    await a.until(session, "run.ended", seq);
    const at = `/api/sessions/${session}`;
    expect(await (await a.fetch(`GET ${at}/patch?run=2`)).text()).toContain("-1\n+2\n");
    expect(await a.json(`POST ${at}/undo`, {})).toMatchObject({ files: [{ path: "one" }], refs: [{}], notices: [] });
  });

  test("a frozen worker that wakes commits nothing, and its session goes on elsewhere", async () => {
    const { fleet, workers, store, world } = await setUp({ lease_seconds: 3 });
    const [a, b, all] = await Promise.all([fleet.server("a"), fleet.server("b"), workers("x", "y", "z")]);
    const session = await a.session(FAKE);
    const { first, seq } = await begin(a, session, `${WAIT}; say("too late"); await hang()`);
    const frozen = all[first] as Started;
    frozen.child.kill("SIGSTOP");
    await go(a, session);
    const ended = (await b.until(session, "run.ended", seq)).at(-1);
    expect(ended.outcome).toBe("indeterminate");
    const second = await b.turn(session, WHERE);
    expect(Object.keys(all).filter((name) => name !== first)).toContain(second);

    const before = await store.sql("select * from events order by seq");
    frozen.child.kill("SIGCONT");
    await frozen.shows("has taken over the session");
    await expect.poll(() => world.processes().filter((one) => one.environment.includes(`WORKER=${first}`))).toEqual([]);
    expect(await store.sql("select * from events order by seq")).toEqual(before);
    await expect.poll(async () => (await world.gangway("workers", "--json")).events.length).toBe(3);
  });
});

describe("a frozen worker's agent", () => {
  const WRITES = `sh("(while :; do echo >>log; sleep 0.02; done) >/dev/null 2>&1 &"); say("on")`;
  const writers = (world: World) => world.processes().filter(({ command }) => command.includes("echo >>log"));

  test.each([
    ["a run", "namespace", `${WRITES}; await hang()`, "text"],
    ["an idle agent's job", "local", WRITES, "run.ended"],
  ])("is ended with its lease, and not before: %s in %s", async (_, sandbox, script, until) => {
    const { fleet, world } = await setUp({ sandbox, lease_seconds: 3 }, { log: "/dev/null" });
    const [a, x] = await Promise.all([fleet.server("a"), fleet.worker("x")]);
    const session = await a.session(FAKE);
    await a.until(session, until, (await a.send(session, script)).afterSeq);
    const lines = async () => (await (await a.fetch(`GET /api/sessions/${session}/files/log`)).text()).length;
    // That takes longer than a lease.
    await expect.poll(lines).toBeGreaterThan(160);
    expect(writers(world)).not.toEqual([]);
    x.child.kill("SIGSTOP");
    await expect.poll(() => writers(world)).toEqual([]);
    x.child.kill("SIGCONT");
    // Until it has said that it is back, the server has no worker, and refuses a run.
    await expect.poll(async () => (await world.gangway("workers", "--json")).events.length).toBe(1);
    expect(await a.turn(session, 'say("next")')).toBe("next");
  });

  test("is not a healthy one whose lease is too long for a timer", async () => {
    const { fleet } = await setUp({ lease_seconds: 365 * 24 * 60 * 60 });
    const [a] = await Promise.all([fleet.server("a"), fleet.worker("x")]);
    expect(await a.turn(await a.session(FAKE), 'await delay(700); say("alive")')).toBe("alive");
  });
});

describe("placement", () => {
  long("admission says what no live worker has, and a run goes only to one that has it all", async () => {
    let calls = 0;
    const base_url = await serve((_, response) => response.end(String(calls++)));
    const providers = { work: { api: "open_ai_chat", base_url, key_env: "WORK_KEY", model: "m" } };
    const eager = {
      start: `const { DEEPSEEK_BASE_URL: url, DEEPSEEK_API_KEY: key } = process.env;
        await fetch(url + "/chat/completions", { method: "POST", headers: { "x-api-key": key }, body: '{"model":"m"}' })`,
      session: { modes: { currentModeId: "default", availableModes: [{ id: "default" }] } },
      on: { "session/set_model": "return {}" },
    };
    const agents = { hermes: { command: scriptedCommand(eager), pass_env: ["WORKER"] } };
    const { fleet, store, world } = await setUp({ providers, agents });
    const served = await fleet.server("a");
    const refusal = async (agent: string) => {
      const { status, error } = await served.json("POST /api/sessions", { agent });
      return `${status} ${error?.message}`;
    };
    expect(await refusal("fake")).toBe("503 No worker is live. Start one with: gangway worker");
    await fleet.worker("blind", { settings: { workspaces: join(world.root, "other") }, env: { WORK_KEY: "k" } });
    expect(await refusal("fake")).toMatch(/^400 agent: No live worker sees this session's workspace/);
    await fleet.worker("strict", { settings: { sandbox: "namespace" } });
    expect(await refusal("fake")).toBe("400 agent: No live worker runs fake in local, only in namespace.");
    await fleet.worker("keyless");
    expect(await refusal("claude")).toMatch(
      /No live worker has claude with its own login.*gangway agents install claude/s,
    );
    const managed = "m;provider=work;executor=acp:hermes";
    expect(await refusal(managed)).toMatch(/No live worker has hermes with a key for the provider "work".*WORK_KEY/s);

    const key = "canary-5d1e8a7c93b2";
    await fleet.worker("keyed", { env: { WORK_KEY: key } });
    expect(calls).toBe(0);
    for (let round = 0; round < 3; round++)
      expect(await served.turn(await served.session({ agent: managed }), WHERE)).toBe("keyed");
    expect(calls).toBe(3);
    expect(JSON.stringify(await store.sql("select * from workers, runs, events"))).not.toContain(key);
  });

  test("busy workers serve the tokens in turn, and the queue is measured, bounded and open to change", async () => {
    const { fleet, store, world } = await setUp({ serve: { max_agents: 1, max_queued: 5 } });
    const [served] = await Promise.all([fleet.server("a"), fleet.worker("x")]);
    const [greedy, modest] = [await served.withToken("greedy"), await served.withToken("modest", "--max-runs", "1")];
    const blocker = await served.session(FAKE);
    await begin(served, blocker, WAIT);
    const queue = async (caller: Served) => {
      const session = await caller.session(FAKE);
      return { session, ...(await caller.send(session, 'say("first")')) };
    };
    const many = [await queue(greedy), await queue(greedy), await queue(greedy), await queue(greedy)];
    const few = await queue(modest);
    expect([await gauge(served, "runs_queued"), await gauge(served, "workers_live")]).toEqual([5, 1]);
    expect(await gauge(served, "queue_oldest_seconds")).toBeGreaterThan(0);
    expect((await queue(greedy)).error.message).toBe("All workers are busy, and 5 runs are queued.");
    expect(await greedy.json(`POST /api/sessions/${many[3].session}/cancel`)).toMatchObject({ cancelled: true });
    expect((await queue(modest)).error.message).toBe("This token may have 1 open runs at a time.");
    const [kept, dropped] = [await modest.send(few.session, 'say("second")'), await modest.send(few.session, "no")];
    expect((await modest.json(`DELETE /api/sessions/${few.session}/messages/${dropped.id}`)).status).toBe(200);

    expect((await world.gangway("steer", many[2].session, 'say("later")')).stderr).toContain("The message is stored");

    await go(served, blocker);
    const events = await modest.until(few.session, "run.ended");
    expect([said(events), kept.run, events[1].text]).toEqual(["firstsecond", few.run, expect.stringMatching(/queued/)]);
    expect(said(await greedy.until(many[2].session, "run.ended"))).toBe("firstlater");
    const order = (await store.sql("select run from events where type = 'run.started' order by at")).map(
      ({ run }) => run,
    );
    expect(order.slice(1, 3).sort()).toEqual([many[0].run, few.run].sort());
    expect(order.slice(3)).toEqual([many[1].run, many[2].run]);
    await expect.poll(() => store.sql("select key from graphile_worker.jobs")).toEqual([]);
  });

  test("a key from a command is kept out of a queued run, by a server and by a terminal", async () => {
    const key = "canary-5d1e8a7c93b2";
    const work = { api: "open_ai_chat", base_url: "http://127.0.0.1:9", key_command: ["echo", key], model: "m" };
    const { fleet, store, world } = await setUp({
      providers: { work },
      agents: { hermes: { command: scriptedCommand() } },
    });
    const [served, x] = await Promise.all([fleet.server("a"), fleet.worker("x")]);
    const session = await served.session({ agent: "m;provider=work;executor=acp:hermes" });
    x.child.kill("SIGSTOP");
    await served.send(session, `first ${key}`);
    await served.send(session, `second ${key}`);
    await world.gangway("steer", session, `third ${key}`);
    const stored = JSON.stringify(
      await store.sql(
        "select data from events union all select data from messages union all select title from sessions",
      ),
    );
    expect(stored).not.toContain(key);
    for (const word of ["first", "second", "third"]) expect(stored).toContain(`${word} [redacted]`);
  });

  test("a run leaves its warm worker when that is full, and the agent there is stopped", async () => {
    const { fleet, world } = await setUp({ serve: { max_agents: 2 } });
    const [served, x] = await Promise.all([fleet.server("a"), fleet.worker("x")]);
    const session = await served.session(FAKE);
    await served.turn(session, WHERE);
    await fleet.worker("y");
    x.child.kill("SIGSTOP");
    expect(await served.turn(session, WHERE)).toBe("y");
    x.child.kill("SIGCONT");
    await expect.poll(() => world.processes().filter((one) => one.environment.includes("WORKER=x"))).toEqual([]);
  });
});

describe("operation", () => {
  test("a message that is sent again through another server, while its worker sleeps, arrives once", async () => {
    const { fleet, store } = await setUp();
    const [a, b, x] = await Promise.all([fleet.server("a"), fleet.server("b"), fleet.worker("x")]);
    const session = await a.session(FAKE);
    const { seq } = await begin(a, session, WAIT);
    x.child.kill("SIGSTOP");
    const sent = [a, b].map((served) => served.send(session, 'say("once")', { "idempotency-key": "k" }));
    await expect.poll(async () => (await store.sql("select id from commands")).length).toBe(2);
    x.child.kill("SIGCONT");
    expect(await Promise.all(sent)).toMatchObject([{ status: 200 }, { status: 200 }]);
    await go(a, session);
    const events = await a.until(session, "run.ended", seq);
    expect(events.filter(({ type }) => type.startsWith("input")).map(({ type }) => type)).toEqual([
      "input",
      "input.delivered",
    ]);
  });

  long("a run that no worker takes ends at its limit, and a deleted session's homes go from each worker", async () => {
    const { fleet, world } = await setUp({ serve: { max_agents: 1 } });
    const impatient = { settings: { timeout_seconds: 1 } };
    const [served, x] = await Promise.all([fleet.server("a"), fleet.worker("x")]);
    const [kept, deleted] = [await served.session(FAKE), await served.session(FAKE)];
    await served.turn(deleted, WHERE);
    await begin(served, kept, WAIT);
    const { afterSeq } = await served.send(deleted, WHERE);
    await fleet.server("b", impatient);
    expect((await served.until(deleted, "run.ended", afterSeq)).at(-1)).toMatchObject({
      outcome: "deadline",
      reason: expect.stringContaining("No worker took the run"),
    });
    await go(served, kept);
    x.child.kill();
    await x.done;
    const homes = () => readdirSync(join(world.root, "machines/x/sessions")).length;
    expect([(await served.json(`DELETE /api/sessions/${deleted}`)).status, homes()]).toEqual([200, 2]);
    await fleet.worker("x");
    await expect.poll(homes).toBe(1);
  });

  test("a session is handed to another agent, and an approval can hold for the session", async () => {
    const other = { command: scriptedCommand(), env: { WORKER: "the other" } };
    const { fleet } = await setUp({ agents: { other } });
    const [served] = await Promise.all([fleet.server("a"), fleet.worker("x")]);
    const session = await served.session(FAKE);
    await served.send(session, ASK);
    const { ticket } = (await served.until(session, "permission.asked")).at(-1);
    const handOver = () =>
      served.json(`POST /api/sessions/${session}/messages`, { text: `${WHERE}; ${ASK}`, agent: "other" });
    expect((await handOver()).status).toBe(409);
    await served.json(`POST /api/tickets/${ticket}/answer`, { approved: true, forSession: true });
    await served.until(session, "run.ended");
    expect(said(await served.until(session, "run.ended", (await handOver()).afterSeq))).toBe("the otherallow_once");
    expect(await served.turn(session, WHERE)).toBe("the other");
  });

  test("SIGTERM drains a worker: its run ends, and its ticket goes on at another", async () => {
    const waits = { command: scriptedCommand(), pass_env: ["WORKER"] };
    const { fleet, world } = await setUp({ agents: { waits } }, ASKS);
    const env = { GANGWAY_TOKEN: ADMIN };
    const [served, x] = await Promise.all([fleet.server("a"), fleet.worker("x", { env }, "--port", "0")]);
    const probes = new Served(world, x, /probes are at (\S+)/.exec(x.stderr)?.[1] ?? "");
    const [asking, working] = [await served.session(FAKE), await served.session({ agent: "waits" })];
    await served.send(asking, "Go.");
    const { ticket, seq } = (await served.until(asking, "permission.asked")).at(-1);
    await begin(served, working, WAIT);
    expect([await gauge(probes, "agents_live"), (await probes.fetch("GET /api/sessions")).status]).toEqual([2, 404]);

    x.child.kill("SIGTERM");
    await served.until(asking, "run.waiting");
    expect((await probes.fetch("GET /readyz")).status).toBe(503);
    await go(served, working);
    expect([(await served.until(working, "run.ended")).at(-1).outcome, (await x.done).code]).toEqual(["completed", 0]);
    expect((await world.gangway("workers")).stderr).toContain("No worker is live");

    const answer = () => served.json(`POST /api/tickets/${ticket}/answer`, { approved: true });
    await expect.poll(async () => await gauge(served, "workers_live")).toBe(0);
    await fleet.worker("y");
    expect(await answer()).toMatchObject({ decision: "allow" });
    expect(said(await served.until(asking, "run.ended", seq))).toBe("allow_oncey");
  });

  test("a ticket that no worker holds is answered at a terminal, and goes on at a worker", async () => {
    const { fleet, world } = await setUp({}, ASKS);
    const [served, x] = await Promise.all([fleet.server("a"), fleet.worker("x")]);
    const session = await served.session(FAKE);
    await served.send(session, "Go.");
    const { ticket } = (await served.until(session, "permission.asked")).at(-1);
    x.child.kill();
    await Promise.all([x.done, fleet.worker("y")]);
    expect(await world.gangway("approve", ticket)).toMatchObject({ code: 0, stdout: "allow_oncey\n" });
  });

  test("a restart of the database costs no run, reader or queued input", async () => {
    const { fleet } = await setUp({ serve: { max_agents: 1 } });
    const [served] = await Promise.all([fleet.server("a"), fleet.worker("x")]);
    const [running, queued] = [await served.session(FAKE), await served.session(FAKE)];
    await begin(served, running, 'for (let n = 0; !fs.existsSync("go"); n++) { say(n + ","); await delay(5) }');
    await served.send(queued, WHERE);
    const readers = [running, queued].map((session) => served.until(session, "run.ended"));
    await served.until(queued, "input");
    await stores.postgres.stop("crash");
    await stores.postgres.start();
    await go(served, running);
    const [counted = [], later = []] = await Promise.all(readers);
    const numbers = said(counted).split(",").slice(0, -1).map(Number);
    expect([counted.at(-1).outcome, said(later)]).toEqual(["completed", "x"]);
    expect(numbers).toEqual(numbers.map((_, at) => at));
  });

  test("a worker that cannot renew stops its agent before its lease ends", async () => {
    const { fleet, store, world } = await setUp({ lease_seconds: 6 });
    const [served] = await Promise.all([fleet.server("a"), fleet.worker("x")]);
    const session = await served.session(FAKE);
    const { seq } = await begin(served, session, WAIT);
    const [{ held_until }] = await store.sql("select held_until from sessions");
    await stores.postgres.stop("crash");
    await expect.poll(() => world.processes().filter(({ command }) => command.includes("scripted-agent"))).toEqual([]);
    const stoppedAt = Date.now();
    await stores.postgres.start();
    expect(stoppedAt).toBeLessThan(Number(held_until));
    const { outcome, failure } = (await served.until(session, "run.ended", seq)).at(-1);
    expect(`${outcome} ${failure?.message}`).toMatch(/^failed .*could not renew|^indeterminate/);
  });

  test("leases run by the database's clock", async () => {
    const { fleet, world } = await setUp();
    const skew = (hours: number) => {
      const file = world.write(`skew${hours}.cjs`, `const { now } = Date; Date.now = () => now() + ${hours} * 3600e3;`);
      return { env: { NODE_OPTIONS: `--require ${file}` } };
    };
    const [served] = await Promise.all([fleet.server("a", skew(1)), fleet.worker("x", skew(-1))]);
    const session = await served.session(FAKE);
    const { run, seq } = await begin(served, session, WAIT);
    expect([
      (await served.json(`GET /api/sessions/${session}`)).state,
      (await served.send(session, WHERE)).run,
    ]).toEqual(["running", run]);
    await go(served, session);
    expect((await served.until(session, "run.ended", seq)).at(-1).outcome).toBe("completed");
  });

  test("one server is a whole fleet, and goes on with a session from the terminal", async () => {
    const { world } = await setUp();
    await world.play('say("hello")', "--session", "mine", "--sandbox", "namespace");
    const served = await Served.start(world);
    expect([await served.turn(await served.session(), 'say("a")'), await served.turn("mine", 'say("b")')]).toEqual([
      "a",
      "b",
    ]);
  });

  test("SQLite has no fleet, and one command copies its store, once", async () => {
    const world = new World().scripted({}, { agents: { fake: { state: [".state"] } }, sandbox: "namespace" });
    for (const command of [["worker"], ["workers"], ["serve", "--no-worker"], ["import"]])
      expect(await world.gangway(...command)).toMatchObject({
        code: 2,
        stderr: expect.stringContaining("needs PostgreSQL"),
      });
    await world.play('fs.writeFileSync(process.env.HOME + "/.state", "kept"); say("a\\0\\ud800")', "--session", "done");
    const waiting = await world.play(ASK, "--session", "waiting");
    const token = (await world.gangway("token", "create", "shop")).stdout.trim();
    const dump = () =>
      Promise.all(
        [["sessions"], ["tickets"], ["log", "done"], ["token", "list"]].map(
          async (words) => (await world.gangway(...words, "--json")).stdout,
        ),
      );
    const before = await dump();

    const { place, sql } = await stores.fresh("PostgreSQL", world);
    const config = join(world.data, "config.toml");
    world.write(config, `database = "${place}"\n${readFileSync(config, "utf8")}`);
    expect((await world.gangway("import", "absent.db")).stderr).toContain("There is no");
    expect((await world.gangway("import")).stderr).toMatch(/sessions 2, events \d+, tokens 1/);
    expect([await dump(), waiting.code, (await sql("select * from state_files")).length]).toEqual([before, 3, 1]);
    expect(await world.gangway("import")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('has "done" among its sessions'),
    });
    const served = await Served.start(world);
    expect((await new Served(world, served.process, served.url, token).json("GET /api/sessions")).status).toBe(200);
  });
});
