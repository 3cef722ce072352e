import { basename, dirname } from "node:path";
import { FOLDER, type Stamp } from "../helper/file-tree.ts";

const COMMANDS = /^(config|config\.worktree|hooks|commondir)$/;
/** Below these, the names are those of branches. */
const DATA = /^(refs|logs)$/;

/**
 * Whether git, run later by the user, could take commands from this entry. `exists` tells of other paths, because
 * any folder with a HEAD can be a repository. Names are compared as macOS does, without case or invisible marks.
 */
export function steersGit(path: string, stamp: Stamp | undefined, exists: (path: string) => boolean): boolean {
  const names = path
    .toLowerCase()
    .replace(/\p{Cf}/gu, "")
    .split("/");
  const at = names.indexOf(".git");
  if (at >= 0) {
    const inner = names.slice(at + 1);
    // A file or a link in place of a git folder points git at any other.
    if (inner.length === 0) return stamp !== FOLDER;
    if (stamp?.startsWith("l ") || (inner.at(-1) === ".git" && stamp !== FOLDER)) return true;
    if (!DATA.test(inner[0] ?? "")) return inner.some((name) => COMMANDS.test(name));
  }
  for (let entry = path, depth = names.length - 1; depth > 0; entry = dirname(entry), depth--) {
    if (COMMANDS.test(names[depth] ?? "") && at < 0 && exists(`${dirname(entry)}/HEAD`)) return true;
  }
  return false;
}

/** Whether a new HEAD would make a repository of a folder whose `config` came back earlier, as an ordinary file. */
export function completesRepository(path: string, existsOnHost: (path: string) => boolean): boolean {
  if (basename(path).toLowerCase() !== "head" || existsOnHost(path)) return false;
  return ["config", "hooks", "commondir"].some((name) => existsOnHost(`${dirname(path)}/${name}`));
}
