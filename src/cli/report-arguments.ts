import { type Command, Option } from "commander";
import { Refusal } from "../core/failure.ts";
import { wholeNumber } from "./selection-flags.ts";
import { JSON_HELP, withSessions } from "./with-sessions.ts";

export function addReportCommands(program: Command): void {
  program
    .command("usage")
    .description("sum up tokens and estimated cost, by day and agent")
    .argument("[session]", "sum up only this session's runs")
    .option("--days <number>", "how far back (default: 30)", wholeNumber(1, 3660))
    .option("--json", JSON_HELP)
    .action((session, flags) => {
      if (session !== undefined && flags.days) throw new Refusal("A session is summed up whole. Leave out --days.");
      return withSessions(import("./usage-command.ts"), (code, sessions) =>
        code.usageCommand(sessions, session, flags),
      );
    });

  program
    .command("export")
    .description("write a session as one file, with secrets redacted")
    .argument("[session]", "default: this folder's last session")
    .addOption(
      new Option("--format <format>", "the format (default: by the file's ending, or md)").choices([
        "md",
        "html",
        "json",
      ]),
    )
    .option("-o, --output <file>", "the file to write (default: stdout)")
    .option("--summary", "only the last run's outcome, last message and denials, and the diff")
    .action((session, flags) =>
      withSessions(import("./export-command.ts"), (code, sessions) => code.exportCommand(sessions, session, flags)),
    );
}
