import { existsSync } from "node:fs";
import { join } from "node:path";
import { ChangeSet } from "../checkpoints/changes.ts";
import { compare, refChanges } from "../checkpoints/compare.ts";
import {
  asideOf,
  type Checkpoint,
  type DraftMarks,
  draftKey,
  type Restore,
  SessionHistory,
} from "../checkpoints/history.ts";
import { inWorkspace } from "../checkpoints/layout.ts";
import { isAmong, pathsIn, toText } from "../checkpoints/names.ts";
import { refuseIfChanging } from "../checkpoints/neighbours.ts";
import { isSame } from "../checkpoints/node.ts";
import { Objects } from "../checkpoints/objects.ts";
import { finish, type RestorePlan, restore } from "../checkpoints/restore.ts";
import type { OtherWork, UndoChoice } from "../checkpoints/session-checkpoints.ts";
import { closeSpan } from "../checkpoints/spans.ts";
import { CheckpointStore } from "../checkpoints/store.ts";
import { hiddenIn, type Taken, takeCheckpoint } from "../checkpoints/take.ts";
import type { Restored, Transfer, WorkspaceChanges } from "../core/changes.ts";
import { Busy, Refusal, Unresolved } from "../core/failure.ts";
import type { SessionDraft } from "../core/selection.ts";
import { quoteWord } from "../core/tool-call.ts";
import type { Context } from "../launch/context.ts";
import { draftFolder, folderWorkedIn, forgetVerdict, VERDICT } from "../launch/draft-place.ts";
import type { SessionRecord } from "../ledger/ledger.ts";
import { keep, readKept } from "../workspace/kept.ts";
import { choose } from "./choice.ts";
import { graft, withPathsOf } from "./graft.ts";
import { LARGE_AND_IGNORED, setAside, writtenSince } from "./out-of-reach.ts";
import { refreshed, stillUnresolved } from "./refresh.ts";
import { checkWritable } from "./writable.ts";

const WHOLE = { paths: [""], except: [], usersMoves: [] };

export interface ApplyChoice {
  /** From the workspace, or absolute. */
  paths?: string[];
  /** A new branch of the user's repository, in place of the folder. */
  branch?: string;
  /** Only says what it would bring. */
  dryRun?: boolean;
}

/** The draft's history, under the store's lock. */
interface Opened {
  objects: Objects;
  history: SessionHistory;
  marks: DraftMarks;
}

/** What a draft holds, and what passes between it and the real folder. Each passage can be undone. */
export class DraftChanges {
  readonly #folder: string;
  readonly #store: CheckpointStore;

  constructor(
    private readonly context: Context,
    private readonly session: SessionRecord,
    private readonly draft: SessionDraft,
    private readonly others: OtherWork,
  ) {
    this.#folder = folderWorkedIn(context, session);
    this.#store = CheckpointStore.of(context, session.workspace);
  }

  changes(paths?: string[]): Promise<WorkspaceChanges> {
    return this.#changeSet(paths, (set, written) => set.summary(written));
  }

  patch(paths?: string[]): Promise<Buffer> {
    return this.#changeSet(paths, (set) => set.patch());
  }

  /** Whether deleting it would lose work. A listing takes the last answer, if nothing has happened since. */
  async holdsChanges(isForListing: boolean = false): Promise<boolean> {
    const file = join(draftFolder(this.context, this.draft), VERDICT);
    const known = isForListing ? readKept(file) : undefined;
    if (typeof known === "boolean") return known;
    if (!existsSync(this.#folder)) return false;
    return this.#open(async (opened) => {
      const holds = await wouldLose(opened, await takeCheckpoint(this.#store, this.#folder));
      keep(file, holds);
      return holds;
    });
  }

  /** As they were at that time. */
  marksAt(time: number): Promise<DraftMarks> {
    return this.#open(async ({ history }) => marksOf(history, time));
  }

  apply({ paths: given, branch, dryRun = false }: ApplyChoice): Promise<Restored> {
    const { workspace } = this.session;
    const paths = pathsIn(workspace, given);
    return this.#change("apply", dryRun, branch === undefined, async (opened) => {
      const { objects, marks } = opened;
      const taken = await takeCheckpoint(this.#store, this.#folder);
      const now = taken.checkpoint;
      const open = (await stillUnresolved(objects, marks, now)).filter((path) => isAmong(path, paths));
      if (open.length > 0) throw new Unresolved(open.map(toText));
      const real = branch === undefined ? await this.#take(workspace) : undefined;
      const written = await writtenSince(taken, () => madeAt(opened));
      const chosen = await choose(objects, { from: real ? marks.base : marks.origin, now, paths, written, real });
      if (given?.length && chosen.files.length + chosen.left.length === 0)
        throw new Refusal(
          `The draft has nothing new at those paths. See: gangway diff ${quoteWord(this.session.name)} --stat`,
        );
      const kept = paths.includes("")
        ? await withPathsOf(
            objects,
            now,
            marks.kept,
            chosen.owed.map(({ path }) => path),
          )
        : await graft(objects, marks.kept, chosen);
      const event = { action: "apply" as const, runs: [], notices: [], left: chosen.left };
      const theirs = await graft(objects, real ? marks.base : marks.origin, chosen);
      if (real && !isSame(theirs.tree, marks.base.tree)) {
        checkWritable(real, chosen);
        const reversals = [{ from: marks.base, to: theirs, ...WHOLE }];
        return this.#restore(
          opened,
          { workspace, event, reversals, isTrial: dryRun },
          { ...marks, base: theirs, kept },
        );
      }
      const set = await ChangeSet.of(objects, [{ before: real ? theirs : marks.origin, after: theirs }], []);
      const { files, more } = await set.summary();
      const told: Restored = { type: "restored", id: crypto.randomUUID(), ...event, files, refs: [], more, branch };
      if (dryRun) return told;
      if (branch !== undefined) {
        const first = (opened.history.marks as DraftMarks).origin;
        const [top = workspace] = this.draft.roots;
        const message = this.session.title ?? `The draft of ${this.session.name}`;
        const { makeBranch } = await import("./branch.ts");
        const made = await makeBranch(objects, { name: branch, top, message, first, now, ...marks, ...chosen, paths });
        Object.assign(told, { refs: [made.ref], notices: [...new Set(made.notices)] });
        await this.others.announce(told);
      }
      if (!isSame(kept.tree, marks.kept.tree) || written.length > 0) await note(opened, told, now, { ...marks, kept });
      return told;
    });
  }

  /** Brings what the real folder has gained into the draft, and leaves conflicts there to be resolved. */
  refresh(): Promise<Restored> {
    return this.#change("refresh", false, true, async (opened) => {
      const [now, real] = [await this.#take(this.#folder), await takeCheckpoint(this.#store, this.session.workspace)];
      const { wanted, marks, notices } = await refreshed(opened.objects, opened.marks, now, real.checkpoint);
      for (const [path] of await writtenSince(real, () => madeAt(opened)))
        notices.push(`No checkpoint holds ${toText(inWorkspace(path))}, so your changes to it have not come.`);
      const event = { action: "refresh" as const, runs: [], notices, conflicts: marks.unresolved.map(toText) };
      const isIdle = isSame(marks.base.tree, opened.marks.base.tree);
      const reversals = [{ from: now, to: wanted, ...WHOLE }];
      return this.#restore(opened, { workspace: this.#folder, event, reversals, isTrial: isIdle }, marks);
    });
  }

  /** Takes back the last `apply` or `refresh`. Gives nothing if a run has changed something since. */
  async undo({ paths: given, force, dryRun = false }: UndoChoice): Promise<Restored | undefined> {
    const paths = pathsIn(this.session.workspace, given);
    const lastOf = (history: SessionHistory): Restore | undefined => {
      const last = history.restores.findLast((one) => isPassage(one) && !undoneOf(history, one).includes(""));
      const runs = new SessionHistory(this.#store, this.session.key);
      const span = runs.spans.findLast((one) => !runs.undonePaths(one).includes(""));
      return last && last.from.at > (span?.after.at ?? 0) ? last : undefined;
    };
    if (!(await this.#open(async ({ history }) => history.unfinished ?? lastOf(history)))) return undefined;
    return this.#change("undo", dryRun, true, async (opened) => {
      const { objects, history, marks } = opened;
      const last = lastOf(history);
      if (!last?.marks) return undefined;
      const { from, to, event, marks: then } = last;
      const back = (name: "origin" | "base" | "kept"): Promise<Checkpoint> =>
        withPathsOf(objects, marks[name], then.before[name], paths);
      const isWhole = paths.includes("");
      const { unresolved } = isWhole ? then.before : marks;
      const plan = {
        ...{
          workspace: toText(from.workspace),
          force,
          isTrial: dryRun,
          runs: [event.id],
          paths: isWhole ? undefined : paths,
        },
        event: { action: "undo" as const, of: event.action as Transfer, runs: [], notices: [] },
        reversals: [{ from: to, to: from, paths, except: undoneOf(history, last), usersMoves: [] }],
      };
      return this.#restore(opened, plan, {
        origin: await back("origin"),
        base: await back("base"),
        kept: await back("kept"),
        unresolved,
      });
    });
  }

  /** Gives nothing unless the last `undo` was of an `apply` or a `refresh`. */
  async redo({ force, dryRun = false }: UndoChoice): Promise<Restored | undefined> {
    const lastOf = ({ restores }: SessionHistory): Restore | undefined => {
      const [last, ofRuns] = [restores, new SessionHistory(this.#store, this.session.key).restores].map((all) =>
        all.at(-1),
      );
      return last?.event.of && last.from.at > (ofRuns?.from.at ?? 0) ? last : undefined;
    };
    if (!(await this.#open(async ({ history }) => lastOf(history)))) return undefined;
    return this.#change("redo", dryRun, true, async (opened) => {
      const last = lastOf(opened.history);
      if (!last?.marks) return undefined;
      const event = { action: "redo" as const, of: last.event.of, runs: [], notices: [] };
      const plan = { workspace: toText(last.from.workspace), force, isTrial: dryRun, event };
      return this.#restore(
        opened,
        { ...plan, reversals: [{ from: last.to, to: last.from, ...WHOLE }] },
        last.marks.before,
      );
    });
  }

  #restore(
    { objects, history, marks: before }: Opened,
    plan: Omit<RestorePlan, "runs" | "force"> & Partial<RestorePlan>,
    after: DraftMarks,
  ): Promise<Restored> {
    const whole = { ...plan, runs: plan.runs ?? [], force: plan.force ?? false, marks: { before, after } };
    return restore(objects, history, whole, this.others.announce);
  }

  /** One that was stopped halfway is finished first. If it was of the same kind, that is all. */
  #change<T>(
    action: Restored["action"],
    isTrial: boolean,
    needsFolder: boolean,
    work: (opened: Opened) => Promise<T>,
  ): Promise<T | Restored> {
    const { context, session, others } = this;
    return this.#open(async (opened) => {
      const { objects, history } = opened;
      if (!existsSync(session.workspace))
        throw new Refusal(`The workspace ${session.workspace} is not a folder. Restore it.`);
      for (const folder of [this.#folder, ...(needsFolder ? [session.workspace] : [])])
        await refuseIfChanging(context, folder, others.isAtWork);
      // What a check writes is there until it has ended, and is not the agent's.
      if (this.draft.race && others.isAtWork(session) && (await context.ledger.work.openRuns(session.name)).length > 0)
        throw new Busy(`The run of ${session.name} has not ended. Let it end, or run: gangway cancel ${session.name}`);
      forgetVerdict(context, this.#folder);
      // What a `refresh` brings is no work of a job's. Undone as such, it would be deleted from the folder by `apply`.
      const ofRuns = new SessionHistory(this.#store, session.key);
      if (ofRuns.open && asideOf(ofRuns.open.run)) await closeSpan(objects, ofRuns, ofRuns.open);
      const { unfinished } = history;
      if (unfinished && isTrial) return unfinished.event;
      const finished = unfinished && (await finish(objects, history, unfinished, others.announce));
      return finished?.action === action && needsFolder ? finished : work({ ...opened, marks: marksOf(history) });
    });
  }

  #changeSet<T>(
    given: string[] | undefined,
    show: (set: ChangeSet, written: Taken["skipped"]) => Promise<T>,
  ): Promise<T> {
    const paths = pathsIn(this.session.workspace, given);
    return this.#open(async (opened) => {
      const { objects, marks } = opened;
      const taken = await takeCheckpoint(this.#store, this.#folder);
      const written = await writtenSince(taken, () => madeAt(opened));
      const step = {
        before: marks.origin,
        after: taken.checkpoint,
        counts: (path: string): boolean => isAmong(path, paths),
      };
      const set = await ChangeSet.of(objects, [step], hiddenIn(this.context, this.#folder));
      return show(
        set,
        written.filter(([path]) => step.counts(inWorkspace(path))),
      );
    });
  }

  #open<T>(work: (opened: Opened) => Promise<T>): Promise<T> {
    const store = this.#store;
    if (!existsSync(this.#folder))
      throw new Refusal(`The draft of ${this.session.name} is not on this machine, or has been deleted.`);
    return store.locked(() =>
      Objects.using(store, (objects) => {
        const history = new SessionHistory(store, draftKey(this.draft.id));
        if (!history.marks)
          throw new Refusal(`The checkpoints of this draft have been deleted. Its files are in ${this.#folder}`);
        return work({ objects, history, marks: marksOf(history) });
      }),
    );
  }

  async #take(folder: string): Promise<Checkpoint> {
    return (await takeCheckpoint(this.#store, folder)).checkpoint;
  }
}

function marksOf({ restores, marks }: SessionHistory, time: number = Infinity): DraftMarks {
  return restores.findLast(({ isDone, from }) => isDone && from.at < time)?.marks?.after ?? (marks as DraftMarks);
}

function madeAt({ history }: Opened): number {
  return (history.marks as DraftMarks).origin.at;
}

/** A large ignored folder counts as a build's once an `apply` has named it, as a small one does. */
async function wouldLose(opened: Opened, taken: Taken): Promise<boolean> {
  const { objects, marks } = opened;
  const [{ kept, origin }, now] = [marks, taken.checkpoint];
  const { files, skipped, repositories } = await compare(objects, kept, now);
  if (files.length + skipped.length + (await refChanges(repositories, kept)).length > 0) return true;
  if ((await setAside(objects, (await compare(objects, origin, now)).repositories, now)).length > 0) return true;
  return (await writtenSince(taken, (why) => (why === LARGE_AND_IGNORED ? kept.at : madeAt(opened)))).length > 0;
}

/** An `apply` or a `refresh` that has changed files. */
function isPassage({ event, from, to }: Restore): boolean {
  return !event.of && !isSame(from.tree, to.tree);
}

function undoneOf(history: SessionHistory, { event, from }: Restore): string[] {
  return history.undonePaths({ run: event.id, before: from });
}

/** Moves the marks, where no file is to change. */
async function note(
  { objects, history, marks: before }: Opened,
  event: Restored,
  now: Checkpoint,
  after: DraftMarks,
): Promise<void> {
  await objects.save(objects.store.packs, true);
  const done: Restore = { from: now, to: now, runs: [], upTo: 0, event, isDone: false, marks: { before, after } };
  history.restores.push(done);
  history.conclude(done);
  history.save();
}
