import { lstatSync, readdirSync, type Stats } from "node:fs";
import { Refusal } from "../core/failure.ts";
import { field } from "../core/json.ts";
import { LIMITS } from "../core/limits.ts";
import { withCommas } from "../core/text.ts";
import { isMark, isMountPoint } from "../workspace/private-git/mount-points.ts";
import type { Ignores } from "./ignores.ts";
import { type CheckpointLayout, diskPath, FILES, inWorkspace, mainGitOf, OUTER_GIT } from "./layout.ts";
import { baseName, onDisk } from "./names.ts";
import { FILE, FOLDER, kindOf, LINK, type Mark } from "./node.ts";
import { Pace } from "./pace.ts";

/** What tells that a file has changed, as its places in a row of `stats`. */
export const [MODE, SIZE, MTIME, CTIME, INODE, ROW] = [0, 1, 2, 3, 4, 5];

/** They count as ignored even where nothing says so, such as in a folder that is no repository. */
const DEPENDENCIES = new Set(["node_modules", ".venv", "venv"]);
const OBJECT_FILE = /^([0-9a-f]{38}|[0-9a-f]{62}|[\w-]+\.(pack|idx|promisor|mtimes))$/;
/** Git's locks and drafts belong to a process, and not to the repository. */
const TRANSIENT = /\.lock$|^tmp_|^\.gangway-/;

/** The folder can have no checkpoint. The message says why, as the end of a sentence. */
export class TooLarge extends Refusal {}

/** Whether a scan may pass over this entry of a folder in a git folder. Git can do without all such. */
export function isOverlooked(folder: string, name: string): boolean {
  return TRANSIENT.test(name) || (folder.endsWith("/objects/pack") && !OBJECT_FILE.test(name));
}

export interface ScannedFolder {
  /** In the tree. */
  path: string;
  names: string[];
  stats: Float64Array;
  folders: Map<number, ScannedFolder>;
  marks: Map<number, Mark>;
}

export interface ScanRules {
  layout: CheckpointLayout;
  ignores: Ignores;
  /** Of one ignored file, or of all that is in an ignored folder. */
  ignoredBytes: number;
  isExcluded(path: string, entry: Stats): boolean;
  /** By path, a stamp of each ignored folder that was too large. One that still has it is not counted again. */
  tooLarge: Map<string, string>;
  signal: AbortSignal | undefined;
}

interface Frame {
  path: string;
  files: number;
  bytes: number;
  isJudged: boolean;
}

/** Lists a workspace and its git folder. It opens no file, and follows no link. */
export class Scan {
  readonly tooLarge = new Map<string, string>();
  readonly #pace = new Pace();
  readonly #deadline = performance.now() + LIMITS.checkpointMs;
  readonly #frames: Frame[] = [];
  readonly #objects: string;
  /** The ignored folder that has just proved too large. */
  #dropping: Frame | undefined;
  #files = 0;
  #bytes = 0;

  constructor(private readonly rules: ScanRules) {
    this.#objects = `${mainGitOf(rules.layout)}/objects`;
  }

  async run(): Promise<ScannedFolder> {
    const names = this.rules.layout.outerGit ? [FILES, OUTER_GIT] : [FILES];
    const root = blank("", names);
    for (const [at, name] of names.entries()) {
      const disk = diskPath(this.rules.layout, name);
      const entry = lstatSync(onDisk(disk), { throwIfNoEntry: false });
      root.stats[at * ROW] = entry?.isDirectory() ? entry.mode : 0;
      if (entry?.isDirectory()) await this.#enter(root, at, name, disk, entry, name === OUTER_GIT);
    }
    return root;
  }

  async #enter(
    parent: ScannedFolder,
    at: number,
    path: string,
    disk: string,
    entry: Stats,
    inGit: boolean,
  ): Promise<void> {
    const stamp = `${entry.ino} ${entry.mtimeMs} ${this.rules.ignoredBytes}`;
    const frame = { path, files: this.#files, bytes: this.#bytes, isJudged: false };
    if (this.rules.tooLarge.get(path) === stamp && (await this.#isIgnored(path))) this.#dropping = frame;
    else if (this.#frames.length > LIMITS.checkpointDepth) parent.marks.set(at, "it is too large");
    else {
      this.#frames.push(frame);
      try {
        const listed = readdirSync(onDisk(disk), "latin1");
        const isGit = baseName(path) === ".git";
        if (isGit && isMountPoint(listed)) parent.stats[at * ROW] = 0;
        else
          parent.folders.set(
            at,
            await this.#list(path, disk, isGit ? listed.filter((name) => !isMark(name)) : listed, inGit),
          );
      } catch (error) {
        if (typeof field(error, "errno") !== "number") throw error;
        if (field(error, "code") === "ENOENT") parent.stats[at * ROW] = 0;
        else parent.marks.set(at, "it cannot be read");
      }
      this.#frames.pop();
    }
    if (this.#dropping !== frame) return;
    [this.#dropping, this.#files, this.#bytes] = [undefined, frame.files, frame.bytes];
    this.tooLarge.set(path, stamp);
    parent.folders.delete(at);
    parent.marks.set(at, "it is ignored, and too large");
  }

  async #list(path: string, disk: string, listed: string[], inGit: boolean): Promise<ScannedFolder> {
    if (path.startsWith(this.#objects) && /^\/(\w\w|pack)$/.test(path.slice(this.#objects.length)))
      return borrowed(path, listed);
    const folder = blank(path, inGit ? listed.filter((name) => !TRANSIENT.test(name)) : listed);
    const { names, stats, marks } = folder;
    const inner: [number, Stats][] = [];
    for (let at = 0; at < names.length && !this.#dropping; at++) {
      const file = `${disk}/${names[at]}`;
      const entry = lstatSync(onDisk(file), { throwIfNoEntry: false });
      const kind = kindOf(entry?.mode ?? 0);
      if (!entry || (kind !== FILE && kind !== FOLDER && kind !== LINK)) continue;
      const row = at * ROW;
      stats[row] = entry.mode;
      if (this.rules.isExcluded(file, entry)) marks.set(at, "it is Gangway's own, a key or a login");
      else if (kind === FOLDER) inner.push([at, entry]);
      else {
        stats[row + SIZE] = entry.size;
        stats[row + MTIME] = entry.mtimeMs;
        stats[row + CTIME] = entry.ctimeMs;
        stats[row + INODE] = entry.ino;
        const mark =
          entry.size > this.rules.ignoredBytes && (await this.#tooLarge(`${path}/${names[at]}`, entry.size, inGit));
        if (mark) marks.set(at, mark);
        else this.#bytes += entry.size;
      }
      if (++this.#files % 512 === 0) await this.#check();
    }
    await this.#check();
    for (const [at, entry] of inner) {
      const name = names[at] as string;
      if (!this.#dropping)
        await this.#enter(folder, at, `${path}/${name}`, `${disk}/${name}`, entry, inGit || name === ".git");
    }
    return folder;
  }

  async #tooLarge(path: string, size: number, inGit: boolean): Promise<Mark | undefined> {
    if (!inGit && (await this.rules.ignores.has(inWorkspace(path), false))) return "it is ignored, and too large";
    return size > LIMITS.checkpointFileBytes ? "it is too large" : undefined;
  }

  /** Only a folder that has grown large is asked whether it is ignored, which few are. */
  async #check(): Promise<void> {
    if (this.#pace.isDue) await this.#pace.rest();
    this.rules.signal?.throwIfAborted();
    for (const frame of this.#frames) {
      const isSmall =
        this.#files - frame.files <= LIMITS.ignoredFiles && this.#bytes - frame.bytes <= this.rules.ignoredBytes;
      if (isSmall || this.#dropping) break;
      if (!frame.isJudged && (await this.#isIgnored(frame.path))) this.#dropping = frame;
      frame.isJudged = true;
    }
    if (this.#files > LIMITS.checkpointFiles)
      throw new TooLarge(`it has more than ${withCommas(LIMITS.checkpointFiles)} files that are not ignored`);
    if (performance.now() > this.#deadline) throw new TooLarge("listing its files takes too long");
  }

  async #isIgnored(path: string): Promise<boolean> {
    if (path === FILES) return false;
    if (/^git(\/|$)|\/\.git(\/|$)/.test(path)) return baseName(path) === "lfs";
    return DEPENDENCIES.has(baseName(path)) || this.rules.ignores.has(inWorkspace(path), true);
  }
}

function blank(path: string, names: string[]): ScannedFolder {
  return { path, names, stats: new Float64Array(names.length * ROW), folders: new Map(), marks: new Map() };
}

/** A file of git objects never changes, so its name says all. */
function borrowed(path: string, listed: string[]): ScannedFolder {
  const folder = blank(
    path,
    listed.filter((name) => OBJECT_FILE.test(name)),
  );
  for (const at of folder.names.keys()) {
    folder.stats[at * ROW] = FILE;
    folder.marks.set(at, "borrowed");
  }
  return folder;
}

export function* foldersOf(folder: ScannedFolder): Generator<ScannedFolder> {
  yield folder;
  for (const inner of folder.folders.values()) yield* foldersOf(inner);
}
