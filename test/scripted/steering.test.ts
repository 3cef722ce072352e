import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { AcpClient } from "../support/acp.ts";
import { type Json, World } from "../support/world.ts";

const STEERS = { _meta: { steering: { supported: true } } };
const INJECTS = { agentCapabilities: { loadSession: true, sessionCapabilities: { inject: { modes: ["steer"] } } } };
const WAIT = 'say("working"); while (!fs.existsSync("go")) await delay(5);';
const prompts = (world: World) =>
  world.received("session/prompt").map(({ params }) => params.prompt.map(({ text }: Json) => text));

test("an agent that cannot be steered gets messages after its turn, in order, and the prompt's answer waits", async () => {
  const world = new World().scripted();
  const client = await AcpClient.open(world, "fake");
  const answer = client.prompt(WAIT);
  await client.says("working");
  await client.inject("// one");
  const { messageId } = (await client.inject("// two", "queue")).result;
  const last = (await client.inject('say(" and more")')).result;
  expect((await client.call("session/revoke_inject", { messageId })).result).toEqual({});
  world.write("project/go", "");
  await answer;
  expect([client.text, prompts(world)]).toEqual(["working and more", [[WAIT], ["// one", 'say(" and more")']]]);
  expect(client.notices).toContain("takes no message during a turn");
  for (const late of [{ messageId }, last, { messageId: "unknown" }]) {
    expect((await client.call("session/revoke_inject", late)).error).toMatchObject({ code: -32002, data: late });
  }
});

test("with no turn running a steer is refused, and a queued message is a run of its own", async () => {
  const client = await AcpClient.open(new World().scripted(), "fake");
  expect((await client.inject("x")).error).toMatchObject({ code: -32010, data: { reason: "no_running_turn" } });
  expect((await client.inject("x", "shout")).error).toMatchObject({ code: -32602, data: { field: "mode" } });
  expect((await client.call("session/inject", { mode: "queue", content: [] })).error.code).toBe(-32602);
  expect((await client.inject('say("by itself")', "queue")).result.messageId).toBeTypeOf("string");
  await client.says("by itself");
});

test("a cancel withdraws what is queued, and a stop keeps it for the next run", async () => {
  const world = new World().scripted();
  const client = await AcpClient.open(world, "fake");
  for (const [word, end] of [
    ["dropped", () => client.cancel()],
    ["kept", () => client.process.child.kill()],
  ] as const) {
    const answer = client.prompt(`say("${word}"); await next("session/cancel")`);
    await client.says(word);
    await client.inject(`// ${word}`);
    end();
    expect((await answer).result.stopReason).toBe("cancelled");
  }
  await world.play('say("x")', "--session", client.sessionId);
  expect(prompts(world).at(-1)).toEqual(["// kept", 'say("x")']);
});

test("work that a late steer starts after the prompt's answer is watched, and its permission requests arrive", async () => {
  const late = `state.end(); await delay(20);
    void delay(100).then(async () => say(" " + await ask())); return { outcome: "startedNewTurn" };`;
  const world = new World().scripted({ hello: STEERS, on: { "_session/steering": late } }, { idle_seconds: 0 });
  const client = await AcpClient.open(world, "fake");
  client.onRequest = () => ({ result: { outcome: { outcome: "selected", optionId: "allow_once" } } });
  const answer = client.prompt('say("working"); await new Promise((resolve) => { state.end = resolve; })');
  await client.says("working");
  await client.inject("more");
  await answer;
  expect([client.text, prompts(world).length]).toEqual(["working allow_once", 1]);
});

describe("prompts, steers, revokes, cancels and turn ends in any order", () => {
  // It notes each message that it takes, and a turn lasts as long as its first message says.
  const take = (blocks: string) => `for (const { text } of ${blocks}) fs.appendFileSync("taken", text + "\\n");`;
  const on = {
    "session/prompt": `if (state.busy) fs.appendFileSync("taken", "OVERLAP\\n");
      state.busy = true; ${take("params.prompt")} say("x");
      await Promise.race([delay(Number(params.prompt.at(-1).text.split(" ")[1])), next("session/cancel")]);
      state.busy = false; return { stopReason: "end_turn" };`,
    "_session/steering": `if (!state.busy) return { outcome: "promptRequired" }; ${take("params.prompt")}
      void delay(0).then(() => say("y")); return { outcome: "injected" };`,
    "session/inject": `if (!state.busy) fail(-32010, "idle"); ${take("params.content")} say("y"); return { messageId: "m" + id };`,
    "session/revoke_inject": 'fail(-32002, "delivered")',
  };
  const step = fc.record({
    act: fc.constantFrom("prompt", "prompt", "steer", "steer", "steer", "queue", "revoke", "cancel"),
    turnMs: fc.nat(12),
    pauseMs: fc.constantFrom(0, 0, 1, 3, 10),
  });

  test.each([
    ["queues", {}],
    ["steers", STEERS],
    ["injects", INJECTS],
  ])("an agent that %s", async (_, hello) => {
    const world = new World().scripted({ hello, on });
    const client = await AcpClient.open(world, "fake");
    const acknowledged = new Map<string, Json>();
    const revoked: string[] = [];
    let count = 0;
    const play = async (steps: Json[]) => {
      const answers: Promise<unknown>[] = [];
      for (const { act, turnMs, pauseMs } of steps) {
        const words = `m${count++} ${turnMs}`;
        const [lastWords, last] = [...acknowledged].findLast(([, answer]) => answer.messageId) ?? [];
        const note = ({ result, error }: Json) =>
          result ? acknowledged.set(words, result) : expect(error.code).toBe(-32010);
        if (act === "cancel") client.cancel();
        else if (act === "prompt") answers.push(client.prompt(words).then(note));
        else if (act !== "revoke") answers.push(client.inject(words, act).then(note));
        else if (last)
          answers.push(
            client.call("session/revoke_inject", last).then(({ result }) => result && revoked.push(lastWords ?? "")),
          );
        if (pauseMs > 0) await new Promise((resolve) => setTimeout(resolve, pauseMs));
      }
      await Promise.all(answers);
    };
    await fc.assert(fc.asyncProperty(fc.array(step, { minLength: 3, maxLength: 10 }), play), {
      seed: 3,
      numRuns: 25,
      endOnFailure: true,
    });
    await client.prompt("last 0");

    const taken =
      world
        .read("project/taken")
        ?.split("\n")
        .filter((line) => /^(m\d|OVERLAP)/.test(line)) ?? [];
    const log = await world.gangway("log", client.sessionId, "--json");
    const withdrawn = log.of("input.withdrawn").map(({ text }) => text);
    const cancelledRuns = log.of("run.ended").flatMap(({ outcome, run }) => (outcome === "cancelled" ? run : []));
    const cancelledInputs = log.of("input").flatMap(({ run, text }) => (cancelledRuns.includes(run) ? text : []));
    expect(taken.filter((words) => !acknowledged.has(words) || withdrawn.includes(words))).toEqual([]);
    expect(new Set(taken).size).toBe(taken.length);
    expect(withdrawn).toEqual(expect.arrayContaining(revoked));
    const accounted = new Set([...taken, ...withdrawn, ...cancelledInputs]);
    expect(
      [...acknowledged].filter(([words, { stopReason }]) => !accounted.has(words) && stopReason !== "cancelled"),
    ).toEqual([]);
    const requests = client.sent.filter(({ id, method }) => id && method).map(({ id }) => id);
    expect(client.messages.flatMap(({ id }) => id ?? []).sort()).toEqual(requests.sort());
    expect(log.of("run.ended")).toHaveLength(log.of("input").filter(({ delivery }) => delivery === "prompt").length);
    expect(taken.length).toBeGreaterThan(30);
  });
});
