import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { Restored } from "../core/changes.ts";
import { type ChangeLine, describeChanges, headlineOf } from "../core/describe-changes.ts";
import { Conflict, Refusal } from "../core/failure.ts";
import { isInside } from "../core/paths.ts";
import { changeCommandIn } from "../core/slash-choice.ts";
import { quoteWord } from "../core/tool-call.ts";
import { namedByCalls } from "../reports/named-files.ts";
import type { SessionApi } from "../sessions/api.ts";
import type { Found } from "../sessions/found.ts";
import { EXIT } from "./exit-codes.ts";
import { page } from "./pager.ts";
import { jsonLine, spelledOut } from "./plain-text.ts";
import { hasTerminal } from "./questions.ts";
import { CHANGE_STYLES } from "./render.ts";
import { paint, Screen, type Style } from "./screen.ts";

const PATCH_STYLES: Record<string, Style> = { "+": "green", "-": "red", "@": "cyan", "#": "yellow" };

export interface ChangeFlags {
  run?: number;
  stat?: boolean;
  force?: boolean;
  yes?: boolean;
  json?: boolean;
}

/** A session, if one is named, and the paths after `--`. */
export interface Named {
  session: string | undefined;
  paths: string[];
}

export async function diffCommand(
  sessions: SessionApi,
  named: Named,
  { run, stat, json }: ChangeFlags,
): Promise<number> {
  const { found, paths } = await resolved(sessions, named);
  const screen = new Screen(stat ? process.stdout : process.stderr);
  if (stat || json) {
    const changes = await sessions.changes(found, { run, paths });
    if (json) screen.write(jsonLine(changes));
    else say(screen, describeChanges(changes, Infinity));
    return EXIT.completed;
  }
  const patch = await sessions.diff(found, { run, paths });
  if (patch.length === 0)
    screen.line([
      run
        ? `Run ${run} of the session ${found.name} has changed no file.`
        : `The session ${found.name} has changed no file, or its changes have been undone.`,
      "dim",
    ]);
  else if (process.stdout.isTTY) await page(coloured(patch.toString()));
  else await new Promise((done) => process.stdout.write(patch, done));
  return EXIT.completed;
}

export async function undoCommand(
  sessions: SessionApi,
  named: Named,
  { run, force, yes, json }: ChangeFlags,
): Promise<number> {
  const { found, paths } = await resolved(sessions, named);
  const choice = { run, paths, force };
  return restoring(
    found,
    json,
    "To take the checkpoint's side, add --force. `gangway redo` then brings yours back.",
    async () => {
      const plan = (): Promise<Restored> => sessions.undo(found, { ...choice, dryRun: true });
      const named = ({ runs, of, files }: Restored): string =>
        JSON.stringify([runs, of, files.map(({ path }) => path)]);
      // Another run may end while the question is open, and the answer was not about that one.
      for (let shown = !yes && hasTerminal() && (await plan()); shown; ) {
        if (!(await confirmed(sessions, found, shown))) return undefined;
        const now = await plan();
        shown = named(now) !== named(shown) && now;
      }
      return sessions.undo(found, choice);
    },
    ["gangway redo", named.session && quoteWord(named.session)].filter(Boolean).join(" "),
  );
}

export async function redoCommand(sessions: SessionApi, named: Named, { force, json }: ChangeFlags): Promise<number> {
  const found = await sessions.meant(named.session);
  return restoring(found, json, "To go on, add --force. Your own versions are then kept beside them.", () =>
    sessions.redo(found, { force }),
  );
}

/** One of the three, typed into a conversation. */
export async function typedCommand(sessions: SessionApi, session: string, text: string): Promise<void> {
  const { verb = "", paths = [], ...flags } = changeCommandIn(text) ?? {};
  const command = verb === "diff" ? diffCommand : verb === "undo" ? undoCommand : redoCommand;
  await command(sessions, { session, paths }, flags);
}

async function restoring(
  found: Found,
  json: boolean | undefined,
  remedy: string,
  act: () => Promise<Restored | undefined>,
  redo: string = "gangway redo",
): Promise<number> {
  const restored = await act().catch((error) => {
    throw error instanceof Conflict ? new Error(`${error.message}\n${remedy}`) : error;
  });
  const hint = restored?.action === "undo" ? `To take this back, run: ${redo}` : undefined;
  // The folder's last session may be a draft that the user has forgotten. Only its apply is in the folder.
  const isInCopy = found.selection.draft && restored?.of !== "apply";
  const where = isInCopy ? `That was in the draft ${found.name}. Your folder has not changed.` : undefined;
  if (restored) showRestored(restored, { json, where, hint });
  else new Screen(json ? process.stderr : process.stdout).line(["Nothing has changed."]);
  return restored ? EXIT.completed : EXIT.cancelled;
}

export function showRestored(
  restored: Restored,
  { json, isDone, where, hint }: { json?: boolean; isDone?: boolean; where?: string; hint?: string },
): void {
  const screen = new Screen(process.stdout);
  if (json) screen.write(jsonLine(restored));
  else say(screen, [[headlineOf(restored, isDone), "change"], ...describeChanges(restored, Infinity)]);
  if (where && !json) screen.line([where]);
  if (hint && !json) screen.line([hint, "dim"]);
}

/** What you edit during a run counts as the run's, so a file that no tool call named may be yours. */
async function confirmed(sessions: SessionApi, found: Found, planned: Restored): Promise<boolean> {
  if (planned.of === "apply" || found.selection.draft) return true;
  const isNamed = await namedByCalls(sessions, found, planned);
  if (planned.files.every(isNamed)) return true;
  const lines = describeChanges(planned, Infinity, (file) => (isNamed(file) ? undefined : "no tool call named it"));
  const why = planned.of
    ? "That has your own edits of the same time too. To take back only runs, pass --run with the first one's number."
    : "A command of the agent's may have changed those, or you may have, while it ran.";
  return (await import("./terminal-question.ts")).confirm(
    [headlineOf(planned, false), ...lines.map(([text]) => text), why],
    "Go on?",
  );
}

/** Paths are from the current folder, unless that is outside the workspace. */
export async function resolved(
  sessions: SessionApi,
  { session, paths }: Named,
): Promise<{ found: Found; paths: string[] }> {
  const here = process.cwd();
  if (session && existsSync(session) && !(await sessions.findByStart(session, false)))
    throw new Refusal(`There is no session "${session}". Put -- before paths: -- ${quoteWord(session)}`);
  const found = await sessions.meant(session);
  if (paths.includes("")) throw new Refusal("A path is empty. For all of the workspace, name none.");
  return { found, paths: paths.map((path) => resolve(isInside(here, found.workspace) ? here : found.workspace, path)) };
}

function say(screen: Screen, lines: ChangeLine[]): void {
  for (const [text, weight] of lines) screen.line([spelledOut(text), CHANGE_STYLES[weight]]);
}

function coloured(patch: string): string {
  // A person has no use for the encoded bytes.
  const lines = patch.replace(/^GIT binary patch\n(?:.+\n)+\n(?:.+\n)+\n/gm, "A binary file differs.\n").split("\n");
  let isHeader = false;
  const painted = lines.map((line) => {
    isHeader = line.startsWith("diff --git ") || (isHeader && !line.startsWith("@@"));
    return (
      line &&
      paint(process.stdout, isHeader ? "bold" : PATCH_STYLES[line[0] ?? ""], spelledOut(line.replace(/\r$/, "")))
    );
  });
  return painted.join("\n");
}
