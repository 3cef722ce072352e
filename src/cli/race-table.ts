import { allTokens, formatCost } from "../core/cost.ts";
import { agentId } from "../core/selection.ts";
import type { Entrant, Standings } from "../core/standings.ts";
import { formatSeconds, withCommas } from "../core/text.ts";
import { quoteWord } from "../core/tool-call.ts";
import { oneLine } from "./plain-text.ts";
import type { Screen } from "./screen.ts";
import { table } from "./table.ts";

const NOTE_CHARS = 300;
const HEADINGS = ["SESSION", "AGENT", "OUTCOME", "CHECK", "FILES", "LINES", "TIME", "TOKENS", "COST"];

export function showStandings(screen: Screen, { name, entrants, untouched }: Standings): void {
  const isTwice = (one: Entrant): boolean =>
    entrants.some(({ agent, model }) => agent === one.agent && model !== one.model);
  const rows = [HEADINGS, ...entrants.map((one) => rowOf(one, isTwice(one)))];
  // A column that nothing is known for is left out.
  const isUsed = HEADINGS.map((_, at) => rows.slice(1).some((row) => row[at] !== "-"));
  screen.write(`\n${table(rows.map((row) => row.filter((_, at) => isUsed[at])))}\n`);
  if (untouched?.passed)
    screen.line(["The check passed already on the untouched files, so passing it shows no fix.", "yellow"]);
  else if (untouched) screen.line([`On the untouched files the check ${untouched.ending}.`, "dim"]);
  for (const one of entrants) {
    const session = quoteWord(one.session);
    const { changedTests, ignoredFiles, reason, check, tickets } = one;
    const say = (text: string): void => screen.line([oneLine(`${one.session}${text}`, NOTE_CHARS), "yellow"]);
    if (changedTests.length > 0) say(` changed the tests or the check's script: ${changedTests.join(", ")}`);
    if (ignoredFiles > 0 && one.passed) say(` changed ignored files, which \`apply\` leaves: ${ignoredFiles}`);
    if (reason) say(`: ${reason}`);
    if (check && !check.passed)
      screen.line([`${one.session}: the check ${check.ending}. See: gangway log ${session}`, "dim"]);
    if (one.outcome === "pending") say(` has not begun. If no race is running, run: gangway resume ${session}`);
    for (const ticket of tickets) say(` waits. See: gangway tickets · Allow: gangway approve ${ticket}`);
  }
  const changed = entrants.filter(({ files }) => files.length > 0).map(({ session }) => quoteWord(session));
  for (const session of changed) screen.line([`gangway diff ${session} · gangway apply ${session}`]);
  if (entrants.some(({ outcome }) => /^(waiting|running|pending)$/.test(outcome)))
    screen.line([`For this table again, run: gangway race --name ${quoteWord(name)}`, "dim"]);
  const all = entrants.map(({ session }) => quoteWord(session)).join(" ");
  screen.line([`A race applies nothing by itself. To drop its drafts: gangway rm --force ${all}`, "dim"]);
}

function rowOf(one: Entrant, showsModel: boolean): string[] {
  const { files, moreFiles, check, usage, costUsd } = one;
  const sum = (count: "added" | "removed"): number => files.reduce((total, file) => total + file[count], 0);
  return [
    one.session,
    [agentId(one.agent), showsModel && one.model].filter(Boolean).join(" "),
    one.outcome,
    check ? (check.passed ? "passed" : "failed") + (one.changedTests.length > 0 ? " (changed tests)" : "") : "-",
    String(files.length + moreFiles),
    `+${sum("added")} -${sum("removed")}${moreFiles > 0 ? " and more" : ""}`,
    one.durationMs > 0 ? formatSeconds(one.durationMs) : "-",
    usage ? withCommas(allTokens(usage)) : "-",
    costUsd === null ? "-" : formatCost(costUsd),
  ];
}
