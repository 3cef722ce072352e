import { Command, Option } from "commander";
import { TOOL_KINDS } from "../core/rules.ts";
import { VERSION } from "../core/version.ts";
import { addBackgroundCommands } from "./background-arguments.ts";
import { addChangeCommands, addDraftCommands } from "./change-arguments.ts";
import { addInitCommands } from "./init-arguments.ts";
import { addReportCommands } from "./report-arguments.ts";
import { addRuleFlags, addSelectionFlags, collect, days, sandboxOption } from "./selection-flags.ts";
import { addServerCommands } from "./server-arguments.ts";
import { EVENTS_HELP, JSON_HELP, withSessions } from "./with-sessions.ts";

const FORCE_HELP = "also delete drafts with unapplied changes";

const control = (): Promise<typeof import("./control-commands.ts")> => import("./control-commands.ts");

function login(agent: string, args: string[], { logout = false }: { logout?: boolean }): Promise<void> {
  return withSessions(import("./login-command.ts"), (code, sessions) =>
    code.loginCommand(sessions, agent, args, logout),
  );
}

/** Every command and flag. `npm run generate` writes their help into docs/commands.md. */
export const program = new Command("gangway")
  .description("Runs a coding agent in a sandbox, records what it does, and lets you undo it.")
  .version(VERSION)
  .enablePositionalOptions()
  .exitOverride();

program.commandsGroup("Setting up:");
addInitCommands(program);

program
  .command("agents")
  .description("list the agents, and which are installed")
  .option("--json", JSON_HELP)
  .allowExcessArguments(false)
  .action((flags) =>
    withSessions(import("./setup-commands.ts"), (code, sessions) => code.agentsCommand(sessions, flags)),
  )
  .command("install")
  .description("install the tested version of an agent into Gangway's data folder")
  .argument("<agent...>", "a built-in or ACP registry id, or an agent.json's path or address")
  .action((agents) =>
    withSessions(import("./setup-commands.ts"), (code, sessions) => code.installCommand(sessions, agents)),
  );

program
  .command("login")
  .description("run an agent's own sign-in, outside any sandbox")
  .argument("<agent>")
  .argument("[argument...]", "after --, more arguments for the agent's command")
  .option("--logout", "sign out instead")
  .action(login);

program
  .command("doctor")
  .description("test the sandbox, agents and providers, and exit 2 if a check fails")
  .argument("[agent]", "check only this one")
  .option("--provider <name>", 'check only this provider, or "own"')
  .option("--model <id>", "check this model too")
  .addOption(sandboxOption())
  .option("--json", JSON_HELP)
  .action((agent, flags) =>
    withSessions(import("./setup-commands.ts"), (code, sessions) => code.doctorCommand(sessions, { ...flags, agent })),
  );

program
  .command("trust")
  .description("show the MCP servers in a folder's .mcp.json, and ask whether they may run")
  .argument("[folder]", "default: the current one")
  .action((folder) => withSessions(import("./trust.ts"), (code, sessions) => code.trustCommand(sessions, folder)));

program
  .command("image")
  .description("make the image for the docker, podman and k8s sandboxes")
  .command("build")
  .description("build a container image from a base image and the installed agents")
  .argument("[agent...]", "default: all that Gangway has installed")
  .requiredOption("--base <image>", "an image with Node 20 or later and your tools, such as node:22")
  .option("--tag <image>", "its name (default: image under [container] in config.toml)")
  .addOption(sandboxOption())
  .action((agents, flags) =>
    withSessions(import("./setup-commands.ts"), (code, sessions) => code.imageCommand(sessions, { ...flags, agents })),
  );

program.commandsGroup("Running an agent:");
const run = program
  .command("run")
  .description("give an agent one prompt, and show its work")
  .argument("[agent]", "such as claude, codex, gemini or opencode")
  .argument("[prompt...]", "the prompt; - reads stdin, and none at a terminal starts a conversation")
  .option("--session <name>", "continue this session, or create it (default: a new one)")
  .option("-c, --continue", "continue this folder's last session, by default with its agent")
  .option("--detach", "run in the background, and print the session's name")
  .option(
    "--keep-warm",
    "leave the agent running for the next command (default at a terminal, in a named or continued session)",
  )
  .option("--no-keep-warm", "stop the agent when this command ends")
  .option("--publish <[host_port:]port>", "open a port of the sandbox on localhost (repeatable)", collect)
  .option("--cwd <folder>", "the folder to work in (default: the session's, or the current one)")
  .option("--image <file>", "attach a PNG, JPEG, GIF or WebP to the first message (repeatable)", collect)
  .option("--draft", "give a new session a private copy of the workspace");
addSelectionFlags(run)
  .option("--json", EVENTS_HELP)
  .action(async (agent, words, flags) => {
    const given = [agent ?? [], words].flat();
    if (flags.continue || flags.session)
      process.exitCode = await (await import("./follow-up.ts")).followUp(given, flags);
    if (process.exitCode === undefined)
      await withSessions(import("./run-command.ts"), (code, sessions) => code.runCommand(sessions, given, flags));
  });

program
  .command("steer")
  .description("add a message to a session's running turn")
  .argument("<session>")
  .argument("<text...>", "the message; - reads stdin")
  .action((session, words) => withSessions(control(), (code, sessions) => code.steerCommand(sessions, session, words)));

program
  .command("cancel")
  .description("cancel a session's run, with its tickets and queued messages")
  .argument("<session>")
  .action((session) => withSessions(control(), (code, sessions) => code.cancelCommand(sessions, session)));

program
  .command("resume")
  .description("send a prompt that a crash left unsent")
  .argument("<session>")
  .option("--json", EVENTS_HELP)
  .action((session, flags) =>
    withSessions(control(), (code, sessions) => code.resumeCommand(sessions, session, flags)),
  );

addBackgroundCommands(program);

program.commandsGroup("Answering an agent:");
program
  .command("tickets")
  .description("list the tickets: permission requests and questions that wait for you")
  .option("--session <name>", "list only this session's")
  .option("--json", JSON_HELP)
  .action((flags) => withSessions(control(), (code, sessions) => code.ticketsCommand(sessions, flags)));

program
  .command("approve")
  .description("allow a ticket's request, and show the rest of its run")
  .argument("<ticket>")
  .option(
    "--answer <choice>",
    "answer a question with a choice, its number or your own words (once for each part)",
    collect,
  )
  .option("--always", 'choose the agent\'s own "always allow"')
  .option("--json", EVENTS_HELP)
  .action((ticket, flags) =>
    withSessions(control(), (code, sessions) =>
      code.answerCommand(sessions, ticket, flags.always ? "allow_always" : "allow", flags),
    ),
  );

program
  .command("deny")
  .description("deny a ticket's request, and show the rest of its run")
  .argument("<ticket>")
  .option("--reason <text>", "why, for the agent and the record")
  .option("--json", EVENTS_HELP)
  .action((ticket, flags) =>
    withSessions(control(), (code, sessions) => code.answerCommand(sessions, ticket, "deny", flags)),
  );

addRuleFlags(
  program
    .command("rules")
    .description("check the permission rules")
    .command("test")
    .description("show how a command, path, MCP tool or host would be judged, and why")
    .argument("[command...]", "a command line, in quotes or after --")
    .option("--path <file>", "a file that is read or edited")
    .addOption(new Option("--kind <kind>", "the kind of call (default for a path: read and edit)").choices(TOOL_KINDS))
    .option("--mcp <server/tool>", "a call of this MCP tool")
    .option("--host <host[:port]>", "a connection to this host")
    .option("--draft", "judge as if in a draft")
    .option("--cwd <folder>", "the folder to work in (default: the current one)"),
)
  .option("--json", JSON_HELP)
  .action(async (words, flags) => {
    process.exitCode = (await import("./rules-command.ts")).testRulesCommand(words, flags);
  });

program.commandsGroup("Seeing and undoing changes:");
addChangeCommands(program);

program.commandsGroup("Working on private copies:");
addDraftCommands(program);

program.commandsGroup("Looking back:");
program
  .command("sessions")
  .description("list the latest 100 sessions, this folder's first, and those that run, wait or are warm")
  .option("--all", "list every session")
  .option("--json", `${JSON_HELP}, for every session, newest first`)
  .action((flags) =>
    withSessions(import("./history-commands.ts"), (code, sessions) => code.sessionsCommand(sessions, flags)),
  );

program
  .command("log")
  .description("print a session's history")
  .argument("[session]", "default: this folder's last session")
  .option("--follow", "keep printing as it grows")
  .option("--json", EVENTS_HELP)
  .action((session, flags) =>
    withSessions(import("./history-commands.ts"), (code, sessions) => code.logCommand(sessions, session, flags)),
  );

addReportCommands(program);

program
  .command("rm")
  .description("delete sessions that are not running, with their history, checkpoints and drafts")
  .argument("<session...>")
  .option("--force", FORCE_HELP)
  .action((names, flags) => withSessions(control(), (code, sessions) => code.removeCommand(sessions, names, flags)));

program
  .command("gc")
  .description("delete the sessions that have been unused for some days")
  .option("--days <number>", "how many days (default: retention_days in config.toml)", days)
  .option("--dry-run", "only name them")
  .option("--force", FORCE_HELP)
  .action((flags) => withSessions(control(), (code, sessions) => code.gcCommand(sessions, flags)));

program.commandsGroup("Serving editors and programs:");
addSelectionFlags(
  program
    .command("acp")
    .description("act as the agent of an editor such as Zed, over stdin and stdout")
    .argument("[agent]", "default: offer the models of all installed agents")
    .option("--login <agent>", "sign in instead, as `gangway login` does")
    .option("--draft", "give a new session a private copy of the workspace"),
).action((agent, flags) =>
  flags.login
    ? login(flags.login, [], {})
    : withSessions(import("./acp-command.ts"), (code, sessions) => code.acpCommand(sessions, agent, flags)),
);

const raft = program.command("raft").description("offer your agents in Raft, in the place of Grok");
raft
  .command("install")
  .description("install a `grok` launcher that offers your agents in Raft")
  .option("--dir <folder>", "where the launcher goes (default: ~/.local/bin)")
  .addOption(sandboxOption())
  .option("--draft", "give a new session a private copy of the workspace")
  .option("--replace", "move an existing `grok` aside without asking")
  .action((flags) =>
    withSessions(import("./raft-commands.ts"), (code, sessions) => code.installCommand(sessions, flags)),
  );
raft
  .command("uninstall")
  .description("remove the launcher, and put back what was there")
  .option("--dir <folder>", "only the one in this folder")
  .action((flags) =>
    withSessions(import("./raft-commands.ts"), (code, sessions) => code.uninstallCommand(sessions, flags)),
  );

addServerCommands(program);

program.commandsGroup("Help:").helpCommand(true);
