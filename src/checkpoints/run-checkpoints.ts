import { relative } from "node:path";
import type { WorkspaceChanges } from "../core/changes.ts";
import type { EventBody } from "../core/events.ts";
import { messageOf } from "../core/failure.ts";
import { isInside } from "../core/paths.ts";
import type { Selection } from "../core/selection.ts";
import type { Setting } from "../launch/context.ts";
import { folderWorkedIn } from "../launch/draft-place.ts";
import { ChangeSet } from "./changes.ts";
import { draftKey, SessionHistory } from "./history.ts";
import { FILES } from "./layout.ts";
import { child, isBelow, toBytes } from "./names.ts";
import { Objects } from "./objects.ts";
import { closeSpan } from "./spans.ts";
import { CheckpointStore, LockLost } from "./store.ts";
import { type Taken, takeCheckpoint } from "./take.ts";
import { tidyStore } from "./upkeep.ts";

export interface CheckpointedRun {
  id: string;
  /** Of its session. */
  key: string;
  workspace: string;
  selection: Selection;
  furtherFolders?: string[];
}

/** One run's checkpoints. A folder that cannot have them gets a notice, and never fails the run. */
export class RunCheckpoints {
  readonly #store: CheckpointStore;
  #begun: Promise<void> | undefined;
  #trouble: string | undefined;
  #hasGrown = false;
  /** What the open checkpoint does not hold. */
  #skipped: Taken["skipped"] | undefined;

  constructor(
    setting: Setting,
    private readonly run: CheckpointedRun,
    private readonly record: (event: EventBody) => void,
    /** Whether this process still has the session. If not, the open span is its successor's. */
    private readonly isCurrent: () => Promise<boolean>,
  ) {
    this.#store = CheckpointStore.of(setting, run.workspace);
  }

  /** A draft cannot do without them. */
  static areOn({ config }: Setting, { draft }: Selection): boolean {
    return config.checkpoints.isOn || draft !== undefined;
  }

  /** Whether any process has taken its first checkpoint, where this one can see it. */
  get hasBegun(): boolean {
    return SessionHistory.keysIn(this.#store).includes(this.run.key);
  }

  /** Comes before the agent works. `folder` is the session's. It never rejects. */
  begin(folder: string, signal: AbortSignal): Promise<void> {
    const { id: run, selection } = this.run;
    const workspace = folderWorkedIn(this.#store.setting, this.run);
    const begin = async (objects: Objects, history: SessionHistory): Promise<void> => {
      const { open } = history;
      const drafts = selection.draft ? [new SessionHistory(this.#store, draftKey(selection.draft.id))] : [];
      for (const one of [history, ...drafts]) {
        const { unfinished } = one;
        if (unfinished?.from.workspace === toBytes(workspace))
          await (await import("./restore.ts")).finish(objects, one, unfinished, async (event) => this.record(event));
      }
      if (open) await closeSpan(objects, history, open);
      const { checkpoint, skipped } = await takeCheckpoint(this.#store, workspace, signal);
      history.open = { run, folder, before: checkpoint };
      this.#skipped = skipped;
    };
    this.#begun ??= this.#withHistory(begin, signal).catch((error) =>
      signal.aborted ? undefined : this.#giveUp(error),
    );
    return this.#begun;
  }

  /** Comes when the agent has stopped working, or after its holder has died. It gives all of the run's changes so far. */
  async end(): Promise<WorkspaceChanges> {
    const { id, workspace, furtherFolders = [] } = this.run;
    await this.#begun;
    this.#begun = undefined;
    this.#skipped = undefined;
    const end = async (objects: Objects, history: SessionHistory): Promise<WorkspaceChanges> => {
      const { open } = history;
      const taken: Partial<Taken> = open?.run === id ? await closeSpan(objects, history, open) : {};
      this.#hasGrown = open?.run === id;
      const spans = history.spans.filter(({ run }) => run === id);
      return (await ChangeSet.of(objects, spans, [])).summary(taken.skipped);
    };
    const changes = this.#trouble ? undefined : await this.#withHistory(end).catch((error) => this.#giveUp(error));
    const further = furtherFolders
      .filter((path) => !isInside(path, workspace) && !this.run.selection.draft)
      .map((path) => ({ path, why: "it is outside the workspace" }));
    if (changes) return { ...changes, skipped: [...changes.skipped, ...further] };
    return { files: [], refs: [], skipped: [{ path: ".", why: this.#trouble ?? "" }] };
  }

  /** Why a change that is made now to this file of the workspace could not be undone. */
  uncovered(path: string): string | undefined {
    const inTree = child(FILES, toBytes(relative(this.run.workspace, path)));
    return this.#skipped ? this.#skipped.find(([one]) => isBelow(inTree, one))?.[1] : "there is no checkpoint";
  }

  /** Keeps the store small. It can take a while, so it comes after the run's end is stored. */
  async tidy(): Promise<void> {
    if (this.#hasGrown) await tidyStore(this.#store).catch(() => {});
  }

  #withHistory<T>(work: (objects: Objects, history: SessionHistory) => Promise<T>, signal?: AbortSignal): Promise<T> {
    const store = this.#store;
    const fenced = async (): Promise<T> => {
      if (!(await this.isCurrent())) throw new Error("another Gangway process has taken over the session");
      return Objects.using(store, (objects) => work(objects, new SessionHistory(store, this.run.key)));
    };
    // All of it can be done again, as after a kill, by a process that was stopped for too long to keep the lock.
    return store
      .locked(fenced, signal)
      .catch((error) => (error instanceof LockLost ? store.locked(fenced, signal) : Promise.reject(error)));
  }

  async #giveUp(error: unknown): Promise<undefined> {
    this.#trouble = messageOf(error).replace(/\.$/, "");
    const note = async (_: Objects, history: SessionHistory): Promise<boolean> => {
      const { open } = history;
      if (open?.run === this.run.id) return true;
      // An earlier run that still lacks its last checkpoint would get this one's changes for its own.
      if (open) history.lose(open.run);
      // Otherwise `undo` would take back the run before it.
      history.lose(this.run.id);
      history.save();
      history.open = undefined;
      return false;
    };
    const hasFirst = await this.#withHistory(note, AbortSignal.abort()).catch(() => false);
    const mend = hasFirst ? " Mend that before the next run, and it can be." : "";
    this.record({
      type: "notice",
      text: `This run cannot be undone: ${this.run.workspace} has no checkpoint. Cause: ${this.#trouble}.${mend}`,
    });
  }
}
