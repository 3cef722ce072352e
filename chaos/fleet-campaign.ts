import { setTimeout as sleep } from "node:timers/promises";
import type { Campaign, Report } from "./campaign.ts";
import { FleetBed } from "./fleet-bed.ts";
import { FleetRound } from "./fleet-round.ts";
import { leftovers } from "./processes.ts";
import { Random } from "./random.ts";
import { openTestbed } from "./testbed.ts";

const MOST_FAULTS_AT_ONCE = 3;
const LONGEST_CALM_MS = 400;

/** Sessions work through the servers, while faults strike any process of the fleet, and its database. */
export async function runFleetCampaign(campaign: Omit<Campaign, "database">): Promise<Report> {
  const bed = await openTestbed("postgres", campaign.withoutFence === true);
  const fleet = new FleetBed(bed);
  const report: Report = { rounds: [], faults: [], landed: 0, violations: fleet.trouble };
  const goesOn = () => report.landed < campaign.faults && report.violations.length === 0;
  let begun = 0;
  const lane = async () => {
    while (goesOn()) {
      const round = begun++;
      const result = await new FleetRound(bed, fleet, `s${round}`, new Random(`${campaign.seed}/${round}`)).play();
      report.rounds.push({ ...result, round });
      report.violations.push(...result.violations.map((text) => `round ${round}: ${text}`));
    }
  };
  const striker = async (_: unknown, at: number) => {
    for (const random = new Random(`${campaign.seed}/striker ${at}`); goesOn(); ) {
      await sleep(random.below(LONGEST_CALM_MS));
      await fleet.strike(random, (fault) => {
        report.landed = report.faults.push(fault);
        campaign.onRound?.(report.landed);
      });
    }
  };
  try {
    await fleet.start();
    const failed = (error: Error) => report.violations.push(error.message);
    const lanes = Array.from({ length: campaign.lanes }, () => lane().catch(failed));
    await Promise.all([...lanes, ...Array.from({ length: MOST_FAULTS_AT_ONCE }, striker)]);
    // A lost worker's launches go once its lease has.
    for (let tries = 0; tries < 200 && (await bed.ledger.launches()).length > 0; tries++) await sleep(100);
    for (const { id } of await bed.ledger.launches()) report.violations.push(`launch left on record: ${id}`);
  } finally {
    await fleet.stop();
    report.violations.push(...(await leftovers(bed.folder)));
    await bed.close();
  }
  return report;
}
