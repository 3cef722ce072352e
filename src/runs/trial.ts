import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Refusal } from "../core/failure.ts";
import type { Selection } from "../core/selection.ts";
import { unlessAborted } from "../core/waiting.ts";
import { admit } from "./admission.ts";
import type { Context } from "./context.ts";
import type { Launch, LaunchListener } from "./launch.ts";
import { Run } from "./run.ts";
import { Supervisor } from "./supervisor.ts";

const DEAF: Omit<LaunchListener, "launching"> = {
  record: () => {},
  stored: async () => {},
  alive: () => {},
  permission: async () => undefined,
  modelFailed: () => false,
};

/** Admits, starts and configures an agent in a scratch folder as a run would, then stops it with no prompt sent. */
export async function trial<T>(
  context: Context,
  selection: Selection,
  signal: AbortSignal,
  look: (launch: Launch) => T | Promise<T>,
): Promise<T> {
  const scratch = realpathSync(mkdtempSync(join(tmpdir(), "gangway-trial-")));
  const supervisor = new Supervisor(context, { ...DEAF, launching: (launch) => context.ledger.addLaunch(launch) });
  const run = new Run({ approve: "none", rules: [], timeoutMs: Infinity }, false);
  const cancel = (): void => run.cancel();
  signal.addEventListener("abort", cancel);
  try {
    const workspace = join(scratch, "workspace");
    mkdirSync(workspace);
    const admission = await admit(context, { selection, workspace }, signal);
    const launch = await supervisor.ready(admission, { session: "", folder: join(scratch, "homes") }, run);
    await unlessAborted(launch.agent.configure(selection), signal);
    const seen = await unlessAborted(Promise.resolve(look(launch)), signal);
    await unlessAborted(launch.agent.closeSession(), signal);
    return seen;
  } catch (error) {
    signal.throwIfAborted();
    if (error instanceof Refusal) throw error;
    const { failure } = run.failedBy(error);
    throw new Refusal(supervisor.redact(failure?.message ?? ""), failure?.class);
  } finally {
    signal.removeEventListener("abort", cancel);
    await supervisor.stop();
    rmSync(scratch, { recursive: true, force: true });
  }
}
