import { foldersFor } from "../config/folders.ts";
import { textBlock } from "../core/content.ts";
import { HolderClient } from "../fronts/background/client.ts";
import type { FollowUp, Welcome } from "../fronts/background/protocol.ts";
import { type BackgroundHolder, backgroundHolder, backgroundHolders } from "../placement/background.ts";
import { BUILD } from "../sessions/warmth.ts";
import { forHolder, onDetachKey, runKept, sayWaiting } from "./kept-run.ts";
import { readPrompt } from "./prompt-input.ts";
import { hasTerminal } from "./questions.ts";
import { RunScreen } from "./run-screen.ts";
import { type RunFlags, requestFrom, terminalOptions } from "./selection-flags.ts";
import { withLazySessions } from "./with-sessions.ts";

/** A holder that is silent for this long is passed over. */
const PATIENCE_MS = 500;
const MOST_ASKED = 16;

/**
 * Gives a plain prompt to a warm agent. Its holder does the checks, because loading their code here would take longer
 * than some agents need to start. Gives no exit code, and has begun nothing, if no holder takes it as it is.
 */
export async function followUp(given: string[], flags: RunFlags): Promise<number | undefined> {
  const folders = foldersFor(process.env);
  // Only the ledger knows the folder's last session, so each holder looks for itself.
  const holders = flags.continue
    ? backgroundHolders(folders)
    : [backgroundHolder(folders, flags.session ?? "") ?? []].flat();
  if (!isPlain(given, flags) || holders.length === 0) return undefined;
  const attended = hasTerminal();
  const wish: FollowUp = {
    ...forHolder(requestFrom(flags), terminalOptions(flags, attended), folders),
    ...{ build: BUILD, folders, env: process.env, cwd: process.cwd(), words: given },
    ...{ continues: flags.continue === true, keepsWarm: flags.keepWarm ?? attended },
  };
  const offers = holders.slice(0, MOST_ASKED).map((holder) => offer(holder, wish));
  const taken = await Promise.any(offers).catch(() => undefined);
  for (const one of offers) one.then((other) => other === taken || other.client.hangUp()).catch(() => {});
  if (!taken) return undefined;
  const { client, session, agent, words, recap, lines, settings } = taken;
  const view = new RunScreen(flags.json === true, attended);
  const left = onDetachKey();
  client.onWait = (): void => sayWaiting(view.screen, session.name);
  const prompt = await readPrompt(words, view.screen);
  for (const line of recap) view.screen.line([line, "dim"]);
  for (const line of lines) view.screen.line([line, "cyan"]);
  return withLazySessions((open) => {
    const kept = { view, client, session, left, sessions: async () => (await open()).sessions };
    return view.during(`Starting ${agent}`, () => runKept(kept, () => [textBlock(prompt)], flags));
  }, settings);
}

/** Its words name no file and do not read stdin, and its flags ask for nothing but the run. */
function isPlain(words: string[], flags: RunFlags): boolean {
  const extras = [flags.image, flags.cwd, flags.publish, flags.draft, flags.detach, flags.continue && flags.session];
  return extras.every((one) => one === undefined) && words.every((word) => word !== "-" && !word.includes("@"));
}

/** Rejects unless the holder takes it. */
async function offer(holder: BackgroundHolder, wish: FollowUp): Promise<Welcome & { client: HolderClient }> {
  const client = await HolderClient.reach(wish.folders, holder, PATIENCE_MS);
  // Another run has just begun. No key is heeded yet, so the wait is left to the long way.
  client.onWait = (): void => client.hangUp();
  try {
    // The holders of other sessions are not to see the prompt and the variables.
    if (wish.continues && !(await client.call("isLastIn", { cwd: wish.cwd })))
      throw new Error("It has another session.");
    const welcome = await client.call("followUp", wish);
    if (client.hasWaited) throw new Error("It has been hung up on.");
    client.patienceMs = welcome.patienceMs;
    return { ...welcome, client };
  } catch (error) {
    client.hangUp();
    throw error;
  }
}
