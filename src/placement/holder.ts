import { existsSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import type { Command, Reply } from "../core/commands.ts";
import { type Content, toMessage } from "../core/content.ts";
import type { RunEnded } from "../core/events.ts";
import { Cancelled, Refusal } from "../core/failure.ts";
import type { RunPolicy } from "../core/run-policy.ts";
import type { Menus } from "../core/selection.ts";
import { type Deferred, deferred } from "../core/waiting.ts";
import type { Admission } from "../launch/admission/admission.ts";
import type { Context } from "../launch/context.ts";
import { draftFolder } from "../launch/draft-place.ts";
import type { LaunchPlace } from "../launch/launch.ts";
import { closing, OVERTAKEN } from "../run/endings.ts";
import { type LiveOptions, LiveSession } from "../run/live-session.ts";
import { originOf, storedPrompt } from "../run/opening.ts";
import { policyOf, requestOf, toStored } from "../run/request.ts";
import { LiveRun } from "../run/run.ts";
import type { Held, LeftRun } from "./claims.ts";
import { withClaim } from "./lease.ts";

export interface HolderOptions extends LiveOptions {
  /** Where a session that is new was begun. */
  origin?: string;
  inFleet?: boolean;
  /** Another process has a run in this session, and ours waits for it. */
  onWait?(): void;
  /** A run that an earlier process left goes before a new prompt. Without this, nobody attends it. */
  onRecovered?(run: HeldRun): void;
  /** Waits until an agent may run, and gives what frees its place. */
  takeSlot?(session: LiveSession, signal: AbortSignal): Promise<() => void>;
}

/** A run that this process has taken up. */
export interface HeldRun {
  id: string;
  holder: Holder;
  /** Of its session, which may have been deleted and made again since another run. */
  key: string;
  /** What it causes here comes after this position. */
  afterSeq: number;
  /** `undefined` if it was left waiting. Rejects only if that could not be stored. */
  ended: Promise<RunEnded | undefined>;
}

/** Work that has a claim of its own, or waits for one. */
interface Claimant {
  cancel: AbortController;
  /** For a prompt: resolves when it has become a run, or never will. */
  begun?: Promise<unknown>;
}

/** One session as this process holds it. Its prompts take turns, each under a claim of its own. */
export class Holder {
  readonly live: LiveSession;
  /** Resolves once it has stored its last event. */
  readonly closed: Deferred<void> = deferred();
  readonly #claimants = new Set<Claimant>();
  #queue: Promise<unknown> = Promise.resolve();
  #closing: Promise<void> | undefined;

  constructor(
    private readonly context: Context,
    readonly name: string,
    admission: Admission,
    private readonly options: HolderOptions,
  ) {
    this.live = new LiveSession(context, name, admission, options);
  }

  get isBusy(): boolean {
    return this.#claimants.size > 0;
  }

  /** Stores the session, unless it exists. */
  readonly make = async (): Promise<void> => {
    const { ledger } = this.context;
    const { workspace, selection } = this.live.admission;
    if (!selection.draft) await ledger.createSession(this.name, workspace, selection, this.options.origin);
    else if (!(await ledger.session(this.name))) throw new Refusal(`The draft ${this.name} has been deleted.`);
  };

  /** Begins a run after the session's earlier ones. Resolves once its input is stored. `terms` hold for it alone. */
  prompt(content: Content, id?: string, terms?: Partial<RunPolicy>): Promise<HeldRun> {
    const { live, options } = this;
    const policy = { ...options.policy, ...terms };
    const accepted = deferred<HeldRun>();
    const work = async (
      { open, claim }: Held,
      place: LaunchPlace,
      signal: AbortSignal,
    ): Promise<RunEnded | undefined> => {
      const notice = open && (await this.#makeWay(open, content, place, signal));
      signal.throwIfAborted();
      const run = new LiveRun(crypto.randomUUID(), policy, options.isAttended, {
        name: "queued",
        origin: { from: "prompt" },
      });
      const wanted = toStored(live.admission.wanted, this.context.env);
      const request = { ...policy, wanted, firstMessage: live.inbox.nextPosition };
      live.journal.record(run.id, { type: "input", ...toMessage(content), delivery: "prompt", ...(id && { id }) });
      const stored = live.journal.commit({ run: { id: run.id, terms: request } });
      stored
        .then((events) =>
          accepted.resolve({
            id: run.id,
            holder: this,
            key: claim.key,
            afterSeq: (events.at(-1)?.seq ?? 1) - 1,
            ended,
          }),
        )
        .catch(accepted.reject);
      const prompt = async (): Promise<{ content: Content; notice?: string }> => ({ content, notice });
      return live.drive(run, request, { place, prompt, releases: true, takeSlot: this.#takeSlot });
    };
    const ended = this.#inTurn(work, { make: this.make, begun: accepted.promise.catch(() => {}) });
    ended.catch(accepted.reject);
    return accepted.promise;
  }

  /** Goes on with a stored run that waits for no answer. Gives nothing if another process has taken it up. */
  resume(run: string): Promise<HeldRun | undefined> {
    const begun = deferred<HeldRun | undefined>();
    const work = async ({ open }: Held, place: LaunchPlace, signal: AbortSignal): Promise<unknown> =>
      open?.id === run && open.tickets.length === 0 && this.#goOn(open, place, signal, true, begun.resolve);
    const onWait = (): never => {
      throw new Cancelled();
    };
    this.#inTurn(work, { onWait }).then(
      () => begun.resolve(undefined),
      (error) => (error instanceof Cancelled ? begun.resolve(undefined) : begun.reject(error)),
    );
    return begun.promise;
  }

  /**
   * Starts and configures the agent with no prompt, on `admission` if that is given. A refusal changes nothing.
   * `adopts` is the agent's own id of a conversation that the session is to continue.
   */
  prepare(admission?: Admission, adopts?: string): Promise<Menus> {
    const { live, make } = this;
    return this.#inTurn((_, place, signal) => live.prepare(admission ?? live.admission, { ...place, adopts }, signal), {
      make,
    });
  }

  /** For another command's prompts. The agent stays if it can serve them. */
  async reopen(admission: Admission, { policy, isWatched }: HolderOptions): Promise<this> {
    Object.assign(this.options, { policy, isWatched });
    await this.live.switchTo(admission);
    return this;
  }

  /** A command of its own client's, which also reaches the prompts that wait their turn here. */
  async apply(command: Command): Promise<Reply | undefined> {
    if (command.verb === "cancel") for (const { cancel } of this.#claimants) cancel.abort(new Cancelled());
    for (const { begun } of command.verb === "message" ? [...this.#claimants] : [])
      if (!this.live.run?.takesMessages) await begun;
    return this.live.apply(command);
  }

  /** Cancels what runs. Nobody has asked for that, so queued messages stay for the next run. */
  breakOff(): void {
    for (const { cancel } of this.#claimants) cancel.abort(new Cancelled());
    this.live.run?.interrupt({ outcome: "cancelled" });
  }

  close(): Promise<void> {
    const close = async (): Promise<void> => {
      this.breakOff();
      await this.#queue;
      this.live.setIdle(false);
      await this.live.supervisor.retire();
      await this.live.journal.close();
    };
    this.#closing ??= close().finally(this.closed.resolve);
    return this.#closing;
  }

  readonly #takeSlot = async (signal: AbortSignal): Promise<(() => void) | undefined> =>
    this.options.takeSlot?.(this.live, signal);

  #inTurn<T>(
    work: (held: Held, place: LaunchPlace, signal: AbortSignal) => Promise<T>,
    { begun, ...how }: { make?(): Promise<unknown>; onWait?(): void; begun?: Promise<unknown> },
  ): Promise<T> {
    if (this.#closing) return Promise.reject(new Refusal(`The session ${this.name} is closed.`));
    const claimant = { cancel: new AbortController(), begun };
    const { signal } = claimant.cancel;
    const { inFleet, onWait } = this.options;
    const lease = { name: this.name, inFleet, onWait, signal, ...how };
    this.#claimants.add(claimant);
    const done = this.#queue
      .then(() => withClaim(this.live, lease, (held, place) => work(this.#checked(held), place, signal)))
      .finally(() => this.#claimants.delete(claimant));
    this.#queue = done.catch(() => {});
    return done;
  }

  /** The name may have gone to another session since this was opened, and a draft must never be taken for the folder. */
  #checked(held: Held): Held {
    const { draft } = this.live.admission.selection;
    if (held.record.selection.draft?.id !== draft?.id)
      throw new Refusal(`Another session has been made with the name ${this.name}. Open it again.`);
    if (draft && !existsSync(draftFolder(this.context, draft)))
      throw new Refusal(`The draft of ${this.name} is not on this machine, or has been deleted.`);
    return held;
  }

  /** Takes a run from the ledger through its next attempts. Without `onBegun`, nobody attends it. */
  async #goOn(
    open: LeftRun,
    place: LaunchPlace,
    signal: AbortSignal,
    releases: boolean,
    onBegun: ((run: HeldRun) => void) | undefined,
  ): Promise<RunEnded | undefined> {
    const { live, context } = this;
    const request = await requestOf(open);
    signal.throwIfAborted();
    const isAttended = this.options.isAttended && onBegun !== undefined;
    const run = new LiveRun(open.id, policyOf(request), isAttended, { name: "queued", origin: originOf(open) });
    const afterSeq = live.journal.lastSeq;
    const given = { place, prompt: () => storedPrompt(context.ledger, open), releases, takeSlot: this.#takeSlot };
    const ended = live.drive(run, request, given);
    onBegun?.({ id: run.id, holder: this, key: live.journal.claim?.key ?? "", afterSeq, ended });
    return ended;
  }

  /** Gets a run that an earlier holder left out of the way of a new prompt. Gives a notice for the new run. */
  async #makeWay(open: LeftRun, next: Content, place: LaunchPlace, signal: AbortSignal): Promise<string | undefined> {
    const { ledger } = this.context;
    const { journal } = this.live;
    const isUnsent = open.tickets.length === 0;
    const isRepeat = isUnsent && !open.resumes && isDeepStrictEqual((await storedPrompt(ledger, open)).content, next);
    if (isUnsent && !isRepeat && (await this.#goOn(open, place, signal, false, this.options.onRecovered)))
      return undefined;
    const ending = isRepeat
      ? ({ outcome: "cancelled", reason: "The same prompt was sent again." } as const)
      : OVERTAKEN.ending;
    for (const body of closing(await ledger.work.tickets({ session: this.name }), ending))
      journal.record(open.id, body);
    await journal.commit();
    return isRepeat ? undefined : OVERTAKEN.notice;
  }
}
