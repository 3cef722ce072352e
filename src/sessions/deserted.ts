import { setTimeout as sleep } from "node:timers/promises";
import { LIMITS } from "../core/limits.ts";
import type { Context } from "../launch/context.ts";
import type { Found } from "./found.ts";

/** A run that passes from one process to another has no holder for a moment. */
const LOOKS = 3;

/** Resolves once a session's open run waits for no answer, and no process has it or will take it up unasked. */
export async function untilDeserted({ ledger }: Context, { name, served }: Found, signal: AbortSignal): Promise<void> {
  const isDeserted = async (): Promise<boolean> => {
    const [open] = await ledger.work.openRuns(name);
    if (!open || open.task || (await ledger.session(name))?.holder !== null) return false;
    return (await ledger.work.tickets({ session: name })).length === 0;
  };
  for (let looks = 0; looks < LOOKS; looks = !served && (await ledger.persist(isDeserted)) ? looks + 1 : 0)
    await sleep(LIMITS.backstopMs, undefined, { signal });
}
