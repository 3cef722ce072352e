// What the `grok` launcher runs. Its first argument is the launcher's own file. Raft probes it often, so it loads little.
import { writeSync } from "node:fs";
import { VERSION } from "../core/version.ts";

const STDOUT = 1;
const [file = "", ...args] = process.argv.slice(2);

async function main(): Promise<number> {
  const launcher = (await import("../fronts/raft/launcher.ts")).readLauncher(file);
  if (!launcher) throw new Error(`${file} is damaged. Run: gangway raft install`);
  const { loadCached } = await import("./code-cache.ts");
  const { SMALL_HEAP } = await import("./heap.ts");
  const { data } = launcher.folders;
  return loadCached<typeof import("./grok-main.ts")>("./grok-main.js", data, "grok", SMALL_HEAP).actAsGrok(
    launcher,
    args,
  );
}

// This line must not look like the real Grok's, or Raft would use another client.
if (args[0] === "--version") writeSync(STDOUT, `grok ${VERSION} (Gangway)\n`);
else if (args.includes("--help")) writeSync(STDOUT, "Gangway: ACP on stdio, as Raft's Grok runtime speaks it.\n");
else {
  main().then(
    (code) => {
      process.exitCode = code;
    },
    (error) => {
      process.stderr.write(`grok: ${error.message}\n`);
      process.exitCode = 1;
    },
  );
}
