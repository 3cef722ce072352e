import type { Command } from "commander";
import { EVENTS_HELP, withSessions } from "./with-sessions.ts";

const background = (): Promise<typeof import("./background-commands.ts")> => import("./background-commands.ts");

export function addBackgroundCommands(program: Command): void {
  program
    .command("attach")
    .description("join a session's conversation, also in the middle of a run")
    .argument("[session]", "default: this folder's last session")
    .option("--json", EVENTS_HELP)
    .action((session, flags) =>
      withSessions(background(), (code, sessions) => code.attachCommand(sessions, session, flags)),
    );

  program
    .command("stop")
    .description("stop a session's background process, with its agent and its run")
    .argument("[session]", "default: this folder's last session")
    .action((session) => withSessions(background(), (code, sessions) => code.stopCommand(sessions, session)));

  program
    .command("publish")
    .description("open a port of a running agent's sandbox on localhost")
    .usage("[session] [host_port:]port")
    .argument("<session>", "default: this folder's last session")
    .argument("[port]")
    .action((first, second) =>
      withSessions(background(), (code, sessions) =>
        second === undefined
          ? code.publishCommand(sessions, undefined, first)
          : code.publishCommand(sessions, first, second),
      ),
    );

  program
    .command("hold", { hidden: true })
    .argument("<session>")
    .action((session) => withSessions(background(), (code, _, all) => code.holdCommand(all, session)));
}
