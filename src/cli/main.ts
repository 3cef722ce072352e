import { CommanderError } from "commander";
import { messageOf, Refusal } from "../core/failure.ts";
import { EXIT } from "./exit-codes.ts";
import { plain } from "./plain-text.ts";
import { program } from "./program.ts";

// Ctrl-Z in the middle of a commit would keep SQLite locked for every other process. A handler runs between commits.
process.on("SIGTSTP", () => process.kill(process.pid, "SIGSTOP"));

program.parseAsync().catch((error) => {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? EXIT.completed : EXIT.refused;
  } else {
    process.stderr.write(`gangway: ${plain(messageOf(error))}\n`);
    process.exitCode = error instanceof Refusal ? EXIT.refused : EXIT.failed;
  }
});
