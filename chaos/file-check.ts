import { checkRepository, filesOf, type State, stateOf, type User } from "./user.ts";

const TRIES = 40;
/** What `apply` brings. An ignored file comes only when it is named. */
const APPLIED = /^file (journal\.txt|shared\/.*\.txt)$/;

export type Verb = "diff" | "undo" | "redo" | "apply";

export interface Outcome {
  /** Gangway has said that it has done it. */
  isDone: boolean;
  /** Something has been done that must finish it, if it had begun. */
  isSettled?: boolean;
  said: string;
}

export interface Client {
  /** Tries once, under whatever faults. */
  perform(verb: Verb, run: number | undefined, tries: number): Promise<Outcome>;
  draftFolder(): Promise<string | undefined>;
  /** Resolves once every frozen process has woken and ended. */
  wake?(): Promise<void>;
}

/** The invariant that nothing of the user's is lost. It knows what the folder must hold, and throws if it does not. */
export class FileCheck {
  /** The steps after which the folder was as it had to be. */
  readonly checked: string[] = [];
  #last: State = new Map();

  constructor(
    readonly user: User,
    private readonly isDraft: boolean,
    private readonly client: Client,
  ) {}

  /** `work` makes the runs from `firstRun` on, and sees them to their end. Then all is taken back, and done again. */
  async episode(firstRun: number, work: () => Promise<void>): Promise<void> {
    const { user, isDraft } = this;
    // In a draft's folder, that would be a conflict.
    if (!isDraft && this.#last.size > 0) await user.share();
    const before = await stateOf(user.folder);
    await work();
    const ran = isDraft ? before : await stateOf(user.folder);
    for (const name of ran.keys()) if (name.startsWith("litter")) ran.delete(name);
    await this.#expect(isDraft ? "runs in a draft" : "runs", ran);
    await user.useGit();
    await this.#reach("diff", ran, ran);
    const after = isDraft ? await this.#applied(before) : ran;
    this.#last = after;
    if (this.#differences(before, this.#withOwn(after), true).length === 0) return;
    if (isDraft) await this.#reach("apply", before, after);
    await this.#reach("undo", after, before, isDraft ? undefined : firstRun);
    await this.#reach("redo", before, after);
    await this.client.wake?.();
    await this.#expect("rest", after);
  }

  /** At the end of a round. */
  async unchanged(): Promise<void> {
    await this.#expect("the last run", this.#last);
    await checkRepository(this.user.folder);
  }

  /** As a user would, it gives the command again until the folder is right. */
  async #reach(verb: Verb, from: State, to: State, run?: number): Promise<void> {
    const isUndone = verb === "undo" && !this.isDraft;
    for (let tries = 0; ; tries++) {
      const { isDone, isSettled, said } = await this.client.perform(verb, run, tries);
      const now = await stateOf(this.user.folder);
      const wrong = this.#differences(to, now, isUndone);
      if (wrong.length === 0 && (isDone || verb !== "diff")) return void this.checked.push(verb);
      if (isDone) throw new Error(`files: after ${verb}, ${wrong.join("; ")}`);
      if (isSettled && this.#differences(from, now, true).length > 0)
        throw new Error(`files: ${verb} is half done: ${wrong.join("; ")}`);
      if (tries === TRIES) throw new Error(`files: ${verb} cannot be finished: ${said}: ${wrong.join("; ")}`);
    }
  }

  async #expect(step: string, wanted: State): Promise<void> {
    const wrong = this.#differences(wanted, await stateOf(this.user.folder), false);
    if (wrong.length > 0) throw new Error(`files: after ${step}, ${wrong.join("; ")}`);
    this.checked.push(step);
  }

  async #applied(real: State): Promise<State> {
    const folder = await this.client.draftFolder();
    if (!folder) return real;
    const brought = [...filesOf(folder)].filter(([name]) => APPLIED.test(name));
    return new Map([...[...real].filter(([name]) => !APPLIED.test(name)), ...brought]);
  }

  #withOwn(state: State): State {
    return new Map([...state, ...this.user.own]);
  }

  #differences(state: State, now: State, isUndone: boolean): string[] {
    const wanted = this.#withOwn(state);
    const show = (value: string | undefined) => (value === undefined ? "absent" : JSON.stringify(value));
    return [...new Set([...wanted.keys(), ...now.keys()])]
      .filter((name) => now.get(name) !== wanted.get(name))
      .filter((name) => !(isUndone && name.startsWith("file during/") && !now.has(name)))
      .map((name) => `${name} is ${show(now.get(name))}, and must be ${show(wanted.get(name))}`);
  }
}
