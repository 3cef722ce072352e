import type { Approval } from "../core/permissions.ts";
import type { Session } from "../runs/session.ts";
import type { Engine } from "../service/engine.ts";
import { EXIT, exitCodeFor } from "./exit-codes.ts";
import { onInterrupt } from "./interrupts.ts";
import { readPrompt } from "./prompt-input.ts";
import { hasTerminal, putQuestion } from "./questions.ts";
import { jsonRenderer, TextRenderer } from "./render.ts";
import { Screen } from "./screen.ts";
import { requestFrom, type SelectionFlags } from "./selection-flags.ts";

export interface RunFlags extends SelectionFlags {
  session?: string;
  cwd?: string;
  approve: Approval;
  json?: boolean;
}

export async function runCommand(engine: Engine, agent: string, words: string[], flags: RunFlags): Promise<number> {
  const screen = new Screen();
  const prompt = await readPrompt(words, screen);
  const renderer = flags.json ? jsonRenderer(screen) : new TextRenderer(screen, true);
  let session: Session | undefined;
  const signal = onInterrupt(() => session?.cancel());
  screen.closed.addEventListener("abort", () => session?.cancel());
  screen.spin(`Starting ${agent}`);
  try {
    session = await engine.open(
      { ...requestFrom(flags), agent, session: flags.session, cwd: flags.cwd },
      {
        policy: flags.approve === "ask" && !hasTerminal() ? "unattended" : flags.approve,
        idleMs: 0,
        timeoutMs: flags.timeout && flags.timeout * 1000,
        network: flags.network,
        signal,
        onWait: () => screen.line([`! Waiting for another run in the session ${flags.session} to end.`, "yellow"]),
      },
    );
    signal.throwIfAborted();
    const run = await session.send(prompt);
    for await (const event of run.events()) {
      renderer.show(event);
      await screen.drained();
      if (event.type === "permission.asked") await putQuestion(session, event);
    }
    const ended = await run.ended;
    if (flags.json && ended.failure?.refusal) screen.line([`gangway: ${ended.failure.message}`]);
    return exitCodeFor(ended);
  } catch (error) {
    if (signal.aborted) return EXIT.cancelled;
    throw error;
  } finally {
    screen.spin(undefined);
  }
}
