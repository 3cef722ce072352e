import { describe, expect, test } from "vitest";
import { World } from "../support/world.ts";

const STUBBORN = 'process.on("SIGTERM", () => {}); setInterval(() => {}, 1000);';
// One child leaves the process group; the other also drops the environment. Both ignore SIGTERM.
const DAEMONS = `for (const env of [process.env, {}]) {
  const child = childProcess.spawn(process.execPath, ["-e", '${STUBBORN} console.log()', process.cwd()], { detached: true, env });
  await new Promise((ready) => child.stdout.once("data", ready));
}`;

describe.each(["local", "namespace"])("in %s", (sandbox) => {
  const start = (world: World, script: string) =>
    world.start("run", "fake", script, "--json", "--session", "s", "--sandbox", sandbox);

  test("an agent that ignores cancel and SIGTERM is killed, the run ends once, and the next prompt works", async () => {
    const world = new World().scripted();
    const run = start(world, `${STUBBORN} say("stuck"); await hang();`);
    await run.shows("run.started");
    await expect.poll(() => run.text).toBe("stuck");
    run.child.kill("SIGINT");
    await run.done;
    expect([run.code, run.ended.outcome]).toEqual([130, "cancelled"]);
    expect(run.notices).toContain("ignored the cancel");
    expect(world.received("session/cancel")).toHaveLength(1);
    expect(world.processes()).toEqual([]);
    expect((await world.play('say("next")', "--session", "s")).text).toBe("next");
  });

  test("detached grandchildren are gone after a clean stop", async () => {
    const world = new World().scripted();
    const run = await start(world, `${DAEMONS} process.stdin.on("end", () => process.exit()); say("up");`).done;
    expect(run.code).toBe(0);
    expect(world.processes()).toEqual([]);
  });

  test("after a SIGKILL of Gangway nothing is left, and the run ends as indeterminate with its facts", async () => {
    const world = new World().scripted();
    const run = start(world, `${DAEMONS} process.stdin.on("end", () => process.exit()); say("up"); await hang();`);
    await expect.poll(() => run.text).toBe("up");
    expect(world.processes().length).toBeGreaterThanOrEqual(3);
    run.child.kill("SIGKILL");
    await expect.poll(() => world.processes(), { timeout: 9000 }).toEqual([]);

    const log = await world.gangway("log", "s", "--json");
    expect([log.text, log.ended.outcome]).toEqual(["up", "indeterminate"]);
    await world.play('say("next")', "--session", "s");
    expect(world.received("session/prompt").at(-1).params.prompt[0].text).toContain("This turn ended as indeterminate");
  });

  test("an exit in mid-turn fails the run at once, with the status and a redacted tail, and is not retried", async () => {
    const world = new World().scripted({}, { agents: { fake: { pass_env: ["MINE"] } } });
    world.env.MINE = "a-private-value";
    const holdPipe = 'childProcess.spawn("sleep", ["600"], { stdio: "inherit" });';
    const run = await start(world, `${holdPipe} say("half"); console.error("boom", process.env.MINE); process.exit(7);`)
      .done;
    expect([run.code, run.text]).toEqual([1, "half"]);
    expect(run.ended.failure).toMatchObject({ class: "transport", stage: "ready" });
    expect(run.ended.failure.message).toMatch(/exited with status 7.*\nboom \[redacted\]/);
    expect(world.received("session/prompt")).toHaveLength(1);
    expect(world.processes()).toEqual([]);
    expect((await world.play('say("next")', "--session", "s")).text).toBe("next");
  });
});

test("the next start sweeps a tree whose watchdog was killed too", async () => {
  const world = new World().scripted();
  const run = world.start(
    "run",
    "fake",
    'say(sh("cat /proc/" + process.ppid + "/task/*/children")); await hang();',
    "--json",
  );
  await expect.poll(() => run.text).toMatch(/\d+ \d+/);
  const [agent, watchdog] = run.text.trim().split(" ").map(Number);
  process.kill(watchdog, "SIGKILL");
  run.child.kill("SIGKILL");
  await run.done;
  expect(world.processes().map(({ pid }) => pid)).toEqual([agent]);
  await world.gangway("sessions");
  expect(world.processes()).toEqual([]);
});

test("a cancel counts as one although the agent answers end_turn", async () => {
  const world = new World().scripted();
  const run = world.start("run", "fake", 'say("working"); await next("session/cancel");', "--json");
  await expect.poll(() => run.text).toBe("working");
  run.child.kill("SIGTERM");
  await run.done;
  expect([run.code, run.ended.outcome, run.notices]).toEqual([130, "cancelled", ""]);
});

test("Ctrl-C during a handshake that hangs cancels, and sends no prompt", async () => {
  const world = new World().scripted({ on: { "session/new": "await hang()" } });
  const run = world.start("run", "fake", 'say("no")', "--json");
  await expect.poll(() => world.received("session/new")).toHaveLength(1);
  run.child.kill("SIGINT");
  await run.done;
  expect([run.code, run.ended.outcome, world.received("session/prompt"), world.processes()]).toEqual([
    130,
    "cancelled",
    [],
    [],
  ]);
});

describe("a handshake that breaks", () => {
  test("is tried once more, with a notice", async () => {
    const world = new World().scripted({
      on: { "session/new": "if (launches() === 1) process.exit(3); return usual();" },
    });
    const run = await world.play('say("ok")');
    expect([run.code, run.text]).toEqual([0, "ok"]);
    expect(run.notices).toMatch(/exited with status 3.*once more/s);
  });

  test("twice fails the run as launch", async () => {
    const world = new World().scripted({ on: { initialize: "process.exit(3)" } });
    const run = await world.play('say("ok")');
    expect([run.code, world.received("initialize").length]).toEqual([1, 2]);
    expect(run.ended.failure).toMatchObject({ class: "launch", stage: "initializing" });
  });

  test.each([
    [
      "after the session exists",
      { session: { modes: { availableModes: [{ id: "m" }] } }, on: { "session/set_mode": "process.exit(3)" } },
    ],
    ["with an error answer", { on: { "session/new": 'fail(-32603, "no")' } }],
    ["on another protocol version", { hello: { protocolVersion: 9 } }],
  ])("%s is not tried again", async (_, options) => {
    const world = new World().scripted(options);
    const run = await world.play('say("ok")', "--mode", "m");
    expect([run.code, run.ended.outcome, world.received("initialize").length]).toEqual([1, "failed", 1]);
  });
});

describe("limits", () => {
  test("silence ends the run, and says so", async () => {
    const world = new World().scripted({}, { silence_seconds: 0.5 });
    const run = await world.play('await next("session/cancel")');
    expect([run.code, run.ended.outcome]).toEqual([1, "deadline"]);
    expect(run.ended.reason).toContain("silent for 0.5 s");
  });

  test("an agent that is busy for ever meets the limit of the whole run", async () => {
    const world = new World().scripted({}, { silence_seconds: 1 });
    const retrying = 'const timer = setInterval(() => update({ sessionUpdate: "retrying" }), 50);';
    const run = await world.play(`${retrying} await next("session/cancel"); clearInterval(timer);`, "--timeout", "2");
    expect(run.ended).toMatchObject({ outcome: "deadline", reason: expect.stringContaining("time limit of 2 s") });
  });

  test("time asleep counts for neither", async () => {
    const world = new World().scripted({}, { silence_seconds: 2, lease_seconds: 1 });
    const nap =
      'process.kill(process.ppid, "SIGSTOP"); await delay(4000); process.kill(process.ppid, "SIGCONT"); await delay(300);';
    const run = await world.play(`${nap} say("awake")`, "--timeout", "3");
    expect([run.ended.outcome, run.text]).toEqual(["completed", "awake"]);
  });

  test("a usage banner that is followed by silence is a quota failure", async () => {
    const world = new World().scripted({}, { silence_seconds: 0.5 });
    const run = await world.play(`say("You've hit your weekly limit · resets 3pm"); await hang();`);
    expect(run.ended.failure.class).toBe("quota");
  });
});

describe("how a turn ends", () => {
  test.each([
    ['say("API Error: 401 "); say("Invalid API key")', "failed", "credential"],
    ['say("exceeded retry limit, last status: 429 Too Many Requests\\n\\n")', "failed", "rate_limit"],
    [`say('{"error":{"type":"overloaded_error","message":"Overloaded"}}')`, "failed", "provider"],
    [`say("You've hit your "); say("usage limit. Try again in 2 hours.")`, "failed", "quota"],
    ["", "failed", "protocol"],
    ['say("hi"); return { stopReason: "tired" }', "failed", "protocol"],
    ['say("hi"); return { stopReason: "refusal" }', "refused", undefined],
    ['say("hi"); return { stopReason: "max_tokens" }', "limit", undefined],
    ['say("A 401 Unauthorized means an invalid API key.")', "completed", undefined],
    ['say("401")', "completed", undefined],
    ['say("HTTP 401 means: the key is wrong.")', "completed", undefined],
    ['say("The log has: API Error: 401 Invalid API key")', "completed", undefined],
    ['say("API Error: 401 is what you saw.\\n\\nHere is the fix.")', "completed", undefined],
  ])("%s is %s", async (script, outcome, failureClass) => {
    const run = await new World().scripted().play(`${script};`);
    expect([run.ended.outcome, run.ended.failure?.class, run.code]).toEqual([
      outcome,
      failureClass,
      outcome === "completed" ? 0 : 1,
    ]);
  });

  test("a usage limit buried in a generic error is quota, with its message and hint, and no retry", async () => {
    const world = new World().scripted();
    const run = await world.play(
      'fail(-32603, "Internal error", { message: "Usage limit reached. Try again in 2h 30m." })',
    );
    expect(run.ended.failure).toMatchObject({
      class: "quota",
      retryAfterMs: 9_000_000,
      message: expect.stringContaining("2h 30m"),
    });
    expect(world.received("session/prompt")).toHaveLength(1);
  });

  test("text that trails the end of a one-shot run is delivered, and is not the next run's", async () => {
    const world = new World().scripted();
    const first = await world.play('say("early "); process.stdin.on("end", () => say("late"));', "--session", "s");
    expect([first.text, first.events.at(-1).type]).toEqual(["early late", "run.ended"]);
    expect((await world.play('say("next")', "--session", "s")).text).toBe("next");
  });
});
