import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf } from "../../core/failure.ts";
import { entryAt } from "./disk.ts";
import { type GitCall, lines, type Plumbing } from "./plumbing.ts";
import { TABLES_LIST } from "./reftable.ts";

/** In a session's folder: a line `NEW_OID REF` for each ref that is about to move. A deleted one has zeros.
 * And a line `unwatched PATH` for each new git folder that the agent could write to directly. */
export const MOVES_FILE = "git-moves";

const WAITS = ["core.filesRefLockTimeout=2000", "reftable.lockTimeout=2000"];
const MESSAGE = "gangway: from the agent";
/** With no config of the user's, git might find no name for a reflog. */
const COMMITTER = { GIT_COMMITTER_NAME: "Gangway", GIT_COMMITTER_EMAIL: "gangway@localhost" };
const HAS_MOVED = /but expected|already exists|unable to resolve reference/;

/** The user or another session has moved a ref since it was read, or the session has gone on elsewhere. */
export class RefMoved extends Error {}

export function noteMoves(sessionFolder: string, noted: string[]): void {
  if (noted.length > 0) appendFileSync(join(sessionFolder, MOVES_FILE), lines(noted), { flush: true });
}

/** The user's git folder, as a bring-back writes to it. */
export class UsersFolder {
  /** Whether git has written there. */
  isChanged = false;

  constructor(
    readonly folder: string,
    readonly git: Plumbing,
    private readonly sessionFolder: string,
    /** Names this session in the drafts of files. */
    readonly owner: string,
    readonly notice: (text: string) => void,
    /** Comes just before each change. It rejects if that may no longer be made. */
    readonly fence: () => Promise<void>,
  ) {}

  get hasReftable(): boolean {
    return entryAt(join(this.folder, TABLES_LIST)) !== undefined;
  }

  /** Runs git on the user's objects alone. */
  onObjects(args: string[], call: GitCall = {}): Promise<string> {
    return this.git.run(args, { ...call, env: { GIT_OBJECT_DIRECTORY: join(this.folder, "objects"), ...call.env } });
  }

  /** Runs one of git's commands for refs in the user's folder. */
  async onRefs(tree: string, args: string[], input?: string): Promise<string> {
    this.isChanged = true;
    const env = { GIT_DIR: join(this.folder, tree), GIT_WORK_TREE: this.git.path("tree"), ...COMMITTER };
    if (input === undefined) await this.fence();
    const beforeInput = input === undefined ? undefined : this.fence;
    return this.git.run([...WAITS.flatMap((one) => ["-c", one]), ...args], { env, input, beforeInput });
  }

  /** Moves all of these refs or none, each only if it is still at `from`. An absent value is an absent ref. */
  async move(tree: string, moves: Move[], message = MESSAGE): Promise<void> {
    if (moves.length === 0) return;
    const none = (like = ""): string => "0".repeat(like.length);
    const noted = moves.map(({ ref, from, to }) => `${to ?? none(from)} ${ref}`);
    noteMoves(this.sessionFolder, noted);
    // A HEAD on an unborn branch has no value, and yet newer gits refuse to take it for absent.
    const commands = moves.map(({ ref, from, to }) =>
      `update ${ref} ${to ?? none(from)} ${from ?? (ref === "HEAD" ? "" : none(to))}`.trimEnd(),
    );
    // What a ref was must be found again, and a stash is its reflog.
    const logs = moves.some(({ ref, from, to }) => ref === "refs/stash" || (from && to)) ? ["--create-reflog"] : [];
    // Git commits what it has read when its input ends, unless it was told to start.
    const input = lines(["start", ...commands.flatMap((one) => ["option no-deref", one]), "commit"]);
    await this.onRefs(tree, ["update-ref", "-m", message, ...logs, "--stdin"], input).catch((error) => {
      throw HAS_MOVED.test(messageOf(error)) ? new RefMoved(messageOf(error)) : error;
    });
  }

  async point(tree: string, ref: string, target: string): Promise<void> {
    await this.onRefs(tree, ["symbolic-ref", "-m", MESSAGE, ref, target]);
  }

  /** Whether all that `oid` leads to is also reached from `others`. */
  async isReached(oid: string, others: string[]): Promise<boolean> {
    const input = lines([oid, ...others.map((other) => `^${other}`)]);
    const args = ["rev-list", "--objects", "--filter=tree:0", "--missing=allow-any", "--max-count=1", "--stdin"];
    return (await this.onObjects(args, { input })) === "";
  }
}

export interface Move {
  ref: string;
  from?: string;
  to?: string;
}
