import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../core/failure.ts";
import { field, parseJson } from "../core/json.ts";
import { formatBytes, LIMITS } from "../core/limits.ts";
import type { Setting } from "../launch/context.ts";
import { draftAt, isServed } from "../launch/draft-place.ts";
import { isKnownDead, thisProcess } from "../launch/this-process.ts";
import { namesIn } from "../workspace/files.ts";
import { trustedPath } from "../workspace/view.ts";

const HEARTBEAT_MS = 1000;

export class LockLost extends Refusal {}

/** The checkpoints of one folder, for all its sessions: a bare git repository of Gangway's own, which has no refs. */
export class CheckpointStore {
  readonly packs: string;
  /** Hard links to the objects of the user's repository, which so outlast a `git gc` there and its loss. */
  readonly borrowed: string;

  constructor(
    readonly setting: Setting,
    readonly folder: string,
  ) {
    this.packs = join(folder, "objects/pack");
    this.borrowed = join(folder, "borrowed");
  }

  /** A server's are beside its workspaces, where every server and worker sees them. Drafts share their folder's. */
  static of(setting: Setting, folder: string): CheckpointStore {
    const workspace = draftAt(setting, folder)?.of ?? folder;
    const [own, shared] = homesOf(setting);
    const name = createHash("sha256").update(workspace).digest("hex").slice(0, 32);
    return new CheckpointStore(setting, join(isServed(setting, workspace) ? shared : own, name));
  }

  /** Those of the user's own folders. */
  static own(setting: Setting): CheckpointStore[] {
    const [home] = homesOf(setting);
    return namesIn(home).map((name) => new CheckpointStore(setting, join(home, name)));
  }

  /**
   * Does `work` while no other process uses the store. The lock names its holder, so that after a kill the next
   * process need not wait for it to go stale.
   */
  async locked<T>(work: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const lock = join(this.folder, "lock");
    for (const deadline = Date.now() + LIMITS.checkpointLockMs; !this.#take(lock); await sleep(LIMITS.ledgerPollMs)) {
      signal?.throwIfAborted();
      if (Date.now() > deadline) throw new Refusal("Another Gangway process keeps this folder's checkpoints busy.");
    }
    const beat = setInterval(() => attempt(() => utimesSync(lock, new Date(), new Date())), HEARTBEAT_MS);
    try {
      if (!existsSync(join(this.folder, "HEAD"))) this.#furnish();
      return await work();
    } finally {
      clearInterval(beat);
      if (this.isHolder) rmSync(lock, { force: true });
    }
  }

  /** A process that was stopped for a while, as by Ctrl-Z, has lost the lock, and what it knows is out of date. */
  checkLock(): void {
    if (!this.isHolder) throw new LockLost("Another Gangway process has taken over this folder's checkpoints.");
  }

  get isHolder(): boolean {
    return attempt(() => readFileSync(join(this.folder, "lock"), "utf8")) === thisProcess();
  }

  read(name: string): unknown {
    return parseJson(attempt(() => readFileSync(join(this.folder, name), "utf8")) ?? "");
  }

  write(name: string, data: string | Buffer, syncs: boolean): void {
    this.checkLock();
    const draft = join(this.folder, "draft");
    writeFileSync(draft, data, { mode: 0o600, flush: syncs });
    // A sync can take long.
    if (syncs) this.checkLock();
    renameSync(draft, join(this.folder, name));
  }

  remove(name: string): void {
    this.checkLock();
    rmSync(join(this.folder, name), { force: true });
  }

  /** Git, with nothing of the user's or the workspace's: no config, no attributes and no work tree. */
  spawnGit(args: string[], objects: string = join(this.folder, "objects")): ChildProcessWithoutNullStreams {
    const { env, folders } = this.setting;
    const others = [join(this.folder, "objects"), this.borrowed].map((folder) => JSON.stringify(folder)).join(":");
    const own = { GIT_DIR: this.folder, GIT_OBJECT_DIRECTORY: objects, GIT_ALTERNATE_OBJECT_DIRECTORIES: others };
    const closed = { GIT_CONFIG_NOSYSTEM: "1", GIT_ATTR_NOSYSTEM: "1", GIT_NO_REPLACE_OBJECTS: "1" };
    const PATH = trustedPath(env, process.cwd(), folders.userHome);
    const child = spawn("git", args, {
      cwd: this.folder,
      env: { PATH, ...own, ...closed },
      // With `timeout`, a git that cannot start would keep this process alive for that long.
      signal: AbortSignal.timeout(LIMITS.checkpointGitMs),
    });
    child.stdin.on("error", () => {});
    return child;
  }

  /** Gives what it has printed. Only an exit code up to `worstCode` counts as a result. */
  async git(
    args: string[],
    how: { input?: string; objects?: string; worstCode?: number } = {},
  ): Promise<{ code: number; output: Buffer }> {
    const child = this.spawnGit(args, how.objects);
    const pieces: Buffer[] = [];
    let [bytes, said] = [0, ""];
    child.stdout.on("data", (piece: Buffer) => {
      bytes += piece.length;
      if (bytes > LIMITS.patchBytes) child.kill();
      else pieces.push(piece);
    });
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      said = (said + text).slice(-LIMITS.errorTextChars);
    });
    child.stdin.end(how.input);
    const [code] = await once(child, "close").catch((error) => Promise.reject(gitFailure(error)));
    if (bytes > LIMITS.patchBytes)
      throw new Refusal(`That is more than ${formatBytes(LIMITS.patchBytes)}. Name fewer paths.`);
    if (code === null || code > (how.worstCode ?? 0))
      throw new Error(`git ${args[0]} failed: ${said.trim() || "it took too long"}`);
    return { code, output: Buffer.concat(pieces) };
  }

  #take(lock: string): boolean {
    try {
      mkdirSync(this.folder, { recursive: true, mode: 0o700 });
      writeFileSync(lock, thisProcess(), { flag: "wx" });
      return true;
    } catch (error) {
      // The last session's removal takes the folder with it.
      if (field(error, "code") !== "EEXIST" && field(error, "code") !== "ENOENT") throw error;
    }
    attempt(() => {
      const holder = readFileSync(lock, "utf8");
      if (!isKnownDead(holder) && Date.now() - statSync(lock).mtimeMs <= LIMITS.staleLockMs) return;
      // Its half-written packs count towards no cap.
      const drafts = namesIn(this.packs).filter((name) => name.startsWith("tmp_"));
      if (readFileSync(lock, "utf8") !== holder) return;
      rmSync(lock);
      for (const name of drafts) rmSync(join(this.packs, name), { force: true });
    });
    return false;
  }

  #furnish(): void {
    for (const name of ["objects/pack", "refs", "borrowed", "sessions"])
      mkdirSync(join(this.folder, name), { recursive: true });
    this.write(
      "config",
      "[core]\n\tbare = true\n\tquotePath = false\n[pack]\n\tthreads = 1\n\twindowMemory = 64m\n",
      false,
    );
    this.write("HEAD", "ref: refs/heads/none\n", true);
  }
}

export function gitFailure(error: unknown): unknown {
  return field(error, "code") === "ENOENT"
    ? new Refusal("Checkpoints need git, which is not on PATH. Install it.")
    : error;
}

function homesOf({ folders, config }: Setting): [own: string, shared: string] {
  return [join(folders.data, "checkpoints"), join(config.workspaces, ".checkpoints")];
}

/** For a file that another process may just have removed. */
function attempt<T>(act: () => T): T | undefined {
  try {
    return act();
  } catch {
    return undefined;
  }
}
