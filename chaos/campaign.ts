import { type Landed, planRound } from "./plan.ts";
import { leftovers } from "./processes.ts";
import { Round, type RoundResult } from "./round.ts";
import { type Database, LEASE_MS, openTestbed } from "./testbed.ts";

export interface Campaign {
  database: Database;
  seed: number;
  /** Rounds begin until this many faults have landed, or one has failed. */
  faults: number;
  /** How many sessions are at work at once. */
  lanes: number;
  /** Plays this one round again and again. */
  round?: number;
  withoutFence?: boolean;
  onRound?(landed: number): void;
}

export interface Report {
  rounds: (RoundResult & { round: number })[];
  faults: Landed[];
  landed: number;
  violations: string[];
}

export async function runCampaign(campaign: Campaign): Promise<Report> {
  const bed = await openTestbed(campaign.database, campaign.withoutFence === true);
  const report: Report = { rounds: [], faults: [], landed: 0, violations: [] };
  let begun = 0;
  const lane = async () => {
    while (report.landed < campaign.faults && report.violations.length === 0) {
      const round = campaign.round ?? begun;
      const result = await new Round(bed, `s${begun++}`, planRound(campaign.seed, round, LEASE_MS)).play();
      report.rounds.push({ ...result, round });
      report.faults.push(...result.faults);
      report.landed += result.faults.length;
      report.violations.push(...result.violations.map((text) => `round ${round}: ${text}`));
      campaign.onRound?.(report.landed);
    }
  };
  try {
    await Promise.all(Array.from({ length: campaign.lanes }, lane));
    report.violations.push(...(await leftovers(bed.folder)));
    for (const { id } of await bed.ledger.launches()) report.violations.push(`launch left on record: ${id}`);
    return report;
  } finally {
    await bed.close();
  }
}
