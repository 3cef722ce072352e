import { describe, expect, test } from "vitest";
import { terminal } from "../support/terminal.ts";
import { type Json, World } from "../support/world.ts";

/** An agent whose nth launch asks to run the nth list of commands, and notes in `ran` those that it may. */
function worldAsking(lists: string[][], settings: object = {}, kinds = ["allow_once", "reject_once"]) {
  const script = `for (const command of ${JSON.stringify(lists)}[launches() - 1] ?? []) {
      const toolCallId = crypto.randomUUID();
      const answer = await ask({ toolCallId, kind: "execute", rawInput: { command } }, ${JSON.stringify(kinds)});
      if (answer === "cancelled") return { stopReason: "cancelled" };
      if (answer.startsWith("allow")) fs.appendFileSync("ran", command + ";");
      update({ sessionUpdate: "tool_call_update", toolCallId, status: "completed" });
    }
    say("done"); return { stopReason: "end_turn" }`;
  return new World().scripted({ on: { "session/prompt": script } }, settings);
}

/** Starts a run with no terminal, and gives the ticket on which it is left. */
async function leftWaiting(world: World, ...flags: string[]) {
  const run = await world.play("go", "--session", "s", ...flags);
  expect(run.code, run.stderr).toBe(3);
  return run.of("run.waiting")[0].tickets[0];
}

/** Starts a run at a terminal where nobody answers. */
async function held(world: World) {
  const holder = terminal(world, "gangway run fake go --session s");
  await holder.shows("Allow this?");
  return { holder, ticket: (await waiting(world))[0].ticket };
}

const waiting = async (world: World) => (await world.gangway("tickets", "--json")).events;
const state = async (world: World) => (await world.gangway("sessions", "--json")).events[0].state;
const history = (world: World) => world.gangway("log", "s", "--json");
const lastPrompt = (world: World) => JSON.stringify(world.received("session/prompt").at(-1).params.prompt);

describe("with no terminal", () => {
  test("the run waits, and an approval resumes it in a new attempt, once", async () => {
    const world = worldAsking([["make"], ["make"]]);
    const ticket = await leftWaiting(world);
    expect([await state(world), world.processes(), world.read("project/ran")]).toEqual(["waiting", [], undefined]);
    const [listed] = await waiting(world);
    expect(listed).toMatchObject({ ticket, session: "s", call: { rawInput: { command: "make" } } });
    expect((await world.gangway("tickets")).stdout).toMatch(new RegExp(`^${ticket} · session s.*\\$ make`, "s"));
    expect((await world.gangway("tickets", "--json", "--session", "other")).stdout).toBe("");

    const approved = await world.gangway("approve", ticket, "--json");
    expect([approved.code, approved.text, world.read("project/ran")]).toEqual([0, "done", "make;"]);
    expect(approved.ended).toMatchObject({ run: listed.run, outcome: "completed" });
    expect(approved.of("permission.decided")).toMatchObject([
      { ticket, decision: "allow", by: "command" },
      { decision: "allow", by: `ticket:${ticket}` },
    ]);
    expect(lastPrompt(world)).toMatch(/make.*approved/);
    expect([await state(world), await waiting(world), world.processes()]).toEqual(["completed", [], []]);

    const before = (await history(world)).stdout;
    for (const verb of ["approve", "deny"]) {
      const again = await world.gangway(verb, ticket);
      expect(again).toMatchObject({ code: 2, stderr: expect.stringContaining("already approved") });
    }
    expect((await history(world)).stdout).toBe(before);
  });

  test.each([
    ["another call", ["make install"], undefined],
    ["the same call a second time", ["make", "make"], "make;"],
  ])("the grant does not cover %s", async (_, again, ran) => {
    const world = worldAsking([["make"], again]);
    const ticket = await leftWaiting(world);
    const approved = await world.gangway("approve", ticket);
    const [next] = await waiting(world);
    expect([approved.code, world.read("project/ran"), next.call.rawInput.command]).toEqual([3, ran, again.at(-1)]);
    expect(approved.stderr).toContain(`gangway approve ${next.ticket}`);
  });

  test("an unused grant ends with its run", async () => {
    const world = worldAsking([["make"], [], ["make"]]);
    expect((await world.gangway("approve", await leftWaiting(world))).code).toBe(0);
    await leftWaiting(world);
    expect(world.read("project/ran")).toBeUndefined();
  });

  test("a denial resumes the run, and gives the agent the reason", async () => {
    const world = worldAsking([["make"], ["make"]]);
    const denied = await world.gangway("deny", await leftWaiting(world), "--reason", "not today", "--json");
    expect([denied.code, denied.text, world.read("project/ran")]).toEqual([0, "done", undefined]);
    expect(denied.of("permission.decided")[0]).toMatchObject({ decision: "deny", reason: "not today" });
    expect(lastPrompt(world)).toContain("denied it: not today");
  });

  test("the resumed run keeps its own rules and its policy", async () => {
    const world = worldAsking([["make"], ["make", "rm x", "ls"]]);
    const ticket = await leftWaiting(world, "--approve", "all", "--ask", "command=make", "--deny", "command=rm");
    expect([(await world.gangway("approve", ticket)).code, world.read("project/ran")]).toEqual([0, "make;ls;"]);
  });

  test("a lasting grant is given only with --always", async () => {
    const world = worldAsking([["make"], ["make"]], {}, ["allow_always", "reject_once"]);
    const ticket = await leftWaiting(world);
    expect(await world.gangway("approve", ticket)).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/--always/),
    });
    expect([(await world.gangway("approve", ticket, "--always")).code, world.read("project/ran")]).toEqual([
      0,
      "make;",
    ]);
  });

  test("of two requests at once, neither is lost, and nothing runs unapproved", async () => {
    const script = `const run = (command) => ask({ kind: "execute", rawInput: { command } })
        .then((answer) => answer === "allow_once" && fs.appendFileSync("ran", command + ";"));
      await Promise.all(["a", "b"].filter((c) => !sh("cat ran").includes(c + ";")).map(run)); say("done");
      return { stopReason: "end_turn" }`;
    const world = new World().scripted({ on: { "session/prompt": script } });
    const first = await world.gangway("approve", await leftWaiting(world));
    expect([first.code, world.read("project/ran")]).toEqual([3, "a;"]);
    const second = await world.gangway("approve", (await waiting(world))[0].ticket);
    expect([second.code, world.read("project/ran")]).toEqual([0, "a;b;"]);
  });

  test("a ticket expires, which ends its run", async () => {
    const world = worldAsking([["make"]], { ticket_seconds: 2 });
    const ticket = await leftWaiting(world);
    await world.start("log", "s", "--follow").shows("Nobody answered its ticket in time");
    expect(await world.gangway("approve", ticket)).toMatchObject({ code: 2, stderr: expect.stringMatching(/expired/) });
    expect([await state(world), await waiting(world)]).toEqual(["deadline", []]);
  });

  test("a new message withdraws the ticket, and ends its run", async () => {
    const world = worldAsking([["make"]]);
    const ticket = await leftWaiting(world);
    const next = await world.play("something else", "--session", "s");
    expect([next.code, next.notices]).toEqual([0, expect.stringContaining("withdraws the ticket")]);
    expect((await history(world)).of("run.ended")).toMatchObject([{ outcome: "cancelled" }, { outcome: "completed" }]);
    expect((await world.gangway("approve", ticket)).stderr).toContain("withdrawn");
  });

  test("cancel ends a waiting run, and steer says what to do instead", async () => {
    const world = worldAsking([["make"]]);
    await leftWaiting(world);
    expect(await world.gangway("steer", "s", "hello")).toMatchObject({ code: 2 });
    expect((await world.gangway("cancel", "s")).code).toBe(0);
    expect([await state(world), await waiting(world)]).toEqual(["cancelled", []]);
  });

  test("an unknown ticket is refused", async () => {
    const refused = await new World().gangway("approve", "nope");
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringContaining("gangway tickets") });
  });
});

describe("while its holder lives", () => {
  test("an answer from another process continues the run in place", async () => {
    const world = worldAsking([["make", "ls"]]);
    const { holder, ticket } = await held(world);
    expect(await state(world)).toBe("waiting");
    const first = await world.gangway("approve", ticket, "--json");
    expect([first.code, world.read("project/ran")]).toEqual([3, "make;"]);
    const second = await world.gangway("deny", first.of("permission.asked")[0].ticket);
    expect([second.code, second.stdout, world.read("project/ran")]).toEqual([0, "done\n", "make;"]);
    expect(second.stderr).toMatch(/^ticket \w+: denied$/m);
    await holder.shows("exit 0");
    expect([world.received("initialize").length, world.received("session/prompt").length]).toEqual([1, 1]);
  });

  test("an answer to one of two tickets names the other", async () => {
    const script = 'say(String(await Promise.all([ask(), ask()]))); return { stopReason: "end_turn" }';
    const world = new World().scripted({ on: { "session/prompt": script } });
    await held(world);
    await expect.poll(() => waiting(world)).toHaveLength(2);
    const [one, other] = (await waiting(world)).map(({ ticket }) => ticket);
    expect(await world.gangway("approve", one)).toMatchObject({ code: 3, stderr: expect.stringContaining(other) });
    expect(await world.gangway("deny", other)).toMatchObject({ code: 0, stdout: "allow_once,reject_once\n" });
  });

  test.each(["here", "elsewhere"])("a long wait stops the agent, and an answer %s starts it again", async (where) => {
    const world = worldAsking([["make"], ["make"]], { ticket_hold_seconds: 0.1 });
    const { holder, ticket } = await held(world);
    await world.start("log", "s", "--follow", "--json").shows("run.waiting");
    expect(world.processes().filter(({ command }) => command.includes("scripted-agent"))).toEqual([]);
    if (where === "here") holder.press("y", "Enter");
    else expect((await world.gangway("approve", ticket)).code).toBe(0);
    await holder.shows("exit 0");
    expect([world.read("project/ran"), (await history(world)).ended.outcome]).toEqual(["make;", "completed"]);
    expect(holder.screen()).not.toContain("no result");
  });

  test("a crash leaves the run waiting, and the answer completes it", async () => {
    const world = worldAsking([["make"], ["make"]]);
    const { ticket } = await held(world);
    const [holder] = world.processes().filter(({ command }) => command.includes("cli.js run"));
    process.kill(holder.pid, "SIGKILL");
    await world.start("log", "s", "--follow", "--json").shows("run.waiting");
    expect(await state(world)).toBe("waiting");
    expect((await world.gangway("approve", ticket)).code).toBe(0);
    expect([world.read("project/ran"), (await history(world)).ended.outcome]).toEqual(["make;", "completed"]);
  });

  test("the ticket expires", async () => {
    const world = worldAsking([["make"]], { ticket_seconds: 0.3 });
    await terminal(world, "gangway run fake go --session s").shows("exit 1");
    expect([await state(world), await waiting(world)]).toEqual(["deadline", []]);
  });

  test.each([600, 0.1])("a steer withdraws the ticket, and is delivered (hold: %d s)", async (seconds) => {
    const script = `if (JSON.stringify(params).includes("instead")) say("changed");
      else if (launches() === 1) await ask(); else say("back"); return { stopReason: "end_turn" }`;
    const world = new World().scripted({ on: { "session/prompt": script } }, { ticket_hold_seconds: seconds });
    const { holder } = await held(world);
    if (seconds < 1) await world.start("log", "s", "--follow", "--json").shows("run.waiting");
    expect((await world.gangway("steer", "s", "this instead")).code).toBe(0);
    await holder.shows("exit 0");
    const log = await history(world);
    expect([log.text, log.of("permission.decided")[0].decision]).toEqual(["changed", "cancelled"]);
  });
});

test.each([
  ["left", "approve"],
  ["left", "deny"],
  ["held", "approve"],
  ["held", "deny"],
])("a ticket that is %s takes one of approve and a racing %s", async (how, verb) => {
  const world = worldAsking([["make"], ["make"]]);
  const ticket = how === "held" ? (await held(world)).ticket : await leftWaiting(world);
  const answers = await Promise.all([world.gangway("approve", ticket), world.gangway(verb, ticket)]);
  const log = await history(world);
  const decisions = log.of("permission.decided").filter((event: Json) => event.ticket === ticket);
  expect([decisions.length, log.ended.outcome]).toEqual([1, "completed"]);
  expect(world.read("project/ran")).toBe(decisions[0].decision === "allow" ? "make;" : undefined);
  expect(answers.map(({ code }) => code).sort()).toEqual([0, 2]);
});
