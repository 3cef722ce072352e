// Two processes can both come upon the git work that a third has left, and one that has lost the session may still be
// at it. So they take turns, by a link that names its holder.
import { readlinkSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { textAt } from "../core/json.ts";
import { LIMITS } from "../core/limits.ts";
import { Locks } from "../core/locks.ts";
import { pollUntil } from "../sandbox/processes.ts";
import { isKnownDead, thisProcess } from "./this-process.ts";

const locks = new Locks();

export function isLockedByOther(lock: string): boolean {
  const holder = holderOf(lock);
  return holder !== undefined && holder !== thisProcess() && !isKnownDead(holder);
}

export function withGitLock<T>(lock: string, work: () => Promise<T>): Promise<T> {
  return locks.hold(lock, async () => {
    while (!(await take(lock)));
    return work().finally(() => holderOf(lock) === thisProcess() && rmSync(lock, { force: true }));
  });
}

/** Waits out one holder. Returns false if another process has come first. */
async function take(lock: string): Promise<boolean> {
  if (link(lock)) return true;
  const holder = holderOf(lock);
  if (holder === undefined) return false;
  // Of a holder that is frozen, or on another machine, only the time tells.
  await pollUntil(() => holderOf(lock) !== holder || !isLockedByOther(lock), LIMITS.gitHolderMs);
  // All who wait get here together. Only the one that has this name may replace the lock.
  const next = `${lock}.next`;
  if (!link(next)) {
    const rival = holderOf(next);
    await pollUntil(() => holderOf(next) !== rival || !isLockedByOther(next), LIMITS.killMs);
    if (rival !== undefined && holderOf(next) === rival) rmSync(next, { force: true });
    return false;
  }
  // With no link, there is no room for one.
  if (holderOf(next) === undefined) return true;
  const isSame = holderOf(lock) === holder;
  if (isSame) renameSync(next, lock);
  else rmSync(next, { force: true });
  return isSame;
}

/** Where no link can be made, as in a folder that has gone or on a full disk, waiting would not help. */
function link(path: string): boolean {
  try {
    symlinkSync(thisProcess(), path);
    return true;
  } catch (error) {
    return textAt(error, "code") !== "EEXIST";
  }
}

function holderOf(lock: string): string | undefined {
  try {
    return readlinkSync(lock);
  } catch (error) {
    // Something that is no link has no holder to wait for.
    return textAt(error, "code") === "EINVAL" ? thisProcess() : undefined;
  }
}
