import { bridge } from "../fronts/raft/bridge.ts";
import { environmentFor, FIND_REAL_GROK, type Launcher } from "../fronts/raft/launcher.ts";
import { expireGrokModels, findRealGrok } from "../fronts/raft/real-grok.ts";
import { onInterrupt } from "./interrupts.ts";

/** Serves Raft on stdio, or names the real Grok to which the launcher passes any other verb. Gives the exit code. */
export async function actAsGrok(launcher: Launcher, args: string[]): Promise<number> {
  if (args[0] !== FIND_REAL_GROK) {
    return bridge(launcher, args, process.env, { input: process.stdin, output: process.stdout, signal: onInterrupt() });
  }
  const setting = { env: environmentFor(launcher, process.env), folders: launcher.folders };
  const grok = findRealGrok(setting, launcher);
  if (!grok) throw new Error("This is Gangway's launcher for Raft, and no real Grok is installed. See: gangway --help");
  // The verb may be a login, which changes them.
  expireGrokModels(setting);
  process.stdout.write(grok);
  return 0;
}
