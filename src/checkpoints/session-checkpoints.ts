import { existsSync } from "node:fs";
import type { Restored, WorkspaceChanges } from "../core/changes.ts";
import { Busy, Refusal } from "../core/failure.ts";
import { quoteWord } from "../core/tool-call.ts";
import type { Context } from "../launch/context.ts";
import { folderWorkedIn } from "../launch/draft-place.ts";
import type { SessionRecord } from "../ledger/ledger.ts";
import { ChangeSet, type ChangeStep } from "./changes.ts";
import { compare, hasGitChanged } from "./compare.ts";
import { asideOf, type Checkpoint, type RunSpan, SessionHistory } from "./history.ts";
import { isAmong, isBelow, pathsIn } from "./names.ts";
import { neighboursOf, refuseIfChanging } from "./neighbours.ts";
import { Objects } from "./objects.ts";
import { finish, type RestorePlan, restore } from "./restore.ts";
import { TooLarge } from "./scan.ts";
import { closeSpan } from "./spans.ts";
import { CheckpointStore } from "./store.ts";
import { hiddenIn } from "./take.ts";

export interface ChangeChoice {
  /** Counted from 1. */
  run?: number;
  /** From the workspace, or absolute. */
  paths?: string[];
}

export interface UndoChoice extends ChangeChoice {
  /** Takes the checkpoint's side in a conflict, and goes on although another session's run has overlapped. */
  force?: boolean;
  /** Only says what it would put back. */
  dryRun?: boolean;
}

export interface RunStatus {
  number: number;
  id: string;
  /** `none` has changed nothing, and of one that is `lost` no checkpoint is left, or none was taken. */
  changes: "undoable" | "undone" | "lost" | "none";
}

/** What a session's checkpoints need to know of the other work in Gangway. */
export interface OtherWork {
  isAtWork(session: SessionRecord): boolean;
  announce(event: Restored): Promise<unknown>;
}

/** `diff`, `undo` and `redo` for one session. Any process that sees its folder and its store can do them. */
export class SessionCheckpoints {
  readonly #folder: string;
  readonly #store: CheckpointStore;

  constructor(
    private readonly context: Context,
    private readonly session: SessionRecord,
    private readonly others: OtherWork,
  ) {
    this.#folder = folderWorkedIn(context, session);
    this.#store = CheckpointStore.of(context, session.workspace);
  }

  async runs(): Promise<RunStatus[]> {
    const history = new SessionHistory(this.#store, this.session.key);
    const statusOf = (id: string): RunStatus["changes"] => {
      const last = history.spans.findLast(({ run }) => run === id);
      if (last) return history.undonePaths(last).includes("") ? "undone" : "undoable";
      return history.lost.includes(id) ? "lost" : "none";
    };
    return (await this.#runIds()).map((id, at) => ({ number: at + 1, id, changes: statusOf(id) }));
  }

  changes(choice: ChangeChoice): Promise<WorkspaceChanges> {
    return this.#changeSet(choice, (set) => set.summary());
  }

  patch(choice: ChangeChoice): Promise<Buffer> {
    return this.#changeSet(choice, (set) => set.patch());
  }

  /** The folder as a run has left it, or else the last. Nothing, if the session has no run. */
  after(run?: number): Promise<Checkpoint | undefined> {
    return this.#withHistory(async (_, history) => {
      const ids = (await this.#runIds(run)).slice(0, run);
      const checkpoint = history.after(ids);
      if (checkpoint || ids.length === 0) return checkpoint;
      throw new Refusal(
        `Run ${ids.length} has no checkpoint, so its files are not known. See: gangway log ${quoteWord(this.session.name)}`,
      );
    });
  }

  undo({ run, paths: given, force = false, dryRun = false }: UndoChoice): Promise<Restored> {
    return this.#restore("undo", dryRun, async (objects, history) => {
      const ids = await this.#runIds(run);
      const paths = pathsIn(this.session.workspace, given);
      const spans: RunSpan[] = [];
      for (const span of history.spans.toReversed()) {
        const isChosen = run === undefined ? !spans[0] || spans[0].run === span.run : ids.indexOf(span.run) + 1 >= run;
        if (isChosen && (await hasMore(objects, span, paths, history.undonePaths(span)))) spans.push(span);
      }
      const runs = [...new Set(spans.map((span) => span.run))].reverse();
      const of = asideOf(runs[0] ?? "");
      const first = of ? Infinity : (run ?? ids.indexOf(runs[0] ?? "") + 1);
      const lost = history.lost.map((id) => ids.indexOf(id) + 1).filter((number) => number >= Math.max(first, 1));
      if (lost[0] && (run === undefined || runs.length === 0 || lost.includes(run)))
        throw new Refusal(
          `Run ${run === undefined ? Math.max(...lost) : Math.min(...lost)} has no checkpoint, so it cannot be undone. See: gangway log ${quoteWord(this.session.name)}`,
        );
      if (runs.length === 0) throw new Refusal(`There is nothing to undo${given?.length ? " at those paths" : ""}.`);
      const isWhole = paths.includes("");
      if (isWhole && !force) await this.#checkOverlap(spans);
      const notices = lost.map((number) => `Run ${number} has no checkpoint, so what it changed stays.`);
      return {
        ...{ force, runs, paths: isWhole ? undefined : paths },
        event: { action: "undo", ...(of && { of }), runs: of ? [] : runs.map((id) => ids.indexOf(id) + 1), notices },
        reversals: spans.map((span) => ({
          from: span.after,
          to: span.before,
          paths,
          except: history.undonePaths(span),
          usersMoves: span.usersMoves,
        })),
      };
    });
  }

  redo({ force = false, dryRun = false }: Pick<UndoChoice, "force" | "dryRun">): Promise<Restored> {
    return this.#restore("redo", dryRun, async (_, history) => {
      const last = history.restores.at(-1);
      if (!last) throw new Refusal("There is no undo to take back.");
      const reversal = { from: last.to, to: last.from, paths: [""], except: [], usersMoves: [] };
      return {
        force,
        runs: [],
        reversals: [reversal],
        event: { action: "redo", of: last.event.of, runs: last.event.runs, notices: [] },
      };
    });
  }

  #restore(
    action: Restored["action"],
    isTrial: boolean,
    plan: (objects: Objects, history: SessionHistory) => Promise<Omit<RestorePlan, "workspace" | "isTrial">>,
  ): Promise<Restored> {
    const { announce, isAtWork } = this.others;
    return this.#withHistory(async (objects, history) => {
      await refuseIfChanging(this.context, this.#folder, isAtWork);
      const { unfinished } = history;
      if (unfinished && isTrial) return unfinished.event;
      const finished = unfinished && (await finish(objects, history, unfinished, announce));
      if (finished?.action === action) return finished;
      return restore(
        objects,
        history,
        { ...(await plan(objects, history)), workspace: this.#folder, isTrial },
        announce,
      );
    });
  }

  #changeSet<T>({ run, paths: given }: ChangeChoice, show: (set: ChangeSet) => Promise<T>): Promise<T> {
    return this.#withHistory(async (objects, history) => {
      const ids = await this.#runIds(run);
      const paths = pathsIn(this.session.workspace, given);
      const id = run === undefined ? undefined : ids[run - 1];
      if (id && history.lost.includes(id))
        throw new Refusal(`Run ${run} has no checkpoint, so its changes cannot be shown.`);
      const steps = history.spans.flatMap((span): ChangeStep[] => {
        const undone = id ? [] : history.undonePaths(span);
        const counts = (path: string): boolean => isAmong(path, paths) && !isAmong(path, undone);
        return (id ? span.run === id : !undone.includes("")) ? [{ ...span, counts }] : [];
      });
      return show(await ChangeSet.of(objects, steps, hiddenIn(this.context, this.#folder)));
    });
  }

  /** A span whose holder was lost, where no process that saw the folder has settled it, is closed first. */
  #withHistory<T>(work: (objects: Objects, history: SessionHistory) => Promise<T>): Promise<T> {
    const store = this.#store;
    const { name, key, workspace } = this.session;
    if (!existsSync(store.folder) && !existsSync(workspace))
      throw new Refusal(`The workspace ${workspace} is not on this machine.`);
    const use = async (objects: Objects): Promise<T> => {
      const history = new SessionHistory(store, key);
      const { open } = history;
      const now = open && (await this.context.ledger.session(name));
      if (open && now && !this.others.isAtWork(now)) await closeSpan(objects, history, open);
      return work(objects, history);
    };
    return store
      .locked(() => Objects.using(store, use))
      .catch((error) => {
        if (!(error instanceof TooLarge)) throw error;
        throw new Refusal(
          `That needs a checkpoint of ${workspace}, but ${error.message}. Remove some, or list their folder in .gitignore.`,
        );
      });
  }

  /** Oldest first. Refuses a number that none has. */
  async #runIds(asked?: number): Promise<string[]> {
    const runs = await this.context.ledger.work.runs({ session: this.session.name }, 2 ** 31 - 1);
    if (asked !== undefined && !(Number.isInteger(asked) && asked >= 1 && asked <= runs.length))
      throw new Refusal(`There is no run ${asked}. The session has ${runs.length}.`);
    return runs.map(({ id }) => id).reverse();
  }

  /** A checkpoint cannot tell whose work a change is, so a run has those of any that overlapped it. */
  async #checkOverlap(spans: RunSpan[]): Promise<void> {
    for await (const [other, history] of neighboursOf(this.context, this.#folder)) {
      const overlaps = (one: RunSpan): boolean =>
        spans.some(({ before, after }) => one.before.at < after.at && before.at < one.after.at);
      if (other.key !== this.session.key && history.spans.some(overlaps))
        throw new Busy(
          `A run of the session ${other.name} worked in that folder at the same time, and its changes would go too. Name paths, or pass --force.`,
        );
    }
  }
}

/** Whether a span has changed something at these paths that is not undone yet. */
async function hasMore(
  objects: Objects,
  { before, after }: RunSpan,
  paths: string[],
  undone: string[],
): Promise<boolean> {
  if (undone.includes("")) return false;
  if (undone.length === 0 && paths.includes("")) return true;
  const { files, folders, repositories } = await compare(objects, before, after);
  // A folder that only holds what has been undone has gone with that.
  const left = [...files, ...folders.filter(({ path }) => !undone.some((one) => isBelow(one, path)))];
  if (left.some(({ path }) => isAmong(path, paths) && !isAmong(path, undone))) return true;
  return paths.includes("") && hasGitChanged(objects, repositories, before);
}
