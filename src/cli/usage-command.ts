import { allTokens, formatCost } from "../core/cost.ts";
import { agentId } from "../core/selection.ts";
import { withCommas } from "../core/text.ts";
import { counted } from "../reports/run-facts.ts";
import { type Totals, usageOfSession, usageOver } from "../reports/usage.ts";
import type { SessionApi } from "../sessions/api.ts";
import { EXIT } from "./exit-codes.ts";
import { jsonLine } from "./plain-text.ts";
import { Screen } from "./screen.ts";
import { table } from "./table.ts";

const USUAL_DAYS = 30;
const SUMS = ["INPUT", "CACHE READ", "CACHE WRITE", "OUTPUT", "TOKENS", "COST"];

export async function usageCommand(
  sessions: SessionApi,
  session: string | undefined,
  { days = USUAL_DAYS, json }: { days?: number; json?: boolean },
): Promise<number> {
  const screen = new Screen();
  const { data, total, rows } = await (session === undefined ? byDay(sessions, days) : byRun(sessions, session));
  if (json) screen.write(data.map(jsonLine).join(""));
  else if (data.length === 0)
    screen.line([session === undefined ? `No runs in the last ${counted(days, "day")}.` : "It has had no run."]);
  else {
    screen.write(table(rows));
    if (total.knownCostUsd > 0) screen.line(["Costs are estimates, at the prices of each model's API.", "dim"]);
    if (total.unpricedCalls > 0)
      screen.line([`The cost leaves out ${counted(total.unpricedCalls, "model call")} with no known price.`, "dim"]);
  }
  return EXIT.completed;
}

interface Report {
  data: Totals[];
  total: Totals;
  rows: string[][];
}

async function byDay(sessions: SessionApi, days: number): Promise<Report> {
  // An unreadable TZ gives no zone, or one that Intl does not take back.
  const { timeZone = "UTC" } = new Intl.DateTimeFormat().resolvedOptions();
  const { data, total } = await usageOver(sessions, { days, timeZone: timeZone.replace("Etc/Unknown", "UTC") });
  const rows = [
    ["DAY", "AGENT", "RUNS", ...SUMS],
    ...data.map((row) => [row.day, agentId(row.agent), String(row.runs), ...cellsOf(row)]),
    ["Total", "", String(total.runs), ...cellsOf(total)],
  ];
  return { data, total, rows };
}

async function byRun(sessions: SessionApi, session: string): Promise<Report> {
  const { data, total } = await usageOfSession(sessions, await sessions.meant(session));
  const rows = [
    ["RUN", "AGENT", "OUTCOME", ...SUMS],
    ...data.map((row) => {
      const outcome = row.outcome ?? (row.run === null ? "between runs" : "open");
      return [String(row.run ?? "-"), agentId(row.agent), outcome, ...cellsOf(row)];
    }),
    ["Total", "", "", ...cellsOf(total)],
  ];
  return { data, total, rows };
}

function cellsOf(sums: Totals): string[] {
  const { inputTokens, cachedReadTokens, cachedWriteTokens, outputTokens, costUsd, knownCostUsd } = sums;
  const counts = [inputTokens, cachedReadTokens, cachedWriteTokens, outputTokens, allTokens(sums)];
  const cost = costUsd !== null ? formatCost(costUsd) : knownCostUsd > 0 ? `${formatCost(knownCostUsd)} or more` : "-";
  return [...counts.map(withCommas), cost];
}
