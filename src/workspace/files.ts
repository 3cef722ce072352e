import {
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  rmSync,
  statSync,
} from "node:fs";
import { basename, dirname, isAbsolute, join } from "node:path";
import { LIMITS } from "../core/limits.ts";
import { isInside } from "../core/paths.ts";

/** The path with its links resolved, or `undefined` if nothing can be reached there. */
export function realPath(path: string): string | undefined {
  try {
    // Many that are asked about are absent, and an error costs far more than a look.
    return existsSync(path) ? realpathSync.native(path) : undefined;
  } catch {
    return undefined;
  }
}

export function inodeOf(path: string | undefined): number | undefined {
  return path ? statSync(path, { throwIfNoEntry: false })?.ino : undefined;
}

/** A folder, and each above it. */
export function foldersUpwards(folder: string): string[] {
  return folder === "/" ? [folder] : [folder, ...foldersUpwards(dirname(folder))];
}

/** The small regular files at `relative` in a folder and in each above it. */
export function readUpwards(folder: string, relative: string, hidden: readonly string[]): string[] {
  return foldersUpwards(folder).flatMap((one) => readSmall(join(one, relative), hidden));
}

/** The small regular files in a folder whose names end so. */
export function readFolder(folder: string, ending: string, hidden: readonly string[] = []): string[] {
  const names = namesIn(folder).filter((name) => name.endsWith(ending));
  return names.sort().flatMap((name) => readSmall(join(folder, name), hidden));
}

/** Nothing for a file that is among the `hidden` paths or below one, by any link. */
export function readSmall(file: string, hidden: readonly string[] = []): string[] {
  const path = realPath(file);
  if (path && hidden.some((one) => isInside(path, one))) return [];
  const entry = path ? statSync(path) : undefined;
  const isReadable = path && entry?.isFile() && entry.size <= LIMITS.settingsBytes;
  return isReadable ? [new TextDecoder().decode(readFileSync(path))] : [];
}

export function namesIn(folder: string): string[] {
  try {
    return readdirSync(folder);
  } catch {
    return [];
  }
}

/**
 * Makes real folders down to `relative`, and returns its full path. An agent can write in `root`, and could
 * have left a link that would lead Gangway's own writes out of the sandbox, so links are removed, not followed.
 */
export function makeFolders(root: string, relative: string): string {
  let folder = root;
  for (const name of relative.split("/")) {
    folder = join(folder, name);
    if (lstatSync(folder, { throwIfNoEntry: false })?.isDirectory()) continue;
    rmSync(folder, { force: true });
    mkdirSync(folder, { mode: 0o700 });
  }
  return folder;
}

/** Clears the way for a new entry at `relative`, with the care of `makeFolders`, and returns its full path. */
export function vacate(root: string, relative: string): string {
  makeFolders(root, dirname(relative));
  const path = join(root, relative);
  rmSync(path, { recursive: true, force: true });
  return path;
}

/** Where a write to `path` would land: links followed as far as anything exists, a dangling one included. */
export function resolvedPath(path: string, linksLeft = 32): string {
  const real = realPath(path);
  if (real || path === dirname(path)) return real ?? path;
  const folder = resolvedPath(dirname(path), linksLeft);
  const entry = join(folder, basename(path));
  try {
    const target = linksLeft > 0 ? readlinkSync(entry) : undefined;
    return target ? resolvedPath(isAbsolute(target) ? target : `${folder}/${target}`, linksLeft - 1) : entry;
  } catch {
    return entry;
  }
}
