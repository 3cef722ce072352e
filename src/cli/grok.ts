// What the `grok` launcher runs. Its first argument is the launcher's own file. Raft probes it often, so it loads little.
import { VERSION } from "../core/version.ts";

const [file = "", ...args] = process.argv.slice(2);

async function main(): Promise<number> {
  const { environmentFor, FIND_REAL_GROK, readLauncher } = await import("../fronts/raft/launcher.ts");
  const launcher = readLauncher(file);
  if (!launcher) throw new Error(`${file} is damaged. Run: gangway raft install`);
  if (args[0] !== FIND_REAL_GROK) {
    const { onInterrupt } = await import("./interrupts.ts");
    const stdio = { input: process.stdin, output: process.stdout, signal: onInterrupt() };
    return (await import("../fronts/raft/bridge.ts")).bridge(launcher, args, process.env, stdio);
  }
  const { findRealGrok, expireGrokModels } = await import("../fronts/raft/real-grok.ts");
  const setting = { env: environmentFor(launcher, process.env), folders: launcher.folders };
  const grok = findRealGrok(setting, launcher);
  if (!grok) throw new Error("This is Gangway's launcher for Raft, and no real Grok is installed. See: gangway --help");
  // The verb may be a login, which changes them.
  expireGrokModels(setting);
  process.stdout.write(grok);
  return 0;
}

// This line must not look like the real Grok's, or Raft would use another client.
if (args[0] === "--version") process.stdout.write(`grok ${VERSION} (Gangway)\n`);
else if (args.includes("--help")) process.stdout.write("Gangway: ACP on stdio, as Raft's Grok runtime speaks it.\n");
else {
  process.exitCode = await main().catch((error) => {
    process.stderr.write(`grok: ${error.message}\n`);
    return 1;
  });
}
