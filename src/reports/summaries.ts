import { agentSelector, type TierId } from "../core/selection.ts";
import type { Context } from "../launch/context.ts";
import type { SessionChoice } from "../ledger/session-choice.ts";
import { backgroundHolders } from "../placement/background.ts";
import { isHeld } from "../placement/claims.ts";
import { holdsChanges } from "../sessions/histories.ts";
import { type SessionState, stateOf } from "../sessions/state.ts";

export interface SessionSummary {
  name: string;
  title: string | null;
  agent: string;
  model: string | null;
  provider: string | null;
  sandbox: TierId;
  workspace: string;
  state: SessionState;
  /** Present if it works on a private copy. */
  draft?: { holdsChanges: boolean };
  /** Present while a process of this machine keeps its agent. */
  background?: { pid: number };
  createdAt: string;
  updatedAt: string;
}

/** For the user. The last active come first. */
export async function* summaries(context: Context, choice?: SessionChoice): AsyncGenerator<SessionSummary> {
  const { ledger } = context;
  const pids = new Map(backgroundHolders(context.folders).map(({ session, pid }) => [session, { pid }]));
  const waiting = new Set((await ledger.work.tickets()).map(({ session }) => session));
  for await (const record of ledger.sessions(choice)) {
    const { name, title, selection, workspace, outcome } = record;
    const lastRun = record.hasRun ? { outcome } : undefined;
    yield {
      name,
      title,
      agent: agentSelector(selection.agent),
      model: selection.model ?? null,
      provider: selection.provider ?? null,
      sandbox: selection.sandbox,
      workspace,
      state: stateOf({ lastRun, hasTicket: waiting.has(name), isHeld: isHeld(record) }),
      ...(selection.draft && { draft: { holdsChanges: await holdsChanges(context, record, true) } }),
      ...(pids.has(name) && { background: pids.get(name) }),
      createdAt: new Date(record.createdAt).toISOString(),
      updatedAt: new Date(record.updatedAt).toISOString(),
    };
  }
}

/** The names of those that run, wait or are warm. */
export async function liveSessions({ ledger, folders }: Context): Promise<string[]> {
  return [...(await ledger.work.openRuns()), ...backgroundHolders(folders)].map(({ session }) => session);
}
