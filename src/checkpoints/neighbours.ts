import { Busy } from "../core/failure.ts";
import { isInside } from "../core/paths.ts";
import { quoteWord } from "../core/tool-call.ts";
import type { Context } from "../launch/context.ts";
import { draftAt, folderWorkedIn } from "../launch/draft-place.ts";
import type { SessionRecord } from "../ledger/ledger.ts";
import type { SessionChoice } from "../ledger/session-choice.ts";
import { foldersUpwards } from "../workspace/files.ts";
import { SessionHistory } from "./history.ts";
import { CheckpointStore } from "./store.ts";

/** The sessions that work in this folder, in one inside it or in one around it. */
export async function* neighboursOf(
  context: Context,
  folder: string,
  only: Pick<SessionChoice, "claimed"> = {},
): AsyncGenerator<[SessionRecord, SessionHistory]> {
  const workspaces = [...foldersUpwards(folder), draftAt(context, folder)?.of ?? []].flat();
  for await (const other of context.ledger.sessions({ ...only, workspaces, orInside: folder })) {
    const its = folderWorkedIn(context, other);
    // A home that is a workspace holds the drafts too.
    const isNear = its === folder || (!other.selection.draft && (isInside(its, folder) || isInside(folder, its)));
    if (isNear) yield [other, new SessionHistory(CheckpointStore.of(context, its), other.key)];
  }
}

export async function refuseIfChanging(
  context: Context,
  folder: string,
  isAtWork: (session: SessionRecord) => boolean,
): Promise<void> {
  for await (const [other, its] of neighboursOf(context, folder, { claimed: true })) {
    if (its.open && !its.open.holder && isAtWork(other))
      throw new Busy(
        `A run of the session ${other.name} is changing that folder. Let it end, or run: gangway cancel ${quoteWord(other.name)}`,
      );
  }
}
