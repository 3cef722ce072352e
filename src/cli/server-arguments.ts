import type { Command } from "commander";
import { DEFAULT_PORT } from "../core/ports.ts";
import { collect, wholeNumber } from "./selection-flags.ts";
import { JSON_HELP, withSessions } from "./with-sessions.ts";

const serving = (): Promise<typeof import("./serve-commands.ts")> => import("./serve-commands.ts");
const fleet = (): Promise<typeof import("./fleet-commands.ts")> => import("./fleet-commands.ts");

export function addServerCommands(program: Command): void {
  program
    .command("serve")
    .description("serve the web console and the HTTP APIs")
    .option("--port <number>", "the port, or 0 for any free one", wholeNumber(0, 65_535), DEFAULT_PORT)
    .option("--host <address>", "where to listen", "127.0.0.1")
    .option("--no-worker", "start no agent here, and leave every run to `gangway worker`")
    .action((flags) => withSessions(serving(), (code, _, all) => code.serveCommand(all, flags)));

  program
    .command("worker")
    .description("run agents for the servers that share this PostgreSQL database")
    .option("--port <number>", "answer /healthz, /readyz and /metrics there", wholeNumber(0, 65_535))
    .option("--host <address>", "where to listen", "127.0.0.1")
    .action((flags) => withSessions(fleet(), (code, _, all) => code.workerCommand(all, flags)));

  program
    .command("workers")
    .description("list the live workers, with the agents that each can run")
    .option("--json", JSON_HELP)
    .action((flags) => withSessions(fleet(), (code, sessions) => code.workersCommand(sessions, flags)));

  program
    .command("import")
    .description("copy the sessions from SQLite into the configured PostgreSQL database")
    .argument("[file]", "default: ledger.db in the data folder")
    .action((file) => withSessions(fleet(), (code, sessions) => code.importCommand(sessions, file)));

  const token = program.command("token").description("manage the server's access tokens");
  token
    .command("create")
    .description("make a token that sees only its own sessions, and print it")
    .argument("<name>")
    .option("--agent <id>", "let it use only this agent (repeatable)", collect)
    .option("--max-runs <number>", "limit its open runs", wholeNumber(1, 1e6))
    .option("--max-tokens <number>", "limit its total of model tokens", wholeNumber(1, 1e15))
    .option("--admin", "let it see every session")
    .option("--json", JSON_HELP)
    .action((name, flags) =>
      withSessions(serving(), (code, sessions) => code.createTokenCommand(sessions, name, flags)),
    );
  token
    .command("list")
    .description("list the tokens, with what each has used")
    .option("--json", JSON_HELP)
    .action((flags) => withSessions(serving(), (code, sessions) => code.listTokensCommand(sessions, flags)));
  token
    .command("revoke")
    .description("revoke a token, and close its streams")
    .argument("[name]")
    .option("--browsers", "sign out every browser that a link has signed in")
    .action((name, flags) =>
      withSessions(serving(), (code, sessions) => code.revokeTokenCommand(sessions, name, flags)),
    );
}
