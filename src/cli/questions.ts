import { closeSync, openSync } from "node:fs";
import type { Decision } from "../core/commands.ts";
import type { PermissionAsked } from "../core/events.ts";
import type { Context } from "../launch/context.ts";

export function hasTerminal(): boolean {
  if (!process.stdin.isTTY && !process.stderr.isTTY) return false;
  try {
    closeSync(openSync("/dev/tty", "r+"));
    return true;
  } catch {
    return false;
  }
}

/** Where a ticket waits, in this process or in another. */
export interface Asker {
  workspace: string;
  /** Fires when it no longer waits. */
  moot: AbortSignal;
  answer(decision: Decision): Promise<unknown>;
  cancel(): void;
  detach?(): void;
}

/** Puts a ticket to the person. Output waits meanwhile, in the ledger, so that it cannot cover the question. */
export async function putQuestion(
  context: Context,
  asker: Asker,
  asked: PermissionAsked & { session: string },
  rings: boolean,
): Promise<void> {
  const { moot, detach } = asker;
  const { ask, withChanges } = await import("./ask.ts");
  const { rulesLike } = await import("../run/approvals.ts");
  const lasting = { rules: await rulesLike(context, asker.workspace, asked), configFile: context.config.file };
  let leave = asker.cancel;
  const onDetach = (): void => {
    leave = detach ?? leave;
  };
  const shown = await withChanges(context, asked);
  const reply = moot.aborted ? undefined : await ask(shown, lasting, moot, { rings, onDetach: detach && onDetach });
  if (reply) void asker.answer(reply).catch(() => {});
  else if (!moot.aborted) leave();
}
