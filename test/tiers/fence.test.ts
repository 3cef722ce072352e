import { expect, test } from "vitest";
import { TestFleet } from "../support/fleet.ts";
import { useStores } from "../support/stores.ts";
import { describeTiers, dueTiers, held, worldIn } from "../support/tiers.ts";

const stores = useStores();

// A Pod works on copies, which come back only through its worker.
describeTiers(
  dueTiers("docker").filter((tier) => tier !== "k8s"),
  (tier) => {
    test("a frozen worker's container is removed when its lease ends", async () => {
      const world = worldIn(tier, { lease_seconds: 4 });
      const fleet = new TestFleet(world, (await stores.fresh("PostgreSQL", world)).place);
      const [a, x] = await Promise.all([fleet.server("a"), fleet.worker("x")]);
      const session = await a.session({ agent: "fake" });
      await a.until(session, "text", (await a.send(session, 'say("on"); await hang()')).afterSeq);
      // It would remove the container too, as it settles the run.
      for (const { child } of [a.process, x]) child.kill("SIGSTOP");
      expect(held(tier, world)).toHaveLength(1);
      await expect.poll(() => held(tier, world)).toEqual([]);
      for (const { child } of [a.process, x]) child.kill("SIGCONT");
    });
  },
);
