import type { Turn } from "../agent/turn.ts";
import type { ModelTrouble } from "../broker/model-trouble.ts";
import type { Content } from "../core/content.ts";
import type { Ending } from "../core/events.ts";
import { LIMITS } from "../core/limits.ts";
import { formatSeconds } from "../core/text.ts";
import { LATE, unlessAborted, within } from "../core/waiting.ts";
import type { Admission } from "../launch/admission/admission.ts";
import type { Launch } from "../launch/launch.ts";
import type { Supervisor } from "../launch/supervisor.ts";
import type { Recorder } from "./inbox.ts";
import type { LiveRun } from "./run.ts";

export interface TurnSetting {
  run: LiveRun;
  launch: Launch;
  admission: Admission;
  supervisor: Pick<Supervisor, "lostFolder" | "stop">;
  record: Recorder["record"];
  silenceMs: number;
}

/** Sends one prompt, and watches its turn to the end. A turn that the run no longer wants is cancelled, then killed. */
export async function playTurn(setting: TurnSetting, turn: Turn, prompt: Content): Promise<Ending> {
  const { run, launch, admission, supervisor, record, silenceMs } = setting;
  const trouble = launch.beginTurn?.(admission);
  run.clocks.listen(silenceMs, () => {
    // It may have said why before it hung, such as a usage limit.
    const fault = turn.verdict.reportedFault();
    const reason = `The agent was silent for ${formatSeconds(silenceMs)}. Raise the limit with silence_seconds.`;
    run.interrupt(fault ? run.failed(fault) : { outcome: "deadline", reason });
  });
  const checkFolders = (): void => {
    const lost = supervisor.lostFolder;
    if (lost)
      run.interrupt(run.failed({ class: "launch", message: `The ${lost} was deleted or replaced during the run.` }));
  };
  const watch = setInterval(checkFolders, LIMITS.folderCheckMs);
  const done = turn.run(prompt).then(({ usage, ...ending }) => {
    checkFolders();
    // Behind the proxy, each call has been counted already.
    if (usage && !admission.managed && !trouble?.isCounted) record({ type: "usage", ...usage });
    return ending;
  });
  try {
    return judged(run, await unlessAborted(unlessAborted(done, run.interrupted), run.parked), trouble);
  } catch (error) {
    // An agent that has lost its folder may fail in any words.
    checkFolders();
    if (!run.ending && !run.isParked) return judged(run, run.failedBy(error), trouble);
    await stopTurn(setting, turn, done);
    return run.ending ?? { outcome: "cancelled" };
  } finally {
    clearInterval(watch);
  }
}

async function stopTurn(
  { run, launch, supervisor, record }: TurnSetting,
  turn: Turn,
  done: Promise<Ending>,
): Promise<void> {
  if (run.ending?.failure) return launch.agent.mute("text");
  // The call that waits has not failed, whatever the agent makes of the stop.
  if (run.isParked) launch.agent.mute("text", "tool");
  // Whatever the agent answers now, the turn is over for our reason: some agents report a cancel as a success.
  turn.cancel();
  const answer = await within(Promise.race([done.catch(() => undefined), run.hurried.promise]), LIMITS.cancelGraceMs);
  if (answer === LATE) record({ type: "notice", text: "The agent ignored the cancel, so Gangway is stopping it." });
  if (answer === LATE || !answer) await supervisor.stop();
}

/** The proxy has seen the provider's real answers, which an agent garbles, and may dress as a success. */
function judged(run: LiveRun, ending: Ending, trouble: ModelTrouble | undefined): Ending {
  const { outcome, failure } = ending;
  const gaveUp = failure && failure.class !== "transport" && failure.class !== "launch";
  const fault = outcome === "completed" ? trouble?.standingError : gaveUp && trouble?.lastError;
  return fault ? run.failed(fault) : ending;
}
