import { execFile } from "node:child_process";
import { existsSync, lstatSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";

/** All that a folder holds, by names such as `file a.txt`, `index a.txt`, `ref refs/heads/main` and `stash 0`. */
export type State = Map<string, string>;

/** Both write in this file, the user at its top and the agent at its end. A state has each part by itself. */
const JOURNAL = "journal.txt";
const USERS_LINES = /^(?:user .*\n)*/;
/** Where Gangway puts commits that it may not put on the user's branch. */
const SIDE_BRANCH = "refs/heads/gangway-";

const REPOSITORY = `git init -qb main; git config user.name User; git config user.email user@example.com
  echo '*.local' >.gitignore; seq 8 >${JOURNAL}; mkdir shared mine during
  for name in shared/a shared/b shared/c mine/tracked mine/stashed; do echo "committed $name" >$name.txt; done
  git add .; git commit -qm first; git branch unmerged $(git commit-tree -p HEAD -m unmerged 'HEAD^{tree}')`;
/** Work of every kind, in the folder that the agent destroys. */
const SHARED_WORK = `for name in staged-$1.txt untracked-$1.txt ignored-$1.local; do echo "$name" >shared/$name; done
  git add shared/staged-$1.txt; echo "more than is staged $1" >>shared/staged-$1.txt
  for name in $(ls shared | head -n 3); do echo "uncommitted $1" >>shared/$name; done`;
const OWN_WORK = `echo "stashed $1" >mine/stashed.txt; git stash push -q -- mine/stashed.txt
  echo "staged $1" >mine/staged-$1.txt; git add mine/staged-$1.txt; git tag mine-$1; git branch mine-$1`;

function shell(cwd: string, script: string, ...args: string[]): Promise<string> {
  const env = { PATH: "/usr/bin:/bin", GIT_CONFIG_NOSYSTEM: "1" };
  return promisify(execFile)("sh", ["-ec", script, "sh", ...args], { cwd, env }).then(({ stdout }) => stdout);
}

/** A person at work in a repository. No two versions of a file that they write are the same. */
export class User {
  /** What no agent changes, as the user last left it. */
  readonly own: State = new Map();
  #versions = 0;

  private constructor(readonly folder: string) {}

  static async at(folder: string): Promise<User> {
    mkdirSync(folder, { recursive: true });
    await shell(folder, REPOSITORY);
    const user = new User(folder);
    user.type();
    await user.share();
    await user.useGit();
    return user;
  }

  async share(): Promise<void> {
    await shell(this.folder, SHARED_WORK, String(++this.#versions));
  }

  /** Stashes, stages, tags and branches. */
  async useGit(): Promise<void> {
    await shell(this.folder, OWN_WORK, String(++this.#versions));
    for (const [name, value] of await stateOf(this.folder))
      if (/^stash |^index mine\/|^file mine\/sta|\/mine-|\/unmerged$/.test(name) && !this.own.has(name))
        this.own.set(name, value);
  }

  /** Edits a tracked, an untracked and an ignored file, and the one that the agent edits too. */
  type(): void {
    const line = `user ${++this.#versions}\n`;
    for (const name of ["tracked.txt", "untracked.txt", "ignored.local"]) this.#write(`mine/${name}`, line);
    const journal = join(this.folder, JOURNAL);
    writeFileSync(journal, line + readFileSync(journal, "utf8"));
    this.own.set(`top of ${JOURNAL}`, line + (this.own.get(`top of ${JOURNAL}`) ?? ""));
  }

  /** Makes a file while a run may be open. That counts as the run's, so it can go with an `undo` until the `redo`. */
  scribble(): void {
    mkdirSync(join(this.folder, "during"), { recursive: true });
    this.#write(`during/${++this.#versions}.txt`, `user ${this.#versions}\n`);
  }

  #write(path: string, text: string): void {
    writeFileSync(join(this.folder, path), text);
    this.own.set(`file ${path}`, text);
  }
}

export function filesOf(folder: string): State {
  const state: State = new Map();
  const walk = (path: string) => {
    const entry = lstatSync(join(folder, path), { throwIfNoEntry: false });
    if (!entry || path === ".git/objects" || path.startsWith(`.git/${SIDE_BRANCH}`)) return;
    if (entry.isDirectory()) for (const name of readdirSync(join(folder, path))) walk(join(path, name));
    else if (!path.startsWith(".git/")) state.set(`file ${path}`, readFileSync(join(folder, path), "utf8"));
    else if (/\.lock$|\.gangway-/.test(path)) state.set(`litter ${path}`, "is there");
  };
  if (existsSync(folder)) walk("");
  const journal = state.get(`file ${JOURNAL}`) ?? "";
  const [top = ""] = USERS_LINES.exec(journal) ?? [];
  return state.set(`top of ${JOURNAL}`, top).set(`file ${JOURNAL}`, journal.slice(top.length));
}

export async function stateOf(folder: string): Promise<State> {
  // Each of these fails if an object that it names has gone.
  const script = `git for-each-ref --format='ref %(refname)\t%(objectname) %(objecttype)'
    git ls-files --format='index %(path)\t%(objectname) %(stage)'; git log -g --format='stash %H\t%s' refs/stash --
    printf 'HEAD\t'; cat .git/HEAD`;
  const state = filesOf(folder);
  for (const [, name = "", value = ""] of (await shell(folder, script)).matchAll(/^(.*)\t(.*)$/gm))
    if (name !== "ref refs/stash" && !name.startsWith(`ref ${SIDE_BRANCH}`)) state.set(name, value);
  return state;
}

/** Rejects if the repository lacks an object, such as that of a staged file. */
export async function checkRepository(folder: string): Promise<void> {
  await shell(folder, "git fsck --no-dangling --no-progress");
}
