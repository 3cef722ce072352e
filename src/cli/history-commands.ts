import { agentId } from "../core/selection.ts";
import type { Context } from "../launch/context.ts";
import { liveSessions, type SessionSummary, summaries } from "../reports/summaries.ts";
import type { SessionApi } from "../sessions/api.ts";
import { foldersUpwards } from "../workspace/files.ts";
import { EXIT } from "./exit-codes.ts";
import { onInterrupt } from "./interrupts.ts";
import { jsonLine, oneLine } from "./plain-text.ts";
import { jsonRenderer, TextRenderer } from "./render.ts";
import { Screen } from "./screen.ts";
import { localTime, table } from "./table.ts";

const SHOWN_SESSIONS = 100;
/** Those that run, wait or are warm are shown besides, however old. */
const MOST_LIVE = 1000;
const WRITTEN_CHARS = 32_768;
const TITLE_CHARS = 50;
const RUN_NOTES = { undoable: " · can be undone", undone: " · undone", lost: " · has no checkpoint", none: "" };

export async function sessionsCommand(
  { context }: SessionApi,
  flags: { json?: boolean; all?: boolean },
): Promise<number> {
  const screen = new Screen();
  await (flags.json ? printLines(context, screen) : printTable(context, screen, flags.all));
  return EXIT.completed;
}

/** Every session, because a program cannot be told that there are more. */
async function printLines(context: Context, screen: Screen): Promise<void> {
  let lines = "";
  for await (const one of summaries(context)) {
    lines += jsonLine(one);
    if (lines.length < WRITTEN_CHARS) continue;
    screen.write(lines);
    lines = "";
    await screen.drained();
    if (screen.closed.aborted) return;
  }
  screen.write(lines);
}

async function printTable(context: Context, screen: Screen, all: boolean = false): Promise<void> {
  const { ledger } = context;
  const first = foldersUpwards(process.cwd());
  const latest = all ? undefined : await ledger.sessionNames({ first, limit: SHOWN_SESSIONS });
  const names = latest && [...latest, ...(await liveSessions(context)).slice(0, MOST_LIVE)];
  const listed: SessionSummary[] = [];
  for await (const one of summaries(context, { first, names })) listed.push(one);
  const ifDrafts = (cell: string): string[] => (listed.some(({ draft }) => draft) ? [cell] : []);
  const rows = listed.map((one) => {
    const { name, agent, model, draft, background, title } = one;
    const state = background
      ? `${one.state}, ${/^(running|waiting)$/.test(one.state) ? "in the background" : "warm"}`
      : one.state;
    const holds = ifDrafts(draft ? (draft.holdsChanges ? "unapplied changes" : "clean") : "");
    return [
      name,
      agentId(agent),
      model ?? "default",
      state,
      ...holds,
      localTime(one.updatedAt),
      one.workspace,
      oneLine(title ?? "", TITLE_CHARS),
    ];
  });
  if (rows.length === 0) return screen.line(['No sessions yet. Start one: gangway run claude "PROMPT"']);
  screen.write(
    table([["SESSION", "AGENT", "MODEL", "STATE", ...ifDrafts("DRAFT"), "UPDATED", "WORKSPACE", "TITLE"], ...rows]),
  );
  const total = latest?.length === SHOWN_SESSIONS ? await ledger.survey.count() : 0;
  if (total > rows.length)
    screen.line([`These are ${rows.length} of ${total} sessions. To list them all, run: gangway sessions --all`]);
}

export async function logCommand(
  sessions: SessionApi,
  session: string | undefined,
  flags: { json?: boolean; follow?: boolean },
): Promise<number> {
  const screen = new Screen(process.stdout);
  const found = await sessions.meant(session);
  const runs = new Map((flags.json ? [] : await sessions.undoable(found)).map(({ id, changes }) => [id, changes]));
  let number = 0;
  const titleOf = (run: string | null): string => `Run ${++number}${RUN_NOTES[runs.get(run ?? "") ?? "none"]}`;
  const renderer = flags.json ? jsonRenderer(screen) : new TextRenderer(screen, false, titleOf);
  for await (const event of flags.follow
    ? sessions.events(found, 0, { signal: onInterrupt() })
    : sessions.history(found)) {
    if (screen.closed.aborted) break;
    renderer.show(event);
    await screen.drained();
  }
  screen.endLine();
  return EXIT.completed;
}
