import { expect, test } from "vitest";
import { World } from "../support/world.ts";

const ODD = [
  { optionId: "allow", kind: "reject_once", name: "Yes" },
  { optionId: "1", kind: "allow_always", name: "Always" },
  { optionId: "deny", kind: "allow_once", name: "No" },
];

test.each([
  ["all", ODD, "deny", "allow"],
  ["none", ODD, "allow", "deny"],
  ["all", ["allow_always", "reject_once"], "reject_once", "deny"],
  ["none", ["allow_once", "reject_always"], "cancelled", "deny"],
  ["all", [], "cancelled", "deny"],
])("--approve %s with options %j selects %s", async (approve, options, selected, decision) => {
  const run = await new World().scripted().play(`say(await ask({}, ${JSON.stringify(options)}))`, "--approve", approve);
  expect(run.text).toBe(selected);
  expect(run.of("permission.decided")).toMatchObject([{ ticket: run.of("permission.asked")[0].ticket, decision }]);
  expect(run.notices.includes("no way to allow just this call")).toBe(approve === "all" && decision === "deny");
});

test("an ask with no terminal becomes a ticket, and stops the agent", async () => {
  const world = new World().scripted();
  const run = await world.play('say(await ask({ rawInput: { command: "rm -rf build" } }))');
  expect([run.code, run.text, run.of("run.ended")]).toEqual([3, "", []]);
  expect(run.stderr).toContain(`gangway approve ${run.of("permission.asked")[0].ticket}`);
  expect(world.processes()).toEqual([]);
});

test("the request is merged with what the agent said of the call before", async () => {
  const earlier =
    'update({ sessionUpdate: "tool_call", toolCallId: "t", content: [{ type: "diff", path: "a", newText: "b" }] });';
  const run = await new World()
    .scripted()
    .play(`${earlier} await ask({ toolCallId: "t", kind: "edit" })`, "--approve", "all");
  expect(run.of("permission.asked")[0].call).toMatchObject({ kind: "edit", content: [{ path: "a", newText: "b" }] });
});

test("a request erases nothing of its own call, and inherits nothing from a finished one with its id", async () => {
  const script = `const rawInput = { command: "ls", workdir: "a" };
    update({ sessionUpdate: "tool_call", toolCallId: "t", rawInput, locations: [{ path: "a" }] });
    await ask({ toolCallId: "t", rawInput: { command: "ls" }, locations: [] });
    update({ sessionUpdate: "tool_call_update", toolCallId: "t", status: "completed" });
    await ask({ toolCallId: "t", rawInput: { command: "pwd" } })`;
  const [first, second] = (await new World().scripted().play(script, "--approve", "all")).of("permission.asked");
  expect(first.call).toMatchObject({ rawInput: { command: "ls", workdir: "a" }, locations: [{ path: "a" }] });
  expect(second.call).toEqual({ toolCallId: "t", title: "a tool", rawInput: { command: "pwd" } });
});

test("a decision is stored before the agent hears it", async () => {
  const world = new World().scripted();
  await world.play('await ask(); process.kill(process.ppid, "SIGKILL");', "--approve", "all", "--session", "s");
  expect((await world.gangway("log", "s", "--json")).of("permission.decided")).toMatchObject([{ decision: "allow" }]);
});
