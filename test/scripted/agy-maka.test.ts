import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { AcpClient } from "../support/acp.ts";
import { withAgyCli, withAgyStandalone, withMaka } from "../support/documented-agents.ts";
import { Raft } from "../support/raft.ts";
import { type Json, World } from "../support/world.ts";

const SIGN_IN = { agents: { agy: { auth_method: "gemini-api-key" } } };
const choices = (world: World) =>
  world
    .received()
    .flatMap(({ method, params }) => (method.startsWith("session/set_") ? (params.value ?? params.modelId) : []));
const efforts = ({ availableModels }: Json) =>
  Object.fromEntries(
    availableModels.map(({ modelId, _meta }: Json) => [
      modelId,
      _meta.reasoningEfforts.map(({ id }: Json) => id).join(),
    ]),
  );

const AGY_CLI = {
  name: "Antigravity's CLI",
  make: withAgyCli,
  listed: { "agy_gemini-4-argon": "low,medium,high", "agy_gemini-4-neon": "low,medium,high" },
  model: "agy_gemini-4-neon",
  sets: ["gemini-4-neon", "high"],
  interjectsBy: "session/prompt",
};
const AGY_STANDALONE = {
  name: "Antigravity's standalone server",
  make: (world: World) => withAgyStandalone(world).configure(SIGN_IN),
  listed: { "agy_gemini-4-argon": "low,medium,high", "agy_gemini-4-neon": "low" },
  model: "agy_gemini-4-argon",
  sets: ["gemini-4-argon-high"],
  interjectsBy: "session/prompt",
};
const MAKA = {
  name: "Maka",
  make: withMaka,
  listed: { "maka_maka-small": "low", "maka_maka-large": "high,max" },
  model: "maka_maka-large",
  sets: ["maka-large", "ask", "high"],
  interjectsBy: "session/inject",
};

test.each([
  ...["local", "namespace"].flatMap((tier) => [AGY_CLI, AGY_STANDALONE].map((agent) => ({ ...agent, tier }))),
  { ...MAKA, tier: "local" },
  {
    ...MAKA,
    name: "Maka without injection",
    make: (world: World) => withMaka(world, { injects: false }),
    interjectsBy: "session/prompt",
    tier: "local",
  },
])(
  "$name in Raft, in $tier: detect, start, reply, interject, stop, load, go on",
  async ({ make, listed, model, sets, interjectsBy, tier }) => {
    const world = make(new World());
    const raft = await Raft.install(world, "--sandbox", tier);
    expect(efforts(await raft.detect())).toEqual(listed);
    const first = await raft.start({ model, effort: "high" });
    expect(choices(world)).toEqual(sets);
    const reply = `const raft = /Call it as[:] (.*)/.exec(params.prompt[0].text)?.[1] ?? "raft";
    await ask({ kind: "execute", rawInput: { command: "raft" } }); say(sh(raft + " message send one"));`;
    const answer = first.prompt(`${reply} while (!fs.existsSync("go")) await delay(5); say(" done")`);
    await first.says("sent");
    await first.interject('say("INTERJECTED")');
    await expect.poll(async () => (await world.gangway("log", first.sessionId, "--json")).of("input")).toHaveLength(2);
    world.write("project/go", "");
    expect((await answer).stopReason).toBe("end_turn");
    expect([raft.replies, first.text]).toEqual([["message send one"], expect.stringContaining(" done")]);
    expect(first.text).not.toContain("Concurrent");
    expect(world.received().filter((message) => JSON.stringify(message).includes("INTERJECTED"))).toMatchObject([
      { method: interjectsBy },
    ]);
    await first.stop();

    const second = await raft.start({ model, effort: "high", sessionId: first.sessionId });
    await second.prompt('say(params.prompt.length + " block")');
    expect([second.wasLost, second.text, choices(world)]).toEqual([false, "1 block", [...sets, ...sets]]);
    expect(world.received("session/new")).toHaveLength(1);
  },
);

test.each([AGY_CLI, AGY_STANDALONE, MAKA])(
  "$name: the old shim's session ids go on, and one that is gone reads as missing",
  async ({ make, model }) => {
    const world = make(new World());
    world.write(".stored-from-the-shim", "");
    const raft = await Raft.install(world, "--sandbox", "local");
    for (const _ of ["taken over", "loaded again"]) {
      const agent = await raft.start({ model, sessionId: "from-the-shim" });
      await agent.prompt("say(state.sessionId)");
      expect([agent.sessionId, agent.text]).toEqual(["from-the-shim", "from-the-shim"]);
      await agent.stop();
    }
    expect((await raft.start({ model, sessionId: "long-gone" })).wasLost).toBe(true);
    expect((await world.gangway("sessions")).stdout).not.toContain("long-gone");
  },
);

describe("Antigravity", () => {
  test("the standing prompt goes by its own channel, at each resume too", async () => {
    const world = withAgyCli(new World());
    for (const _ of [1, 2]) await world.run("agy", 'say("x")', "--instructions", "Be brief.", "--session", "s");
    const opened = [...world.received("session/new"), ...world.received("session/resume")];
    expect(opened.map(({ params }) => params._meta.antigravity.systemPrompt.append)).toEqual([
      "Be brief.",
      "Be brief.",
    ]);
    expect(world.received("session/prompt").map(({ params }) => params.prompt.length)).toEqual([1, 1]);
  });

  test("an old CLI is refused, or gives way to the standalone server, which needs its harness", async () => {
    const world = withAgyCli(new World(), "1.4.2").configure(SIGN_IN);
    expect((await world.run("agy", 'say("x")')).stderr).toContain("1.5.1");
    expect((await withAgyStandalone(world).run("agy", 'say("x")')).code).toBe(0);
    rmSync(join(world.home, "bin/localharness_external"));
    expect((await world.run("agy", 'say("x")')).stderr).toContain("needs localharness_external");
  });

  test("the user chooses the sign-in, which is sent first, and a key is passed only for that method", async () => {
    const world = withAgyStandalone(new World());
    world.env.GEMINI_API_KEY = "a-key";
    const unchosen = await world.run("agy", 'say("x")');
    expect([unchosen.code, unchosen.stderr, world.received("authenticate")]).toEqual([
      2,
      expect.stringContaining("oauth-personal, gemini-api-key"),
      [],
    ]);
    for (const [method, key] of [
      ["oauth-personal", "undefined"],
      ["gemini-api-key", "a-key"],
    ]) {
      world.env.AGY_ACP_AUTH_METHOD = method;
      expect((await world.run("agy", "say(String(process.env.GEMINI_API_KEY))")).text).toBe(key);
      expect(world.received().slice(-3, -1)).toMatchObject([
        { params: { methodId: method } },
        { method: "session/new" },
      ]);
    }
  });

  test("input that it would cut is refused, and a rejected key that looks like an answer fails", async () => {
    const client = await AcpClient.open(withAgyCli(new World()), "agy");
    expect((await client.prompt(`// ${"x".repeat(185_000)}`)).error.message).toContain("cuts input off");
    expect((await client.prompt('say("API key not valid. Please pass a valid API key.")')).error.data.class).toBe(
      "credential",
    );
  });
});

describe("Maka", () => {
  test("it runs only in local, on its own login, with its Host up", async () => {
    const world = withMaka(new World(), { host: "not running" });
    world.configure({ providers: { p: { api: "gemini", base_url: "http://127.0.0.1:1", key_env: "HOME" } } });
    expect((await world.run("maka", "x")).stderr).toContain("cannot run in namespace");
    expect((await world.run("maka", "x", "--sandbox", "local", "--provider", "p")).stderr).toContain(
      "only on its own login",
    );
    expect((await world.run("maka", "x", "--sandbox", "local")).stderr).toContain("maka runtime-host service status");
    expect(world.received()).toEqual([]);
  });

  test("a Host that it has started is left running, and discovery closes its session", async () => {
    const world = withMaka(new World()).configure({ sandbox: "local" });
    const run = await world.run(
      "maka",
      'say(String(childProcess.spawn("sleep", ["60"], { detached: true, stdio: "ignore" }).pid))',
    );
    expect(world.processes().map(({ pid }) => pid)).toEqual([Number(run.text)]);
    process.kill(Number(run.text));
    await world.gangway("doctor", "maka");
    expect(world.read("maka-closed")).toMatch(/^own-\w+\n$/);
  });

  test("an effort belongs to its model, a revoke reaches it, and the Host's trouble is named", async () => {
    const world = withMaka(new World()).configure({ sandbox: "local" });
    expect((await world.run("maka", "x", "--effort", "high")).stderr).toContain("one of: default, low");
    const client = await AcpClient.open(world, "maka");
    const answer = client.prompt(
      'say("working"); await next("session/revoke_inject"); await delay(50); fail(-32603, "Request failed", { code: "connection_failed" })',
    );
    await client.says("working");
    expect((await client.call("session/revoke_inject", (await client.inject("oops")).result)).result).toEqual({});
    expect((await answer).error.message).toContain("connection_failed");
  });
});
