import * as fs from "node:fs";
import { join } from "node:path";
import { Refusal } from "../core/failure.ts";
import { field } from "../core/json.ts";
import { LIMITS } from "../core/limits.ts";
import { isMountPoint } from "../workspace/private-git/mount-points.ts";
import { isInGit } from "./git-state.ts";
import type { Checkpoint } from "./history.ts";
import { diskPath, inWorkspace } from "./layout.ts";
import { baseName, child, onDisk, toText } from "./names.ts";
import { type Entries, isFolder, isSame, kindOf, LINK, markOf, type TreeNode } from "./node.ts";
import type { Objects } from "./objects.ts";
import { Pace } from "./pace.ts";
import { PinnedFolder } from "./pinned.ts";
import { INODE, isOverlooked, MTIME, ROW, type ScannedFolder, SIZE } from "./scan.ts";

/** A file is written under this name and then renamed, so a kill leaves none half written. */
const DRAFT = ".gangway-restoring";
/** In a git folder, objects come before the refs that lead to them. */
const FIRST = ["objects", "lfs", "modules"];

/** No later try would do better, so these must not keep the rest from being put back. */
const LASTING: Record<string, string> = {
  EACCES: "you may not change it",
  EPERM: "you may not change it",
  EROFS: "it is read-only",
  EBUSY: "it is a mount point",
  ENOTEMPTY: "it holds a pipe, a socket or what you may not change",
};

/**
 * Makes the disk, which is as `from` has it, into `to`. It follows no link, and writes through none. Gives a notice for
 * each path that it cannot change.
 */
export async function writeBack(
  objects: Objects,
  from: Checkpoint,
  scanned: ScannedFolder,
  to: TreeNode,
): Promise<string[]> {
  const writer = new Writer(objects, from);
  const [had, wanted] = [await objects.entries(from.tree), await objects.entries(to)];
  for (const [at, name] of scanned.names.entries()) {
    if (!isSame(had.get(name), wanted.get(name)))
      await writer.folder(name, had.get(name), wanted.get(name), scanned.folders.get(at));
  }
  return writer.notices;
}

class Writer {
  readonly notices: string[] = [];
  readonly #pace = new Pace();

  constructor(
    private readonly objects: Objects,
    private readonly layout: Checkpoint,
  ) {}

  /** The folder exists. If it is to go, it is left empty. */
  async folder(
    path: string,
    from: TreeNode | undefined,
    to: TreeNode | undefined,
    scanned: ScannedFolder | undefined,
  ): Promise<void> {
    const [had, wanted] = (await Promise.all([from, to].map((node) => this.objects.entries(node)))) as [
      Entries,
      Entries,
    ];
    const names = [...new Set([...had.keys(), ...wanted.keys()])].filter(
      (name) => !isSame(had.get(name), wanted.get(name)),
    );
    const rank = (name: string): string =>
      `${FIRST.includes(name) ? 0 : name === ".git" || name.endsWith(".idx") ? 2 : 1}${name}`;
    const places = new Map(scanned?.names.map((name, at) => [name, at]));
    const pinned = new PinnedFolder(diskPath(this.layout, path));
    const { mode } = fs.fstatSync(pinned.handle);
    try {
      if ((mode & 0o700) !== 0o700) fs.fchmodSync(pinned.handle, mode | 0o700);
      for (const name of names.sort((a, b) => (rank(a) < rank(b) ? -1 : 1))) {
        const inner = child(path, name);
        await this.#entry(pinned, inner, had.get(name), wanted.get(name), scanned, places.get(name)).catch((error) => {
          const why = LASTING[String(field(error, "code"))];
          // Half of a change to a git folder could leave refs without their objects.
          if (!why || isInGit(path)) throw error;
          if (fs.lstatSync(pinned.entry(DRAFT), { throwIfNoEntry: false })) fs.unlinkSync(pinned.entry(DRAFT));
          if (this.notices.length < LIMITS.restoreNotices)
            this.notices.push(`${toText(inWorkspace(inner))} is not put back, because ${why}.`);
        });
        if (this.#pace.isDue) await this.#pace.rest();
      }
      // These would keep a repository that is to go half there.
      for (const left of !isFolder(to) && isInGit(path) ? fs.readdirSync(pinned.entry("."), "latin1") : [])
        if (isOverlooked(path, left) && fs.lstatSync(pinned.entry(left)).isFile()) fs.unlinkSync(pinned.entry(left));
    } finally {
      const last = to && isFolder(to) ? to.mode : mode;
      if (last !== mode || (mode & 0o700) !== 0o700) fs.fchmodSync(pinned.handle, last & 0o7777);
      pinned.close();
    }
  }

  async #entry(
    parent: PinnedFolder,
    path: string,
    from: TreeNode | undefined,
    to: TreeNode | undefined,
    scanned: ScannedFolder | undefined,
    at: number | undefined,
  ): Promise<void> {
    const entry = parent.entry(baseName(path));
    const now = fs.lstatSync(entry, { throwIfNoEntry: false });
    // No checkpoint sees these, and they hold nothing.
    if (!from && (now?.isFIFO() || now?.isSocket())) fs.unlinkSync(entry);
    // A warm agent's, which no checkpoint has.
    if (!from && isFolder(to) && baseName(path) === ".git" && now?.isDirectory() && isMountPoint(fs.readdirSync(entry)))
      return this.folder(path, undefined, to, undefined);
    const seen = (column: number): number | undefined => scanned?.stats[(at ?? Number.NaN) * ROW + column];
    const check = (had: TreeNode | undefined): void => {
      this.objects.store.checkLock();
      const found = fs.lstatSync(entry, { throwIfNoEntry: false });
      const isAsSeen =
        had && !isFolder(had) && !markOf(had)
          ? found?.ino === seen(INODE) && found?.size === seen(SIZE) && found?.mtimeMs === seen(MTIME)
          : Boolean(had) === Boolean(found);
      if (!isAsSeen)
        throw new Refusal(
          `${toText(inWorkspace(path))} has just been changed by something else. Run the command again, to finish.`,
        );
    };
    check(from);

    const inner = at === undefined ? undefined : scanned?.folders.get(at);
    if (isFolder(from)) await this.folder(path, from, isFolder(to) ? to : undefined, inner);
    if (isFolder(from) && isFolder(to)) return;
    if (isFolder(from)) removeFolder(entry, to !== undefined);
    else if (from && (!to || isFolder(to))) fs.unlinkSync(entry);
    if (to && isFolder(to)) {
      fs.mkdirSync(entry, (to.mode & 0o777) | 0o700);
      own(parent, entry);
      await this.folder(path, undefined, to, undefined);
    } else if (to) await this.#file(parent, path, to, () => check(isFolder(from) ? undefined : from));
  }

  /** A large file takes a while to write, so `check` comes once more just before it takes its place. */
  async #file(parent: PinnedFolder, path: string, node: TreeNode, check: () => void): Promise<void> {
    const name = baseName(path);
    const [entry, draft, lock] = [parent.entry(name), parent.entry(DRAFT), parent.entry(`${name}.lock`)];
    const data = markOf(node) ? undefined : await this.objects.read(node.oid);
    this.objects.store.checkLock();
    if (!data)
      fs.copyFileSync(
        join(this.objects.store.borrowed, ...path.split("/").slice(-2)),
        draft,
        fs.constants.COPYFILE_EXCL | fs.constants.COPYFILE_FICLONE,
      );
    else if (kindOf(node.mode) === LINK) fs.symlinkSync(data, draft);
    else {
      const handle = fs.openSync(draft, "wx", 0o600);
      try {
        fs.writeFileSync(handle, data);
        own(parent, draft);
        fs.fchmodSync(handle, node.mode & 0o7777);
      } finally {
        fs.closeSync(handle);
      }
    }
    if (markOf(node) || kindOf(node.mode) === LINK) own(parent, draft);
    const isLocked = isInGit(path) && !path.includes("/objects/");
    const made = [draft];
    try {
      if (isLocked) {
        takeLock(draft, lock);
        made.unshift(lock);
      }
      check();
      fs.renameSync(isLocked ? lock : draft, entry);
      made.shift();
    } catch (error) {
      if (field(error, "code") !== "EEXIST") throw error;
      throw new Refusal(
        `Git is at work: ${toText(inWorkspace(path))}.lock exists. When it has gone, run the command again, to finish.`,
      );
    } finally {
      // A process that has taken over has removed them, and may have its own there.
      if (made.length > 0 && this.objects.store.isHolder) for (const one of made) fs.unlinkSync(one);
    }
  }
}

/** As a second name of the draft, by which the next process can tell a lock that a killed Gangway has left. */
function takeLock(draft: string | Buffer, lock: string | Buffer): void {
  try {
    fs.linkSync(draft, lock);
  } catch (error) {
    if (field(error, "code") === "EEXIST") throw error;
    // This file system has no hard links.
    fs.copyFileSync(draft, lock, fs.constants.COPYFILE_EXCL);
  }
}

/** A folder that has something which no checkpoint sees, such as a socket, stays unless a file needs its place. */
function removeFolder(entry: string | Buffer, must: boolean): void {
  try {
    fs.rmdirSync(entry);
  } catch (error) {
    if (must || field(error, "code") !== "ENOTEMPTY") throw error;
  }
}

/** What root puts back belongs to whoever has its folder. */
function own(parent: PinnedFolder, entry: string | Buffer): void {
  if (process.getuid?.() !== 0) return;
  const { uid, gid } = fs.fstatSync(parent.handle);
  fs.lchownSync(entry, uid, gid);
}

/** Removes the drafts that a killed Gangway has left in the folders that it was changing. */
export async function removeDrafts(objects: Objects, from: Checkpoint, to: Checkpoint): Promise<void> {
  for await (const { path, to: node } of objects.differences(from.tree, to.tree)) {
    const draft =
      path &&
      isFolder(node) &&
      fs.existsSync(onDisk(`${diskPath(from, path)}/`)) &&
      fs.lstatSync(onDisk(`${diskPath(from, path)}/${DRAFT}`), { throwIfNoEntry: false });
    if (!draft) continue;
    const folder = new PinnedFolder(diskPath(from, path));
    try {
      // A lock that is the same file as the draft is Gangway's own.
      const locks = fs.readdirSync(folder.entry("."), "latin1").filter((name) => name.endsWith(".lock"));
      for (const name of locks)
        if (fs.lstatSync(folder.entry(name)).ino === draft.ino) fs.unlinkSync(folder.entry(name));
      fs.unlinkSync(folder.entry(DRAFT));
    } finally {
      folder.close();
    }
  }
}
