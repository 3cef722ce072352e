import { expect, test } from "vitest";
import { TestFleet } from "../support/fleet.ts";
import { KEY, managedWorld, REAL_AGENTS, type RealAgent } from "../support/real-agents.ts";
import { useStores } from "../support/stores.ts";

const stores = useStores();

test("the real Claude Code's session survives the loss of its worker, with its history and files", async () => {
  const agent = REAL_AGENTS[0] as RealAgent;
  const { world, model } = await managedWorld({ lease_seconds: 5, serve: { agents: [agent.id] } });
  const store = await stores.fresh("PostgreSQL", world);
  const fleet = new TestFleet(world, store.place);
  const keyless = { env: { MOCK_KEY: "" } };
  const [a, b, ...workers] = await Promise.all([
    fleet.server("a", keyless),
    fleet.server("b", keyless),
    fleet.worker("x"),
    fleet.worker("y"),
    fleet.worker("z"),
  ]);
  const session = await a.session({ agent: agent.id });
  const approvedTurn = async (text: string) => {
    const { afterSeq } = await a.send(session, text);
    const { ticket } = (await a.until(session, "permission.asked", afterSeq)).at(-1);
    await b.json(`POST /api/tickets/${ticket}/answer`, { approved: true });
    return b.until(session, "run.ended", afterSeq);
  };
  model.answers(agent.shell("echo heron > bird.txt"), "Noted.");
  expect((await approvedTurn("The word is pelican.")).at(-1).outcome).toBe("completed");

  const stalled = model.stall();
  const { afterSeq } = await a.send(session, "Think.");
  await stalled;
  const holders = workers.filter(({ stdout }) => stdout.includes("run.started"));
  expect(holders).toHaveLength(1);
  holders[0]?.child.kill("SIGKILL");
  expect((await b.until(session, "run.ended", afterSeq)).at(-1).outcome).toBe("indeterminate");

  model.answers(agent.shell("tr a-z A-Z < bird.txt | tee loud.txt"), "Done.");
  const events = await approvedTurn("Read the file.");
  expect(events.at(-1).outcome).toBe("completed");
  expect(events.map(({ text }) => text)).toContain("Gangway restored Claude Code's saved state from the ledger.");
  expect(model.calls.at(-1)?.body).toMatch(/pelican.*Think\..*HERON/s);
  expect(JSON.stringify(await store.sql("select data from workers union all select data from events"))).not.toContain(
    KEY,
  );
});
