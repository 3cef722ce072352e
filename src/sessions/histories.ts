import type { OtherWork, SessionCheckpoints } from "../checkpoints/session-checkpoints.ts";
import { ApiError } from "../core/api-error.ts";
import type { DraftChanges } from "../drafts/draft-changes.ts";
import type { Context } from "../launch/context.ts";
import type { SessionRecord } from "../ledger/ledger.ts";
import { isHeld, settleIfFree } from "../placement/claims.ts";
import { deliver } from "../placement/delivery.ts";
import type { Caller } from "../setup/tokens.ts";
import type { Found } from "./found.ts";
import type { Shared } from "./shared.ts";

/** What is known of a session's files. */
export interface Histories {
  runs: SessionCheckpoints;
  draft: DraftChanges | undefined;
}

export function checkMayTouchFiles(caller: Caller, found: Found): void {
  if (!caller.isAdmin && found.served?.workspace !== found.workspace)
    throw new ApiError(403, "This session's workspace is a folder of the host's, so this needs an admin token.");
}

/** The code is loaded only now. */
export async function historiesOf(shared: Shared, caller: Caller, found: Found): Promise<Histories> {
  const { context } = shared;
  checkMayTouchFiles(caller, found);
  const { SessionCheckpoints } = await import("../checkpoints/session-checkpoints.ts");
  // The run's holder may have died since this process last looked.
  if (found.holder && !isHeld(found)) await settleIfFree(context, found.name);
  const others: OtherWork = {
    // A lease that ends stops no agent. Only settling does, which takes a checkpoint and so cannot be done inside one.
    isAtWork: (one) => (one.key === found.key ? one.holder !== null : isHeld({ ...one, isLeased: true })),
    announce: (event) => deliver(shared, found, { verb: "restored", event }),
  };
  return { runs: new SessionCheckpoints(context, found, others), draft: await draftChanges(context, found, others) };
}

/** Whether a session is a draft whose deletion would lose work. One that cannot be read counts as such. */
export async function holdsChanges(context: Context, session: SessionRecord, isForListing = false): Promise<boolean> {
  const draft = await draftChanges(context, session, { isAtWork: isHeld, announce: async () => {} });
  return draft?.holdsChanges(isForListing).catch(() => true) ?? false;
}

async function draftChanges(
  context: Context,
  session: SessionRecord,
  others: OtherWork,
): Promise<DraftChanges | undefined> {
  const { draft } = session.selection;
  return draft && new (await import("../drafts/draft-changes.ts")).DraftChanges(context, session, draft, others);
}
