// Kills and freezes real Gangway processes and their agents, then checks the promises. See docs/chaos.md.
import { randomInt } from "node:crypto";
import { Command, InvalidArgumentError, Option } from "commander";
import { type Report, runCampaign } from "./campaign.ts";
import { runFleetCampaign } from "./fleet-campaign.ts";
import { DATABASES } from "./testbed.ts";

const SET_UPS = [...DATABASES, "fleet"] as const;

const atLeast = (least: number) => (text: string) => {
  if (/^\d+$/.test(text) && Number(text) >= least) return Number(text);
  throw new InvalidArgumentError(`Give a whole number, ${least} or more.`);
};

const { database: only, ...flags } = new Command("npm run chaos --")
  .option("--faults <count>", "how many faults must land on each database", atLeast(1), 1000)
  .option("--seed <number>", "decides every round's steps and faults", atLeast(0), randomInt(1e9))
  .addOption(new Option("--database <name>", "only this one").choices(SET_UPS))
  .option("--lanes <count>", "how many sessions are at work at once (default: 8, and 4 in the fleet)", atLeast(1))
  .option("--round <number>", "repeat only this round of the seed", atLeast(0))
  .option("--without-fence", "use a copy of the build with its epoch check cut out, which must fail")
  .parse()
  .opts();

function tally(names: string[]): string {
  return [...new Set(names)]
    .sort()
    .map((name) => `${name} ${names.filter((one) => one === name).length}`)
    .join("; ");
}

function summarize({ rounds, faults }: Report): void {
  const events = rounds.flatMap((round) => round.history);
  const sum = (key: "steers" | "replaced") => rounds.reduce((total, round) => total + round[key], 0);
  const approvals = events.filter((event) => event.type === "permission.decided" && /^(command|token:)/.test(event.by));
  console.log(`  faults: ${tally(faults.map(({ kind }) => kind))}`);
  console.log(`  during: ${tally(faults.map(({ during }) => during))}`);
  console.log(`  stages: ${tally(faults.map(({ stage }) => stage))}`);
  console.log(`  checked: ${tally(rounds.flatMap(({ checked }) => checked))}`);
  console.log(`  runs: ${tally(events.flatMap((event) => (event.type === "run.ended" ? event.outcome : [])))}`);
  console.log(
    `  ${events.length} events, ${approvals.length} approvals, ${sum("steers")} steers, ${sum("replaced")} frozen holders replaced`,
  );
}

for (const database of only ? [only] : SET_UPS) {
  const { faults, seed, lanes = database === "fleet" ? 4 : 8, round, withoutFence } = flags;
  const began = Date.now();
  console.log(`${database}, seed ${seed}`);
  let tenths = 0;
  const onRound = (landed: number) => {
    if (Math.floor((landed * 10) / faults) > tenths)
      console.error(`  ${landed} of ${faults}, ${Math.round((Date.now() - began) / 1000)} s`);
    tenths = Math.floor((landed * 10) / faults);
  };
  const campaign = { faults, seed, lanes, round, withoutFence, onRound };
  const report = await (database === "fleet" ? runFleetCampaign(campaign) : runCampaign({ ...campaign, database }));
  summarize(report);
  const seconds = Math.round((Date.now() - began) / 1000);
  console.log(
    `  ${report.landed} faults in ${report.rounds.length} rounds, ${seconds} s: ${report.violations.length} violations`,
  );
  if (report.violations.length === 0) continue;
  process.exitCode = 1;
  const failed = report.rounds.find(({ violations }) => violations.length > 0);
  const history = failed?.history.map((event) => JSON.stringify(event)) ?? [];
  console.log([...history, ...(failed?.trace ?? []), ...report.violations].join("\n"));
  const again = [
    `--database ${database} --seed ${seed}`,
    failed && database !== "fleet" && `--round ${failed.round}`,
    withoutFence && "--without-fence",
  ];
  console.log(`To play it again: npm run chaos -- ${again.filter(Boolean).join(" ")}`);
}
