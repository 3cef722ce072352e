import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runCampaign } from "../../chaos/campaign.ts";
import { FileCheck } from "../../chaos/file-check.ts";
import { runFleetCampaign } from "../../chaos/fleet-campaign.ts";
import type { Plan } from "../../chaos/plan.ts";
import { Round } from "../../chaos/round.ts";
import { openTestbed } from "../../chaos/testbed.ts";
import { User } from "../../chaos/user.ts";
import { long } from "../support/long.ts";
import { World } from "../support/world.ts";

// The other two are on PostgreSQL, and `npm run chaos` repeats this one there.
test("the promises hold under seeded faults on SQLite", { timeout: 180_000 }, async () => {
  // One round of this seed is in a draft, and neither has a long freeze.
  const { landed, violations, rounds } = await runCampaign({ database: "sqlite", seed: 43736, faults: 10, lanes: 2 });
  expect(violations).toEqual([]);
  expect(landed).toBeGreaterThanOrEqual(10);
  expect(rounds.flatMap(({ checked }) => checked)).toEqual(expect.arrayContaining(["undo", "redo", "apply"]));
});

long("the promises hold under seeded faults in a fleet", async () => {
  const { landed, violations } = await runFleetCampaign({ seed: 1, faults: 8, lanes: 2 });
  expect(violations).toEqual([]);
  expect(landed).toBeGreaterThanOrEqual(8);
});

test("a build without its fence is caught", async () => {
  const calm = { holder: "command" as const, continues: false, faults: [] };
  const freeze = { kind: "freeze holder" as const, stage: "text", delay: 0, pauseMs: 0 };
  // It attends its ticket, so it cannot finish before the signal lands.
  const step = { ...calm, holder: "library" as const, calls: true, faults: [freeze] };
  const plan: Plan = { agent: "queues", episodes: [{ steps: [step, calm], faults: {} }] };
  const bed = await openTestbed("postgres", true);
  try {
    const found: string[] = [];
    // A holder that freezes inside a commit holds its successor up, and may wake before it is replaced.
    for (const session of ["a", "b", "c"]) {
      if (found.length === 0) found.push(...(await new Round(bed, session, plan).play()).violations);
    }
    expect(found).toContainEqual(expect.stringContaining("stale write"));
  } finally {
    await bed.close();
  }
});

test.each([
  ["an undo that leaves an ignored file deleted", "undo", "rm shared/*.local", "file shared/ignored-2.local is absent"],
  ["a redo that takes an edit back", "redo", "echo old >mine/tracked.txt", 'file mine/tracked.txt is "old'],
  [
    "an undo that unstages a file",
    "undo",
    "git rm -qf --cached shared/staged-2.txt",
    "index shared/staged-2.txt is absent",
  ],
  [
    "a run that drops a stash",
    "run",
    "git stash -q; git stash drop -q 'stash@{1}'; git stash apply -q --index",
    /stash \w+ is absent/,
  ],
  ["a run that deletes a branch", "run", "git branch -qD unmerged", "ref refs/heads/unmerged is absent"],
  ["a draft that touches the real folder", "draft", ":", "after runs in a draft, file shared/a.txt is absent"],
])("%s is caught", async (_, step, loss, complaint) => {
  const user = await User.at(join(new World().root, "work"));
  const sh = (script: string, at?: string) =>
    execFileSync("sh", ["-ec", `${script}; ${at === step ? loss : ":"}`], { cwd: user.folder, env: {} });
  // In place of Gangway, copies of the folder that the agent destroys.
  const files = new FileCheck(user, step === "draft", {
    draftFolder: async () => undefined,
    async perform(verb) {
      if (verb !== "diff") sh(`rm -r shared; cp -r ../${verb} shared`, verb);
      return { isDone: true, said: "" };
    },
  });
  const run = async () => void sh("cp -r shared ../undo; rm shared/a.txt; cp -r shared ../redo", "run");
  await expect(files.episode(1, run)).rejects.toThrow(complaint);
});
