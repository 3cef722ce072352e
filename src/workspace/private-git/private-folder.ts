import { mkdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import * as z from "zod/mini";
import { LIMITS } from "../../core/limits.ts";
import { isInside } from "../../core/paths.ts";
import type { Mount } from "../../core/selection.ts";
import { namesIn } from "../files.ts";
import { type AgentsFolder, bringBack, contentsOf } from "./bring-back.ts";
import { withoutLogins } from "./config-rules.ts";
import { Contents, isCompared, isFollowed, readGitFiles } from "./contents.ts";
import { digestOf, entryAt, type Files, makeFolder, readFiles, removeFile, stampOf, writeFile } from "./disk.ts";
import { trackedIn } from "./index-file.ts";
import { KeptObjects } from "./kept-objects.ts";
import { type GitFolder, modulesIn } from "./layout.ts";
import { ownerOf } from "./locked-file.ts";
import { quotedPath } from "./objects.ts";
import { lines, Plumbing } from "./plumbing.ts";
import { carriedConfig } from "./settings.ts";
import { withSkipped } from "./staged.ts";
import { RefMoved, UsersFolder } from "./users-folder.ts";

/** The first line of the file `base`: the names and the sizes of the files that follow it. */
const baseSchema = z.array(z.tuple([z.string(), z.number()]));

export interface Surroundings {
  /** The session's folder, and the one in it for all of this. */
  session: string;
  store: string;
  PATH: string;
  userHome: string;
  notice(text: string): void;
  /** Whether the session has gone on elsewhere since the agent worked. That can come to be at any moment. */
  isLate(): Promise<boolean>;
}

/** What an agent has in place of one git folder of the user's. */
export class PrivateFolder {
  readonly place: string;
  /** What the agent sees, and the second names of the user's objects. */
  readonly own: string;
  readonly #kept: string;
  readonly #keeper: KeptObjects;
  #base: Contents | undefined;
  /** Of the agent's files when nothing was left to bring back, and of both sides after the last follow. */
  #settled = "";
  #followed = "";
  /** The hidden paths that its indexes have. */
  tracked: string[] = [];

  constructor(
    readonly repository: GitFolder,
    private readonly around: Surroundings,
    /** For a submodule's folder that the agent has made in another private one. */
    own?: string,
  ) {
    this.place = join(around.store, digestOf(repository.folder));
    this.own = own ?? join(this.place, "git");
    this.#kept = join(this.place, "kept");
    this.#keeper = new KeptObjects(join(repository.folder, "objects"), this.#kept);
  }

  /** Makes what they need. Git LFS looks beside the objects that git borrows. */
  mounts(): Mount[] {
    const { folder, isVacant } = this.repository;
    for (const path of [this.own, this.#kept]) mkdirSync(path, { recursive: true });
    const borrowed = join(this.place, "user");
    if (!entryAt(borrowed)) symlinkSync(folder, borrowed);
    const stores = ["objects", "lfs/objects"].filter((name) =>
      name.split("/").every((_, at, names) => entryAt(join(folder, ...names.slice(0, at + 1)))?.isDirectory()),
    );
    return [
      { path: folder, source: this.own, writable: true },
      ...(isVacant ? [] : [{ path: this.#kept, source: this.#kept }]),
      ...(isVacant ? [] : stores.map((name) => ({ path: join(borrowed, name), source: join(folder, name) }))),
    ];
  }

  /** Makes it like the user's folder. What the agent has done must have come back. */
  async follow(hidden: string[], keepsObjects: boolean): Promise<void> {
    const { folder, isVacant, trees } = this.repository;
    if (isVacant) {
      // The user has deleted the repository that an earlier launch had.
      const isLeftOver = this.#readBase()?.trees.length && !entryAt(join(folder, "HEAD"));
      if (isLeftOver || !this.#readBase()) this.#saveBase(new Map());
      for (const name of isLeftOver ? namesIn(this.own) : []) rmSync(join(this.own, name), { recursive: true });
      return;
    }
    if (keepsObjects) this.#keeper.update();
    const stamp = stampOf(folder, isFollowed);
    const alternates = "objects/info/alternates";
    const before = stampOf(this.own, isFollowed);
    if (stamp + before === this.#followed && entryAt(join(this.own, alternates))) return;
    const files = readGitFiles(folder, (name) => isFollowed(name) && !name.endsWith(".lock"));
    const user = new Contents(new Map(files));
    for (const tree of new Set(["", ...user.trees])) {
      for (const name of tree ? ["config.worktree"] : ["config", "config.worktree"]) {
        if (!files.has(tree + name)) continue;
        const carried = carriedConfig(
          name,
          [[join(folder, tree, name), user.settings(tree + name)]],
          this.around.userHome,
        );
        for (const [path, text] of Object.entries(carried)) files.set(tree + path, { bytes: Buffer.from(text) });
      }
    }
    // Git notes the address that was given to a `pull`, with its login.
    for (const [name, file] of files) {
      if (!/(^|\/)(logs\/|FETCH_HEAD$)/.test(name) || !file.bytes.includes("://")) continue;
      files.set(name, { ...file, bytes: Buffer.from(withoutLogins(file.bytes.toString("latin1")), "latin1") });
    }
    this.tracked = [];
    for (const [tree, root] of Object.entries(trees)) {
      const inside = hidden.flatMap((path) =>
        root && path !== root && isInside(path, root) ? relative(root, path) : [],
      );
      const indexes = [...files].filter(([name]) => name === `${tree}index` || name.startsWith(`${tree}sharedindex.`));
      const paths = [...new Set(indexes.flatMap(([, { bytes }]) => trackedIn(bytes, user.isSha256, inside)))];
      if (paths.length === 0) continue;
      this.tracked.push(...paths.map((path) => join(root ?? "", path)));
      const git = this.#plumbing(user);
      const marked = await withSkipped(git, join(folder, "objects"), user, tree, paths).finally(() => git.close());
      if (marked) files.set(`${tree}index`, marked);
    }

    // With no base, a folder that is half written is not taken for the agent's work.
    const known = new Set([...(this.#readBase()?.trees ?? []), ...user.trees]);
    rmSync(join(this.place, "base"), { force: true });
    this.#base = undefined;
    const had = readFiles(this.own, isFollowed);
    for (const name of had.keys()) {
      // A work tree that the agent keeps outside the workspace is its own.
      const tree = /^worktrees\/[^/]+\//.exec(name)?.[0];
      if (!files.has(name) && (!tree || known.has(tree))) removeFile(this.own, name);
    }
    for (const [name, file] of files) {
      const old = had.get(name);
      const isRunnable = (one: typeof old): boolean => ((one?.mode ?? 0) & 0o100) !== 0;
      if (!old?.bytes.equals(file.bytes) || old.isLink !== file.isLink || isRunnable(old) !== isRunnable(file))
        writeFile(this.own, name, file);
    }
    for (const name of ["refs/heads", "refs/tags", "objects/pack", "info", ...(files.has("hooks") ? [] : ["hooks"])])
      makeFolder(this.own, join(this.own, name));
    const stores = [join(this.place, "user/objects"), this.#kept];
    writeFile(this.own, alternates, { bytes: Buffer.from(lines(stores.map(quotedPath))) });
    this.#saveBase(files);
    this.#settled = stampOf(this.own, isFollowed);
    this.#followed = stamp + this.#settled;
  }

  async bringBack(isWritable: AgentsFolder["isWritable"], isNew = false): Promise<void> {
    const base = this.#readBase() ?? (isNew ? new Contents(new Map()) : undefined);
    const stamp = stampOf(this.own, isFollowed);
    if (!base || stamp === this.#settled) return;
    const { folder, trees } = this.repository;
    const { session, notice } = this.around;
    const agent = contentsOf(this.own);
    mkdirSync(this.place, { recursive: true });
    const git = this.#plumbing(base.trees.length > 0 ? base : agent);
    const notices = new Set<string>();
    const source = { own: this.own, kept: this.#kept, base, agent, trees, isWritable, isLate: false };
    // The next try then puts the work aside.
    const fence = async (): Promise<void> => {
      if (!source.isLate && (await this.around.isLate())) throw new RefMoved("the session has gone on elsewhere");
    };
    const target = new UsersFolder(folder, git, session, ownerOf(session), (text) => notices.add(text), fence);
    try {
      for (let tries = 1; ; tries++) {
        try {
          source.isLate = await this.around.isLate();
          await bringBack(target, source).finally(() => git.close());
          break;
        } catch (error) {
          if (!(error instanceof RefMoved) || tries === LIMITS.gitTries) throw error;
        }
      }
    } finally {
      for (const text of notices) notice(text);
    }
    if (agent.trees.length > 0) this.#saveBase(agent.files);
    this.#settled = stamp;
  }

  /** The submodules' git folders in it, each with where it belongs. */
  modules(): { own: string; folder: string }[] {
    const all = ["", ...Object.keys(this.repository.trees).filter(Boolean)].flatMap((tree) =>
      modulesIn(join(this.own, tree, "modules")),
    );
    return all.map((own) => ({ own, folder: join(this.repository.folder, relative(this.own, own)) }));
  }

  end(): Promise<void> {
    return this.#keeper.end();
  }

  #plumbing({ isSha256 }: Contents): Plumbing {
    return new Plumbing(join(this.place, "plumbing"), this.around.PATH, isSha256);
  }

  #readBase(): Contents | undefined {
    const file = join(this.place, "base");
    if (this.#base || !entryAt(file)) return this.#base;
    const saved = readFileSync(file);
    const files: Files = new Map();
    let at = saved.indexOf("\n") + 1;
    for (const [name, size] of baseSchema.parse(JSON.parse(saved.toString("utf8", 0, at)))) {
      files.set(name, { bytes: saved.subarray(at, at + size) });
      at += size;
    }
    if (at !== saved.length) throw new Error(`${file} is damaged`);
    this.#base = new Contents(files);
    return this.#base;
  }

  #saveBase(all: Files): void {
    const files = [...all].filter(([name, { isLink }]) => isCompared(name) && !isLink);
    const file = join(this.place, "base");
    const sizes = Buffer.from(`${JSON.stringify(files.map(([name, { bytes }]) => [name, bytes.length]))}\n`);
    writeFileSync(`${file}.new`, Buffer.concat([sizes, ...files.map(([, { bytes }]) => bytes)]));
    renameSync(`${file}.new`, file);
    this.#base = new Contents(new Map(files));
  }
}
