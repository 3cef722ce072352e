import { rmSync } from "node:fs";
import { basename, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import * as z from "zod/mini";
import { messageOf, Refusal } from "../core/failure.ts";
import { LIMITS } from "../core/limits.ts";
import { Locks } from "../core/locks.ts";
import type { Mount } from "../core/selection.ts";
import type { LaunchRecord, SessionRecord } from "../ledger/ledger.ts";
import { tiers } from "../sandbox/index.ts";
import { realPath } from "../workspace/files.ts";
import { findRepository } from "../workspace/git.ts";
import { keep, readKept } from "../workspace/kept.ts";
import { addedCommand } from "../workspace/private-git/added-commands.ts";
import { entryAt, readFile, writeFile } from "../workspace/private-git/disk.ts";
import { type Layout, layoutFor, layoutSchema, type Scope } from "../workspace/private-git/layout.ts";
import { ownerOf, releaseAll } from "../workspace/private-git/locked-file.ts";
import type { Surroundings } from "../workspace/private-git/private-folder.ts";
import { PrivateGit } from "../workspace/private-git/private-git.ts";
import { RepositorySearch } from "../workspace/private-git/search.ts";
import { homeConfig, usersConfigFiles } from "../workspace/private-git/settings.ts";
import { watchUnheld } from "../workspace/private-git/watch.ts";
import type { Admission } from "./admission/admission.ts";
import { ownSecrets } from "./admission/carried.ts";
import { type Context, hostFor } from "./context.ts";
import { folderWorkedIn } from "./draft-place.ts";
import { isLockedByOther, withGitLock } from "./git-lock.ts";
import { removeFolder, scratchFolder, sessionFolders } from "./homes.ts";

/** In a session's folder. */
const STORE = ".private-git";
const LOCK = `${STORE}.lock`;
const RECORD = `${STORE}/launch.json`;
/** What was said while nobody listened, for the session's next launch. */
const NOTICES = ".git-notices.json";

const recordSchema = z.object({ id: z.string(), onCopies: z.boolean(), isOver: z.boolean(), layout: layoutSchema });
const locks = new Locks();

/** One launch's git: the user's settings in its home and, in a sandbox, its private git folders. */
export class LaunchGit {
  mounts: Mount[] = [];
  #git: PrivateGit | undefined;
  #layoutNow: (() => Layout) | undefined;
  #endWatch: (() => void) | undefined;
  #home = "";
  #hasFailed = false;
  /** A read-only mount ends when its file is replaced from outside. */
  readonly #inodes = new Map<string, number | undefined>();

  constructor(
    private readonly context: Context,
    private readonly admission: Admission,
    private readonly launch: { id: string; folder: string; hidden: string[]; isCurrent(): Promise<boolean> },
    private readonly notice: (text: string) => void,
  ) {}

  get layout(): Layout | undefined {
    return this.#git?.layout;
  }

  /** The hidden paths that git tracks. */
  get tracked(): string[] {
    return this.#git?.folders.flatMap(({ tracked }) => tracked) ?? [];
  }

  get needsStop(): boolean {
    return this.#git?.needsStop === true;
  }

  /** All that must be done before the sandbox starts. */
  async prepare(home: string): Promise<void> {
    if (!this.admission.realHome) this.#home = home;
    this.#writeSettings();
    const around = this.#surroundings();
    await alone(around, () => this.#prepare(around));
  }

  async #prepare(around: Surroundings): Promise<void> {
    const { workspace, wanted, mounts, selection, files } = this.admission;
    const { id, folder, hidden } = this.launch;
    const { isolated, copiesFiles: onCopies = false } = tiers[selection.sandbox];
    for (const text of [readKept(join(folder, NOTICES)) ?? []].flat()) this.notice(String(text));
    rmSync(join(folder, NOTICES), { force: true });
    // Only a machine that cannot see this folder forgets a launch whose work is still in it.
    const left = recordIn(around);
    if (left && (await around.isLate())) throw new Error("Another Gangway process has taken over the session.");
    if (left) await finish({ ...around, isLate: () => isForgotten(this.context, left.id) }, left.id, true);
    // A script of Gangway's own has no agent.
    if (!isolated || wanted.isScript) return;
    const { userHome } = around;
    const scope: Scope = {
      roots: [files.onHost(workspace), ...(selection.draft ? [] : (wanted.furtherFolders ?? []))],
      closed: [
        ...hidden,
        ...ownSecrets(this.context),
        ...mounts.flatMap(({ path, writable }) => (writable ? [] : files.onHost(path))),
      ].flatMap((path) => realPath(path) ?? []),
      mounted: mounts.flatMap(({ path, writable }) => (writable ? path : [])),
      userHome,
      usersConfigs: this.admission.personal ? usersConfigFiles(this.context.env, userHome) : [],
    };
    const search = new RepositorySearch(scope.roots);
    this.#layoutNow = () => layoutFor(scope, search.find(new Set(scope.closed)));
    try {
      const git = new PrivateGit(this.#layoutNow(), around, search);
      keep(join(folder, RECORD), { id, onCopies, isOver: false, layout: git.layout });
      this.#git = git;
      this.mounts = git.mounts();
      for (const path of git.layout.guarded) this.#inodes.set(path, entryAt(path)?.ino);
      const readOnly = git.layout.guarded.find((path) => basename(path) === ".git" && entryAt(path)?.isDirectory());
      if (readOnly) this.notice(`Gangway cannot make a private copy of ${readOnly}, so it is read-only for the agent.`);
      if (!onCopies) await git.follow(hidden, true);
      this.#endWatch = watchUnheld(git.layout, () => {
        try {
          git.disarm();
        } catch {
          // The agent is changing it. The next event, or the end of the run, looks again.
        }
      });
    } catch (error) {
      throw new Refusal(`The agent's private git folder could not be made: ${messageOf(error)}.`);
    }
  }

  /** Before a prompt. A tier that copies calls it once it has fetched what an earlier run had left. */
  async follow(): Promise<void> {
    const onCopies = tiers[this.admission.selection.sandbox].copiesFiles === true;
    this.#writeSettings();
    await this.#whileOurs(async (git) => (await this.#bringBack(git)) && git.follow(this.launch.hidden, !onCopies));
  }

  /** For an agent that stays. */
  bringBack(): Promise<void> {
    return this.#whileOurs((git) => this.#bringBack(git));
  }

  /** What the agent has added that git would obey in this folder, or why that cannot be told. */
  addedCommand(cwd: string): string | undefined {
    const { selection, personal, files } = this.admission;
    const { env, folders } = this.context;
    if (!this.#git || tiers[selection.sandbox].copiesFiles) return "its config cannot be seen from here";
    const view = {
      layout: this.#git.layout,
      folders: this.#git.folders.map(({ repository, own }) => ({ ...repository, own })),
      home: realPath(this.#home) ?? this.#home,
      userHome: folders.userHome,
      usersConfigs: personal ? usersConfigFiles(env, folders.userHome) : [],
    };
    return addedCommand(view, files.onHost(cwd));
  }

  /** Why a new launch would have other mounts than this one. */
  stale(): string | undefined {
    const git = this.#git;
    if (!git || !this.#layoutNow) return undefined;
    if (this.#hasFailed) return "its git folder is behind yours";
    const now = this.#layoutNow();
    // A workspace that was empty goes on without a mount point.
    const shape = ({ repositories, covers, guarded, shown }: Layout): unknown => [
      repositories.filter(({ isVacant }) => !isVacant),
      covers,
      guarded,
      shown,
    ];
    const hasLost = git.layout.guarded.some((path) => entryAt(path)?.ino !== this.#inodes.get(path));
    const hasLfs = git.folders.some((one) =>
      one.mounts().some(({ path }) => !this.mounts.some((had) => had.path === path) && !one.repository.isVacant),
    );
    return hasLost || hasLfs || !isDeepStrictEqual(shape(now), shape(git.layout))
      ? "the workspace's repositories have changed"
      : undefined;
  }

  /** Once the sandbox has gone. Returns false if something is left for a later try. */
  end(): Promise<boolean> {
    return locks.hold(this.launch.id, async () => {
      const git = this.#git;
      this.#git = undefined;
      this.#endWatch?.();
      const around = git && this.#surroundings();
      if (around && !entryAt(around.store)) await git.release();
      return !around || alone(around, () => finish(around, this.launch.id, false, git));
    });
  }

  #surroundings(): Surroundings {
    const { context, launch } = this;
    // The fleet also forgets the launches of a worker that was only slow, and still has its sessions.
    const isLate = async (): Promise<boolean> => (await isForgotten(context, launch.id)) && !(await launch.isCurrent());
    return surroundings(context, launch.folder, this.admission.hostPath, { notice: this.notice, isLate });
  }

  /** A process that has taken the session over on this machine has its own private folders in the same place. */
  #whileOurs(work: (git: PrivateGit) => Promise<unknown>): Promise<void> {
    return locks.hold(this.launch.id, async () => {
      const git = this.#git;
      if (!git) return;
      const around = this.#surroundings();
      await alone(around, async () => recordIn(around)?.id === this.launch.id && work(git));
    });
  }

  async #bringBack(git: PrivateGit): Promise<boolean> {
    try {
      await git.bringBack(false);
      this.#hasFailed = false;
    } catch (error) {
      if (!this.#hasFailed) this.notice(notBack(error));
      this.#hasFailed = true;
    }
    return !this.#hasFailed;
  }

  #writeSettings(): void {
    const { env, folders } = this.context;
    for (const [name, text] of this.#home
      ? Object.entries(homeConfig(env, folders.userHome, this.admission.personal === true))
      : []) {
      const path = join(this.#home, name);
      if (readFile(path)?.bytes.toString() === text) continue;
      if (entryAt(path)?.isDirectory()) rmSync(path, { recursive: true });
      writeFile(this.#home, name, { bytes: Buffer.from(text), mode: 0o600 });
    }
  }
}

/** Brings back what a launch whose Gangway died has left. Returns false if something is left for a later try. */
export async function reapGit(context: Context, { id, session }: LaunchRecord): Promise<boolean> {
  const record = session ? await context.ledger.session(session) : undefined;
  let isDone = true;
  const scratch = scratchFolder(context, id);
  for (const folder of record ? sessionFolders(context, record.key) : [scratch]) {
    const file = join(folder, NOTICES);
    const notice = (text: string): void =>
      keep(file, [...new Set([readKept(file) ?? [], text].flat())].slice(-LIMITS.explanations));
    const isLate = (): Promise<boolean> => isForgotten(context, id);
    const around = surroundings(context, folder, hostFor(context).env.PATH ?? "", { notice, isLate });
    if (!(await alone(around, () => finish(around, id, false)))) isDone = false;
  }
  if (isDone) await removeFolder(scratch);
  return isDone;
}

/** Whether another process is bringing that work back. */
export async function isBeingReaped(context: Context, { session }: LaunchRecord): Promise<boolean> {
  const record = session ? await context.ledger.session(session) : undefined;
  return (record ? sessionFolders(context, record.key) : []).some((folder) => isLockedByOther(join(folder, LOCK)));
}

/** For whoever takes a session from a holder that may have been lost, on any machine, in the middle of a bring-back. */
export function releaseGitLocks(context: Context, session: SessionRecord): void {
  try {
    const { folder } = findRepository(folderWorkedIn(context, session), context.folders.userHome) ?? {};
    if (folder) releaseAll(folder, ownerOf(session.key));
  } catch {
    // Git names a lock that stays.
  }
}

/** Whoever takes a session over removes its launches from the ledger, and only then looks at its files. */
async function isForgotten({ ledger }: Context, launch: string): Promise<boolean> {
  const has = ledger.persist(() => ledger.hasLaunch(launch));
  // With SQLite there is no other machine, and the work must come back even if the ledger has been deleted.
  return !(await (ledger.queue ? has : has.catch(() => true)));
}

function recordIn({ session }: Surroundings): z.infer<typeof recordSchema> | undefined {
  return recordSchema.safeParse(readKept(join(session, RECORD))).data;
}

function surroundings(
  { folders }: Context,
  folder: string,
  PATH: string,
  given: Pick<Surroundings, "notice" | "isLate">,
): Surroundings {
  const session = realPath(folder) ?? folder;
  return {
    session,
    store: join(session, STORE),
    PATH,
    userHome: realPath(folders.userHome) ?? folders.userHome,
    ...given,
  };
}

function notBack(error: unknown): string {
  return `The agent's git work has not all come back to ${messageOf(error)}. Gangway keeps it, and tries again.`;
}

/** Ends the launch `id`. At the `last` try, what cannot come back is moved out of the next launch's way. */
async function finish(around: Surroundings, id: string, isLast: boolean, live?: PrivateGit): Promise<boolean> {
  const record = recordIn(around);
  if (record?.id !== id || record.isOver) return true;
  const git = live ?? new PrivateGit(record.layout, around);
  try {
    await git.bringBack(true).finally(() => git.release());
  } catch (error) {
    if (!isLast) around.notice(notBack(error));
    else
      around.notice(
        `The agent's earlier git work cannot come back to ${messageOf(error)}. It is in ${git.retire(String(Date.now()))}.`,
      );
    return isLast;
  }
  // A volume may hold more, which comes back at the next start and needs the same base.
  if (record.onCopies) keep(join(around.session, RECORD), { ...record, isOver: true });
  else {
    const old = git.retire("old");
    try {
      rmSync(old, { recursive: true, force: true });
    } catch {
      await removeFolder(old).catch(() => {});
    }
  }
  return true;
}

function alone<T>({ session }: Surroundings, work: () => Promise<T>): Promise<T> {
  return withGitLock(join(session, LOCK), work);
}
