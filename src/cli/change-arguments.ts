import { type Command, InvalidArgumentError } from "commander";
import { Refusal } from "../core/failure.ts";
import { addReachFlags, addSelectionFlags, collect, sandboxOption, seconds, wholeNumber } from "./selection-flags.ts";
import { withSessions } from "./with-sessions.ts";

const drafting = (): Promise<typeof import("./draft-commands.ts")> => import("./draft-commands.ts");
const changing = (): Promise<typeof import("./change-commands.ts")> => import("./change-commands.ts");
const runNumber = (value: string): number => {
  if (/^[1-9]\d{0,8}$/.test(value)) return Number(value);
  throw new InvalidArgumentError("It must be a run's number, from 1, as gangway log shows it.");
};

/** As in git, what follows `--` is paths, or a command. Commander drops that mark, so it is looked for in the command line. */
function sessionAndPaths(words: string[], what: string = "paths"): { session: string | undefined; paths: string[] } {
  const mark = process.argv.indexOf("--");
  const before = words.slice(0, words.length - (mark < 0 ? 0 : process.argv.length - mark - 1));
  if (before.length > 1) throw new Refusal(`Put -- before ${what}: -- ${before.slice(1).join(" ")}`);
  return { session: before[0], paths: words.slice(before.length) };
}

export function addChangeCommands(program: Command): void {
  program
    .command("diff")
    .description("show what a session's runs have changed, as a patch")
    .usage("[options] [session] [-- path...]")
    .argument("[session...]", "default: this folder's last session")
    .option("--run <number>", "only this run", runNumber)
    .option("--stat", "only list the changed files and git refs")
    .option("--json", "print that list as JSON")
    .action((words, flags) =>
      withSessions(changing(), (code, sessions) => code.diffCommand(sessions, sessionAndPaths(words), flags)),
    );

  program
    .command("undo")
    .description("take back the last run that changed something, and keep your own edits")
    .usage("[options] [session] [-- path...]")
    .argument("[session...]", "default: this folder's last session")
    .option("--run <number>", "undo all runs from this one on", runNumber)
    .option("--force", "in a conflict, restore the version from before the run")
    .option("--yes", "do not ask for confirmation")
    .option("--json", "print the result as JSON")
    .action((words, flags) =>
      withSessions(changing(), (code, sessions) => code.undoCommand(sessions, sessionAndPaths(words), flags)),
    );

  program
    .command("redo")
    .description("take back the last undo")
    .argument("[session]", "default: this folder's last session")
    .option("--force", "go on in a conflict, and keep your versions beside the files")
    .option("--json", "print the result as JSON")
    .action((session, flags) =>
      withSessions(changing(), (code, sessions) => code.redoCommand(sessions, { session, paths: [] }, flags)),
    );
}

export function addDraftCommands(program: Command): void {
  program
    .command("apply")
    .description("merge a draft's changes into the real folder, or put them on a new branch")
    .usage("[options] [session] [-- path...]")
    .argument("[session...]", "default: the one draft of this folder that holds changes")
    .option("--branch <name>", "create this branch, and touch no file")
    .option("--dry-run", "only list what would change")
    .option("--json", "print the result as JSON")
    .action((words, flags) =>
      withSessions(drafting(), (code, sessions) => code.applyCommand(sessions, sessionAndPaths(words), flags)),
    );

  program
    .command("refresh")
    .description("merge the real folder's changes into a draft, leaving conflicts for its agent")
    .argument("[session]", "default: the one draft of this folder that holds changes")
    .option("--json", "print the result as JSON")
    .action((session, flags) =>
      withSessions(drafting(), (code, sessions) => code.refreshCommand(sessions, session, flags)),
    );

  addReachFlags(
    program
      .command("shell")
      .description("open a shell or run a command in a session's sandbox")
      .usage("[options] [session] [-- command...]")
      .option("--publish <[host_port:]port>", "open a port of the sandbox on localhost (repeatable)", collect)
      .argument("[session...]", "default: this folder's last session"),
  ).action((words, flags) => {
    const { session, paths: command } = sessionAndPaths(words, "the command");
    return withSessions(import("./shell-command.ts"), (code, sessions) =>
      code.shellCommand(sessions, session, command, flags),
    );
  });

  program
    .command("fork")
    .description("start a draft from a session's conversation and files, as they were after a run")
    .argument("<session>")
    .argument("<name>", "the new session's name")
    .option("--run <number>", "after this run (default: the last)", runNumber)
    .option("--agent <id>", "continue with another agent")
    .option("--model <id>", "continue with another model")
    .option("--provider <name>", 'continue on another provider, or "own"')
    .addOption(sandboxOption("the source's"))
    .option("--json", "print the result as JSON")
    .action((session, name, flags) =>
      withSessions(drafting(), (code, sessions) => code.forkCommand(sessions, session, { ...flags, name })),
    );

  const race = program
    .command("race")
    .description("give several agents one prompt, each in a draft, and compare what they make")
    .argument("[prompt...]", "the prompt; - reads stdin")
    .option(
      "--agent <selector>",
      "an agent that takes part, as its id or as MODEL;executor=acp:AGENT (repeatable)",
      collect,
    )
    .option("--check <command>", "run this in each draft, which passes if it exits with 0")
    .option("--check-timeout <seconds>", "the check's time limit (default: 600)", seconds)
    .option("--name <name>", "name the sessions NAME-1 and on; with no prompt, show that race's results again")
    .option("--jobs <number>", "how many work at once (default: one for each 2 GiB of memory)", wholeNumber(1, 1000))
    .option("--cwd <folder>", "the folder to work in (default: the current one)");
  addSelectionFlags(race)
    .option("--json", "print one JSON object for each agent")
    .action((words, flags) =>
      withSessions(import("./race-command.ts"), (code, sessions) => code.raceCommand(sessions, words, flags)),
    );
}
