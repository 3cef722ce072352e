import { closeSync, openSync } from "node:fs";
import type { LedgerEvent } from "../core/events.ts";
import type { Session } from "../runs/session.ts";

export function hasTerminal(): boolean {
  if (!process.stdin.isTTY && !process.stderr.isTTY) return false;
  try {
    closeSync(openSync("/dev/tty", "r+"));
    return true;
  } catch {
    return false;
  }
}

/** Puts a permission request to the person. Output waits meanwhile, in the ledger, so that it cannot cover the question. */
export async function putQuestion(session: Session, event: LedgerEvent & { type: "permission.asked" }): Promise<void> {
  const moot = session.waitingOn(event.ticket);
  if (!moot) return;
  const { ask } = await import("./ask.ts");
  const answer = moot.aborted ? undefined : await ask(event.call, event.options, moot);
  if (answer) session.answer(event.ticket, answer, "terminal");
  else if (!moot.aborted) session.cancel();
}
