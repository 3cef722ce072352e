// Orders of events that the real agents produce only now and then, played by a script under their rows.
import { expect, test } from "vitest";
import { serve } from "../support/mock-model.ts";
import { scriptedCommand, World } from "../support/world.ts";

async function standingIn(id: string, api: string, mode: string, options: object) {
  const world = new World();
  world.env.MOCK_KEY = "dummy-key";
  const provider = { api, base_url: await serve((_, answer) => answer.end()), key_env: "MOCK_KEY", model: "m" };
  const session = {
    modes: { currentModeId: mode, availableModes: [{ id: mode }] },
    models: { currentModelId: "m", availableModels: [{ modelId: "m" }, { modelId: "gangway/m" }] },
  };
  const agents = { [id]: { command: scriptedCommand({ session, ...options }), provider: "mock" } };
  return world.configure({ sandbox: "local", providers: { mock: provider }, agents });
}

test.each([
  ["no answer", "", "first nudged", 2],
  ["an answer", 'say("answered")', "first answered", 1],
])("Codex, giving a steer %s, is asked for one only if need be", async (_, then, text, prompts) => {
  const turn = `if (state.again) say("nudged");
    else { state.again = true; say("first "); await next("_session/steering"); await delay(200); ${then} }
    return { stopReason: "end_turn" }`;
  const world = await standingIn("codex", "open_ai_responses", "read-only", {
    hello: { _meta: { steering: { supported: true } } },
    on: { "session/prompt": turn, "_session/steering": 'return { outcome: "injected" }' },
  });
  const run = world.start("run", "codex", "go", "--session", "s", "--json");
  await run.shows("first ");
  await world.gangway("steer", "s", "quince");
  await run.done;
  expect([run.ended.outcome, run.text, world.received("session/prompt").length]).toEqual(["completed", text, prompts]);
  expect(JSON.stringify(world.received()).match(/"quince"/g)).toHaveLength(1);
});

test("OpenCode's call is judged with the folder that trails its request", async () => {
  const world = await standingIn("opencode", "open_ai_chat", "build", {});
  const script = `const call = { toolCallId: "t", kind: "execute", rawInput: { command: "cat a.key" } };
    update({ sessionUpdate: "tool_call", toolCallId: "t", status: "pending", rawInput: { cwd: process.cwd() } });
    const answer = ask(call); await delay(100);
    update({ ...call, sessionUpdate: "tool_call_update", status: "in_progress", rawInput: { workdir: "vault" } });
    say(await answer)`;
  const run = await world.run("opencode", script, "--approve", "all", "--deny", "path=vault/*.key");
  expect(run.text, run.stdout).toBe("reject_once");
});
