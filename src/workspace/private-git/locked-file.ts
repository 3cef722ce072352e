import { linkSync, renameSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { textAt } from "../../core/json.ts";
import { LIMITS } from "../../core/limits.ts";
import { create, digestOf, entryAt, readFile, type SavedFile, visit } from "./disk.ts";

const POLL_MS = 20;

/**
 * Changes a file of the user's git folder under git's own lock. `change` is asked again if the file changes meanwhile,
 * and gives nothing to leave it. An empty result removes it. The lock is a second name of a draft that bears `owner`,
 * so the next process can tell one that a killed Gangway has left.
 */
export async function changeLocked(
  path: string,
  { owner, fence }: { owner: string; fence(): Promise<void> },
  change: (now: SavedFile | undefined) => Promise<SavedFile | undefined>,
): Promise<void> {
  const [lock, draft] = [`${path}.lock`, `${path}.gangway-${owner}`];
  const read = (): SavedFile | undefined => readFile(path, LIMITS.gitFolderBytes);
  const take = (next: SavedFile): boolean => {
    try {
      try {
        linkSync(draft, lock);
      } catch (error) {
        if (textAt(error, "code") === "EEXIST") throw error;
        // This file system has no hard links.
        create(lock, next, true);
      }
      return true;
    } catch (error) {
      if (textAt(error, "code") === "EEXIST") return false;
      throw error;
    }
  };
  await fence();
  release(path, owner);
  for (let waited = 0, tries = 0; tries < LIMITS.gitTries; tries++) {
    const before = read();
    const changed = await change(before);
    if (!changed || changed.bytes.equals(before?.bytes ?? Buffer.alloc(0))) return;
    const next = { ...changed, mode: before?.mode };
    try {
      create(draft, next, true);
      for (; !take(next); waited += POLL_MS) {
        if (waited >= LIMITS.gitLockMs) throw new Error(`${lock} exists. If no git is running, delete it`);
        await sleep(POLL_MS);
      }
      await fence();
      const now = read();
      const isSame = before && now ? before.bytes.equals(now.bytes) : before === now;
      if (isSame && next.bytes.length > 0) return renameSync(lock, path);
      if (isSame) rmSync(path);
      rmSync(lock);
      if (isSame) return;
    } finally {
      release(path, owner);
    }
  }
  throw new Error(`${path} keeps changing`);
}

/** The same on every machine, wherever it keeps the session's folder. */
export function ownerOf(sessionFolder: string): string {
  return digestOf(basename(sessionFolder)).slice(0, 8);
}

/** Removes the locks that an owner has left in a git folder. */
export function releaseAll(folder: string, owner: string): void {
  const ending = `.gangway-${owner}`;
  const admits = (name: string): boolean => name.endsWith(ending) || /^worktrees(\/[^/]+)?$/.test(name);
  const paths: string[] = [];
  visit(folder, admits, (name) => paths.push(join(folder, name.slice(0, -ending.length))));
  for (const path of paths) release(path, owner);
}

function release(path: string, owner: string): void {
  const [lock, draft] = [`${path}.lock`, `${path}.gangway-${owner}`];
  const ours = entryAt(draft);
  if (ours && ours.ino === entryAt(lock)?.ino) rmSync(lock, { force: true });
  if (ours) rmSync(draft, { force: true });
}
