import { SessionHistory } from "../checkpoints/history.ts";
import { CheckpointStore } from "../checkpoints/store.ts";
import { forgetSession, pruneStores } from "../checkpoints/upkeep.ts";
import { LIMITS } from "../core/limits.ts";
import type { SessionDraft } from "../core/selection.ts";
import { removeDraft, sweepDrafts } from "../drafts/folders.ts";
import { type Context, hostFor } from "../launch/context.ts";
import { untouchedOf } from "../launch/draft-place.ts";
import { removeFolder, sessionFolders } from "../launch/homes.ts";
import { backgroundHolder, stopBackground } from "../placement/background.ts";
import { isHeld, sweep, tryClaim } from "../placement/claims.ts";
import { tiers } from "../sandbox/index.ts";
import { holdsChanges } from "./histories.ts";

/** Why a session has not been deleted. */
export type KeptBecause = "running" | "unapplied";

export interface GarbageChoice {
  dryRun?: boolean;
  /** Also drafts with changes that have not been applied. */
  force?: boolean;
}

export interface Collected {
  name: string;
  /** It is a draft that holds changes, and so stays. */
  isKept: boolean;
}

/** Deletes a session with its history, its draft and its agents' state. A workspace stays, unless the server made it. */
export async function removeSession(context: Context, name: string, force: boolean): Promise<KeptBecause | undefined> {
  context.ledger.makeRoom();
  const stores = await removeIfFree(context, name, Infinity, force);
  if (typeof stores === "string") return stores;
  await pruneStores(stores);
  await context.ledger.compact();
  return undefined;
}

/** Deletes the sessions that have been still for `retentionMs`, except those with an open run. */
export async function* collectGarbage(
  context: Context,
  retentionMs: number,
  { dryRun = false, force = false }: GarbageChoice,
): AsyncGenerator<Collected> {
  const { ledger } = context;
  const stores: CheckpointStore[] = [];
  if (!dryRun) {
    ledger.makeRoom();
    // On a full disk, the run that filled it could not be ended until now.
    await sweep(context);
    stores.push(...(await sweepDrafts(context)));
  }
  const stillSince = Date.now() - retentionMs;
  const open = new Set((await ledger.work.openRuns()).map(({ session }) => session));
  for await (const session of ledger.sessions({ stillSince })) {
    const { name } = session;
    if (open.has(name)) continue;
    const wouldKeep = async (): Promise<KeptBecause | []> =>
      !force && (await holdsChanges(context, session)) ? "unapplied" : [];
    const used = await (dryRun ? wouldKeep() : removeIfFree(context, name, stillSince, force));
    if (used !== "running") yield { name, isKept: used === "unapplied" };
    if (typeof used !== "string") stores.push(...used);
  }
  if (dryRun) return;
  await pruneStores([
    ...stores,
    ...CheckpointStore.own(context).filter((store) => SessionHistory.keysIn(store).length === 0),
  ]);
  await ledger.compact();
}

/** Gives the stores that had its checkpoints. */
async function removeIfFree(
  context: Context,
  name: string,
  stillSince: number,
  force: boolean,
): Promise<CheckpointStore[] | KeptBecause> {
  const { ledger } = context;
  // A claim ends a warm agent and its jobs, which a draft that is kept is not to lose.
  const warm = !force && backgroundHolder(context.folders, name) ? await ledger.session(name) : undefined;
  if (warm && !isHeld(warm) && (await holdsChanges(context, warm))) return "unapplied";
  const held = await tryClaim(context, name);
  if (!held) return "running";
  const { record } = held;
  const { draft } = record.selection;
  if (draft) await ledger.renew(held.claim, context.config.leaseMs + LIMITS.copyMs);
  const kept =
    record.updatedAt > stillSince ? "running" : !force && (await holdsChanges(context, record)) && "unapplied";
  if (kept) {
    await ledger.append(held.claim, [], { release: true });
    return kept;
  }
  await ledger.renew(held.claim, context.config.leaseMs + 6 * LIMITS.killMs);
  await stopBackground(context.folders, name);
  // The homes go first: a session can do without them, but nothing would find them without their session.
  // Throws if the session has been taken over meanwhile, and its homes are in use again.
  const stillOurs = (): Promise<void> => ledger.renew(held.claim, context.config.leaseMs + (draft ? LIMITS.copyMs : 0));
  for (const folder of sessionFolders(context, record.key)) {
    await removeFolder(folder, async () => {
      await stillOurs();
      for (const tier of Object.values(tiers)) await tier.forget?.(folder, hostFor(context));
    });
  }
  const made = await ledger.registry.served<{ workspace: string }>(name);
  const stores = await forgetSession(context, record.key, [record.workspace, ...(made ? [made.workspace] : [])]);
  if (draft) stores.push(...(await removeDraft(context, draft)));
  const removeShared = async (): Promise<void> => {
    const untouched = draft && untouchedOf(draft);
    if (untouched && !(await hasRivals(context, name, draft))) stores.push(...(await removeDraft(context, untouched)));
    if (made && !(await ledger.registry.isShared(made.workspace, name))) await removeFolder(made.workspace);
  };
  await stillOurs();
  await removeShared();
  await ledger.remove(held.claim);
  // Again, because the last two may have been deleted at once.
  await removeShared();
  return stores;
}

async function hasRivals({ ledger }: Context, name: string, { race }: SessionDraft): Promise<boolean> {
  for (let number = 1; race && number <= race.entrants; number++) {
    const other = await ledger.session(`${race.name}-${number}`);
    if (other?.name !== name && other?.selection.draft?.race?.untouched === race.untouched) return true;
  }
  return false;
}
