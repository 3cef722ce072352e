import { existsSync, lstatSync, mkdirSync, readdirSync, readFileSync, rmSync, watch, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { LIMITS } from "../core/limits.ts";
import { isInside } from "../core/paths.ts";
import { inodeOf, resolvedPath } from "./files.ts";
import { findRepository } from "./git.ts";

const MAX_DEPTH = 8;
const MAX_FOLDERS = 200;

/** The parts of a repository from which git, run later by the user, takes commands. */
export class GitGuard {
  /** Real paths, to be shown read-only. */
  readonly paths: string[] = [];
  readonly #folders: string[] = [];
  readonly #inodes: (number | undefined)[];
  readonly #writable: string[];

  constructor(workspace: string, userHome: string) {
    const { root, folder } = findRepository(workspace, userHome) ?? {};
    this.#writable = [workspace, folder ?? workspace];
    if (root && folder) this.#addRepository(folder, root, 0);
    this.#inodes = this.paths.map(inodeOf);
  }

  /** A mount ends when its file is replaced from outside, as `git config` does. */
  get replaced(): string | undefined {
    return this.paths.find((path, at) => inodeOf(path) !== this.#inodes[at]);
  }

  /**
   * A `commondir` file would make git read its config from any folder, and no mount can keep a file from being made.
   * So one is removed as it appears. Gives what ends the watch.
   */
  watch(onRemoved: (file: string) => void): () => void {
    const clear = (folder: string): void => {
      const file = join(folder, "commondir");
      try {
        lstatSync(file);
        rmSync(file, { recursive: true });
        onRemoved(file);
      } catch {
        // There is none.
      }
    };
    const watchers = this.#folders.map((folder) => watch(folder, () => clear(folder)).on("error", () => {}));
    return () => {
      for (const watcher of watchers) watcher.close();
      this.#folders.forEach(clear);
    };
  }

  #addRepository(folder: string, root: string | undefined, depth: number): void {
    this.#folders.push(folder);
    const config = join(folder, "config");
    const entry = lstatSync(config, { throwIfNoEntry: false });
    const text = entry?.isFile() && entry.size < LIMITS.settingsBytes ? readFileSync(config, "utf8") : "";
    const values = (key: string): string[] =>
      [...text.matchAll(new RegExp(`^\\s*${key}\\s*=\\s*"?(.+?)"?\\s*$`, "gim"))].flatMap((match) => match[1] ?? []);
    const tree = root ?? resolve(folder, values("worktree")[0] ?? ".");
    const perTree = values("worktreeConfig").length > 0 ? "file" : undefined;
    this.#add(config, "file");
    this.#add(join(folder, "hooks"), "folder");
    this.#add(join(folder, "config.worktree"), perTree);
    if (lstatSync(join(tree, ".git"), { throwIfNoEntry: false })?.isFile()) this.#add(join(tree, ".git"));
    for (const included of values("path")) if (!included.startsWith("~")) this.#add(resolve(folder, included), "file");
    for (const hooks of values("hooksPath").filter((path) => !path.startsWith("~"))) {
      const path = resolve(tree, hooks);
      // Husky's hooks only call the scripts in the folder above.
      this.#add(basename(path) === "_" ? dirname(path) : path, "folder");
    }
    for (const other of subfolders(join(folder, "worktrees"))) {
      for (const name of ["commondir", "gitdir"]) this.#add(join(other, name));
      this.#add(join(other, "config.worktree"), perTree);
    }
    this.#addModules(join(folder, "modules"), depth);
  }

  #addModules(parent: string, depth: number): void {
    for (const folder of depth < MAX_DEPTH ? subfolders(parent) : []) {
      if (this.#folders.length >= MAX_FOLDERS) return;
      if (existsSync(join(folder, "HEAD"))) this.#addRepository(folder, undefined, depth + 1);
      else this.#addModules(folder, depth + 1);
    }
  }

  /** What is absent is made, because the agent could make it. A link that leads out of its reach opens nothing. */
  #add(written: string, makes?: "file" | "folder"): void {
    const path = resolvedPath(written);
    if (!this.#writable.some((folder) => isInside(path, folder)) || this.#writable.includes(path)) return;
    try {
      if (makes && !existsSync(path)) mkdirSync(makes === "folder" ? path : dirname(path), { recursive: true });
      if (makes === "file" && !existsSync(path)) writeFileSync(path, "", { flag: "wx" });
    } catch {
      // Where the user cannot write, neither can the agent.
    }
    if (existsSync(path) && !this.paths.includes(path)) this.paths.push(path);
  }
}

function subfolders(folder: string): string[] {
  if (!lstatSync(folder, { throwIfNoEntry: false })?.isDirectory()) return [];
  const entries = readdirSync(folder, { withFileTypes: true }).slice(0, MAX_FOLDERS);
  return entries.flatMap((entry) => (entry.isDirectory() ? join(folder, entry.name) : []));
}
