// An index never comes back as a file, which could lie about the work tree or name any path. Its changed entries do.
import { isUtf8 } from "node:buffer";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { LIMITS } from "../../core/limits.ts";
import type { Contents, Sides } from "./contents.ts";
import { create, entryAt, readFile, type SavedFile } from "./disk.ts";
import { intendedIn, stagedDigest } from "./index-file.ts";
import { changeLocked } from "./locked-file.ts";
import type { Plumbing } from "./plumbing.ts";
import type { UsersFolder } from "./users-folder.ts";

/** In SHA-1 and in SHA-256. */
const EMPTY_FILE =
  / (e69de29bb2d1d6434b8b29ae775ad8c2e48c5391|473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813) /;
const MOST_NAMED = 5;

/** What an index has for one path: `MODE OID STAGE` for each stage. Paths have a character for each byte. */
interface Staged {
  stages: string[];
  isIntended: boolean;
  isSkipped: boolean;
}

export type StagedChanges = Map<string, { from?: Staged; to?: Staged }>;

/** A copy of an index, in the plumbing's own repository. */
class IndexCopy {
  constructor(
    private readonly git: Plumbing,
    private readonly objects: string,
    private readonly side: Contents,
    tree: string,
    private readonly index = side.files.get(`${tree}index`),
  ) {
    fs.rmSync(git.path("index"), { force: true });
    if (index && !index.isLink) create(git.path("index"), { ...index, mode: 0o600 }, false);
    for (const name of side.files.keys()) {
      const shared = name.startsWith(`${tree}sharedindex.`) && side.bytes(name);
      if (shared) fs.writeFileSync(git.path(name.slice(tree.length)), shared);
    }
  }

  run(args: string[], records: string[] = [], workTree = this.git.path("tree")): Promise<string> {
    const input = Buffer.from(records.map((record) => `${record}\0`).join(""), "latin1");
    // A sparse index is unfolded with trees that either side may have.
    const env = { GIT_WORK_TREE: workTree, GIT_ALTERNATE_OBJECT_DIRECTORIES: JSON.stringify(this.objects) };
    return this.git.run(args, { input, env });
  }

  async entries(paths: string[] = []): Promise<Map<string, Staged>> {
    const entries = new Map<string, Staged>();
    if (!this.index) return entries;
    const intended = intendedIn(this.index.bytes, this.side.isSha256);
    const listing = await this.run(["ls-files", "--stage", "-t", "-z", "--", ...paths]);
    for (const [, tag, stage = "", name = ""] of listing.matchAll(/(\w) (\d+ \w+ \d)\t([^\0]+)\0/g)) {
      const entry = entries.get(name) ?? { stages: [], isIntended: intended.has(name), isSkipped: tag === "S" };
      entry.stages.push(stage);
      entries.set(name, entry);
    }
    return entries;
  }

  async skip(paths: string[]): Promise<void> {
    if (paths.length > 0) await this.run(["update-index", "--skip-worktree", "-z", "--stdin"], paths);
  }

  read(): SavedFile | undefined {
    return readFile(this.git.path("index"), LIMITS.gitFolderBytes);
  }
}

function isSame(one: Staged | undefined, other: Staged | undefined): boolean {
  return String(one?.stages) === String(other?.stages) && one?.isIntended === other?.isIntended;
}

/** Starts no git. An index that has been deleted says nothing. */
export function hasStaged({ base, agent }: Pick<Sides, "base" | "agent">, tree: string): boolean {
  const [before, now] = [base.bytes(`${tree}index`), agent.bytes(`${tree}index`)];
  if (!before || !now) return now !== undefined;
  return !before.equals(now) && stagedDigest(before, agent.isSha256) !== stagedDigest(now, agent.isSha256);
}

export async function stagedChanges(target: UsersFolder, { base, agent }: Sides, tree: string): Promise<StagedChanges> {
  const objects = join(target.folder, "objects");
  const before = await new IndexCopy(target.git, objects, base, tree).entries();
  const now = await new IndexCopy(target.git, objects, agent, tree).entries();
  const changes: StagedChanges = new Map();
  for (const name of new Set([...before.keys(), ...now.keys()])) {
    const [from, to] = [before.get(name), now.get(name)];
    const isPlain = !/(^|\/)(\.\.?|\.git|)(\/|$)/i.test(name);
    // A repository is disarmed by its path as text, so one with any other name must stay out of git's sight.
    const isUnseen = to?.stages.some((one) => one.startsWith("160000")) && !isUtf8(Buffer.from(name, "latin1"));
    if (isPlain && !isUnseen && (!isSame(from, to) || from?.isSkipped !== to?.isSkipped))
      changes.set(name, { from, to });
  }
  return changes;
}

/** The objects that the changes need. A submodule's commit is not this repository's. */
export function stagedObjects(changes: StagedChanges): string[] {
  const stages = [...changes.values()].flatMap(({ from, to }) => (isSame(from, to) ? [] : (to?.stages ?? [])));
  return stages.flatMap((stage) => (stage.startsWith("160000") ? [] : (stage.split(" ")[1] ?? [])));
}

/** Makes the agent's changes in the user's index, apart from paths that the user has staged meanwhile. */
export async function bringStaged(
  target: UsersFolder,
  user: Contents,
  { tree, root }: { tree: string; root: string },
  changes: StagedChanges,
  has: (oid: string) => boolean,
): Promise<void> {
  const { git } = target;
  const below = (folder: string, name: string): Buffer =>
    Buffer.concat([Buffer.from(`${folder}/`), Buffer.from(name, "latin1")]);
  const lost = new Set<string>();
  await changeLocked(join(target.folder, tree, "index"), target, async (now) => {
    const copy = new IndexCopy(git, join(target.folder, "objects"), user, tree, now);
    const users = await copy.entries();
    const taken = [...changes].flatMap(([name, change]) => {
      const { from, to } = change;
      const had = users.get(name);
      // Gangway's mark on a hidden file goes when the index is made anew, and git then takes the file for emptied.
      const isHidden = from?.isSkipped && had?.isSkipped === false && isSame(had, from);
      if (isHidden && !isSame(from, to) && (to?.stages.every((one) => EMPTY_FILE.test(one)) ?? true)) {
        lost.add(Buffer.from(name, "latin1").toString());
        if (to) return [];
      }
      // The mark hides a change to a file that is there, so the agent can set it only as a sparse checkout does.
      const isSkipped = to?.isSkipped === true && (had?.isSkipped || !entryAt(below(root, name).toString()));
      const isDone = isSame(had, to) && isSkipped === (had?.isSkipped ?? false);
      const isWhole = stagedObjects(new Map([[name, change]])).every(has);
      return isDone || !isWhole || !(isSame(had, from) || isSame(had, to)) ? [] : { name, to, isSkipped };
    });
    if (taken.length === 0) return undefined;
    const none = "0".repeat(user.isSha256 ? 64 : 40);
    await copy.run(
      ["update-index", "--replace", "-z", "--index-info"],
      [
        ...taken.map(({ name }) => `0 ${none}\t${name}`),
        ...taken.flatMap(({ name, to }) => (to && !to.isIntended ? to.stages.map((one) => `${one}\t${name}`) : [])),
      ],
    );
    const intended = taken.flatMap(({ name, to }) => (to?.isIntended ? name : []));
    for (const name of intended) {
      fs.mkdirSync(below(git.path("tree"), dirname(name)), { recursive: true });
      fs.writeFileSync(below(git.path("tree"), name), "");
    }
    if (intended.length > 0) {
      await copy.run(["add", "--force", "--intent-to-add", "--pathspec-from-file=-", "--pathspec-file-nul"], intended);
      await target.onObjects(["hash-object", "-w", "--stdin"]);
    }
    await copy.skip(taken.flatMap(({ name, isSkipped }) => (isSkipped ? name : [])));
    // Until a refresh, `git merge --abort` and its like take the new entries' files for changed.
    if (entryAt(root)?.isDirectory())
      await copy.run(["update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh"], [], root);
    return copy.read();
  });
  if (lost.size === 0) return;
  const names = [...lost].slice(0, MOST_NAMED).join(", ");
  target.notice(
    `The agent's git has recorded the hidden ${names}${lost.size > MOST_NAMED ? " and more" : ""} as empty or deleted. Your files are as they were. Check its commits before you push.`,
  );
}

/** The user's index with git told to skip the entries at and below these paths, which it would take for emptied. */
export async function withSkipped(
  git: Plumbing,
  objects: string,
  user: Contents,
  tree: string,
  paths: string[],
): Promise<SavedFile | undefined> {
  const copy = new IndexCopy(git, objects, user, tree);
  // An entry in conflict cannot be marked.
  await copy.skip(
    [...(await copy.entries(paths))].flatMap(([name, { stages }]) => (stages[0]?.endsWith(" 0") ? name : [])),
  );
  return copy.read();
}
