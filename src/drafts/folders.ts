import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { draftKey } from "../checkpoints/history.ts";
import type { CheckpointStore } from "../checkpoints/store.ts";
import { forgetSession } from "../checkpoints/upkeep.ts";
import { textAt } from "../core/json.ts";
import { LIMITS } from "../core/limits.ts";
import type { SessionDraft } from "../core/selection.ts";
import type { Context, Setting } from "../launch/context.ts";
import { draftFolder, draftHomes, untouchedOf } from "../launch/draft-place.ts";
import { removeFolder } from "../launch/homes.ts";
import { isKnownDead, thisProcess } from "../launch/this-process.ts";
import { namesIn } from "../workspace/files.ts";
import { keep, readKept } from "../workspace/kept.ts";
import { entryAt } from "../workspace/private-git/disk.ts";

/** In a draft's folder: the workspace that it is a copy of. */
const LABEL = "draft.json";
/** There too, until a session has it: the process that makes or uses it. */
const MAKER = "maker.json";
const GONE = ".gone";
/** Of a maker on another machine, only the time tells. */
const LONGEST_MAKING_MS = LIMITS.copyMs * (LIMITS.entrants + 1);

export function beginFolder(setting: Setting, draft: SessionDraft, workspace: string): void {
  const folder = draftFolder(setting, draft);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  keep(join(folder, MAKER), { holder: thisProcess() });
  keep(join(folder, LABEL), { workspace });
  // No search for a repository goes past this.
  writeFileSync(join(folder, ".git"), "");
}

/** Once a session names it. */
export function adoptFolder(setting: Setting, draft: SessionDraft): void {
  rmSync(join(draftFolder(setting, draft), MAKER), { force: true });
}

/** For a draft that several sessions name, and that one is to use up. Only the first caller gets it. */
export function claimFolder(setting: Setting, draft: SessionDraft): boolean {
  try {
    const file = join(draftFolder(setting, draft), MAKER);
    writeFileSync(file, JSON.stringify({ holder: thisProcess() }), { flag: "wx" });
    return true;
  } catch {
    return false;
  }
}

/** Gives the stores that may now be pruned. */
export function removeDraft(setting: Setting, draft: SessionDraft): Promise<CheckpointStore[]> {
  return remove(setting, draftFolder(setting, draft));
}

/** Removes what a killed Gangway has left half made or half removed, and what no race needs. A draft that a session has had stays. */
export async function sweepDrafts(context: Context): Promise<CheckpointStore[]> {
  const folders = draftHomes(context).flatMap((home) => namesIn(home).map((name) => join(home, name)));
  const left = folders.filter((folder) => {
    const maker = textAt(readKept(join(folder, MAKER)), "holder");
    const isOld = Date.now() - (entryAt(folder)?.mtimeMs ?? Infinity) > LONGEST_MAKING_MS;
    return folder.endsWith(GONE) || (maker ? isKnownDead(maker) || isOld : isOld && !existsSync(join(folder, LABEL)));
  });
  const stores = folders.length > 0 ? await removeUntouched(context) : [];
  for (const folder of left) {
    const [named] = await context.ledger.sessionNames({ draft: basename(folder), limit: 1 });
    if (named === undefined) stores.push(...(await remove(context, folder.replace(/\.gone$/, ""))));
  }
  return stores;
}

/** A race whose entrants have all ended with no check has no more use for its untouched files. */
async function removeUntouched(context: Context): Promise<CheckpointStore[]> {
  const spare = new Map<string, SessionDraft>();
  const wanted = new Set<string>();
  for await (const { name, lastSeq, selection } of context.ledger.sessions({ races: true })) {
    const untouched = selection.draft && untouchedOf(selection.draft);
    if (!untouched || !existsSync(draftFolder(context, untouched))) continue;
    spare.set(untouched.id, untouched);
    if (lastSeq === 0 || (await context.ledger.work.openRuns(name)).length > 0) wanted.add(untouched.id);
  }
  const stores: CheckpointStore[] = [];
  for (const draft of spare.values())
    if (!wanted.has(draft.id) && claimFolder(context, draft)) stores.push(...(await removeDraft(context, draft)));
  return stores;
}

async function remove(setting: Setting, folder: string): Promise<CheckpointStore[]> {
  // Moved away first: half a draft would read as files that its agent has deleted.
  if (existsSync(folder)) renameSync(folder, folder + GONE);
  const workspace = textAt(readKept(join(folder + GONE, LABEL)), "workspace");
  const stores = await forgetSession(setting, draftKey(basename(folder)), workspace ? [workspace] : []);
  await removeFolder(folder + GONE);
  return stores;
}
