import { setTimeout as sleep } from "node:timers/promises";
import { ApiError, RETRY_SECONDS } from "../core/api-error.ts";
import { LIMITS } from "../core/limits.ts";
import { Locks } from "../core/locks.ts";
import { countByOwner, isBelowShare } from "../core/shares.ts";
import { type Admission, admit } from "../launch/admission/admission.ts";
import { unheldHostRules } from "../launch/admission/host-rules.ts";
import { type LaunchRequest, workspaceFor } from "../launch/admission/request.ts";
import type { Context } from "../launch/context.ts";
import type { LiveSession } from "../run/live-session.ts";
import { fromStored, isSameLaunch, toStored } from "../run/request.ts";
import { type AgentModels, installedModels } from "../setup/models.ts";
import type { Holder, HolderOptions } from "./holder.ts";
import { KnownKeys } from "./known-keys.ts";
import type { DueRun, Placed, Placement, Readiness } from "./placement.ts";
import { Slots } from "./slots.ts";

/** The sessions that this process holds. No run that is placed here depends on the request or the job that began it. */
export class LocalPlacement implements Placement {
  readonly slots: Slots;
  readonly keys: KnownKeys;
  /** Set by a server, whose agents take slots and stay warm. It hears of trouble that no request is there to hear of. */
  report: ((error: unknown, session?: string) => void) | undefined;
  readonly #holders = new Set<Holder>();
  /** Those that `place` has opened, which no client will close. */
  readonly #placed = new Map<string, Holder>();
  /** A server's config can change, and an agent keeps the keys, mounts and hosts that it was admitted with. */
  readonly #admittedUnder = new WeakMap<Holder, Context["config"]>();
  /** By session, the owner of each run that is being placed. */
  readonly #placing = new Map<string, string>();
  readonly #locks = new Locks();

  constructor(
    private readonly context: Context,
    private readonly closing: AbortSignal,
  ) {
    this.keys = new KnownKeys(context);
    this.slots = new Slots(context.config.serve.maxAgents, () => this.#sessions);
  }

  /** How many more runs could have an agent at once. Below zero, that many wait. */
  get room(): number {
    const working = this.#sessions.filter(({ run }) => run && !run.isParked).length;
    return this.context.config.serve.maxAgents - working - this.#placing.size;
  }

  get #sessions(): LiveSession[] {
    return [...this.#holders].map(({ live }) => live);
  }

  /** The holder that has this session's open run. */
  holding(name: string): Holder | undefined {
    return [...this.#holders].find((holder) => holder.name === name && holder.live.run);
  }

  /** Nothing is started or stored until it is first used. Most commands hold no session, so the code is loaded only now. */
  async open(name: string, admission: Admission, options: HolderOptions): Promise<Holder> {
    const { Holder } = await import("./holder.ts");
    const rules = [...this.context.config.rules, ...options.policy.rules];
    const notices = [...admission.notices, ...unheldHostRules(rules, admission)];
    const holder = new Holder(this.context, name, { ...admission, notices }, options);
    this.#holders.add(holder);
    void holder.closed.promise.then(() => this.#holders.delete(holder));
    return holder;
  }

  async agents(): Promise<{ models: AgentModels }[]> {
    return installedModels(this.context).map((models) => ({ models }));
  }

  async prove(launch: LaunchRequest): Promise<undefined> {
    await admit(this.context, launch, this.closing);
  }

  place(due: DueRun, store: (ready: Readiness) => Promise<boolean>): Promise<Placed | undefined> {
    const { session: name, served, isNew } = due;
    return this.#locks.hold(name, async () => {
      const owner = served?.owner ?? "";
      const open = isNew?.maxRuns ? await this.context.ledger.registry.openRunCount(owner) : 0;
      if (isNew?.maxRuns && open - isNew.replaces >= isNew.maxRuns) throw ApiError.tooManyRuns(isNew.maxRuns);
      if (isNew) this.#checkQueue(owner);
      this.#placing.set(name, owner);
      try {
        const holder = await this.#holderFor(due, owner);
        if (!holder || !(await store({ secrets: holder.live.journal.secrets }))) return undefined;
        const here = await holder.resume(due.id);
        here?.ended.catch((error) => this.report?.(error, name));
        return { here };
      } finally {
        this.#placing.delete(name);
      }
    });
  }

  /** Stops a session's idle agent. */
  async release(name: string): Promise<void> {
    const holder = this.#placed.get(name);
    if (!holder || holder.isBusy || this.#placing.has(name)) return;
    this.#placed.delete(name);
    await holder.close();
  }

  /** Lets go of sessions with no agent, and of those that another process has had since. */
  async tidy(): Promise<void> {
    this.slots.reclaim();
    const idle = [...this.#placed.values()].filter(({ isBusy }) => !isBusy);
    // Whoever claims a session removes the rows of its other launches.
    const current = await this.context.ledger.recordedLaunches(
      idle.flatMap(({ live }) => live.supervisor.launch?.id ?? []),
    );
    const spent = async ({ name, live: { supervisor, journal } }: Holder): Promise<void> => {
      const isWarm = supervisor.launch && (current.has(supervisor.launch.id) || (await journal.isCurrent()));
      if (!isWarm) await this.release(name);
    };
    await Promise.all(idle.map(spent));
  }

  /** Lets runs finish for a time. Those that wait for a person are left waiting, for another process. */
  async drain(limitMs: number, hurry: AbortSignal): Promise<void> {
    const deadline = Date.now() + limitMs;
    while (this.#placing.size > 0 || [...this.#holders].some(({ isBusy }) => isBusy)) {
      for (const { run, approvals } of this.#sessions) if (approvals.tickets.length > 0) run?.park(true);
      const isLeaving = this.#sessions.some(({ run }) => run?.isParked);
      if (hurry.aborted || (Date.now() > deadline && !isLeaving)) return;
      await sleep(LIMITS.ledgerPollMs);
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.#holders].map((holder) => holder.close()));
  }

  /** The warm one, if it was admitted for the same launch and config. Nothing while one for another launch has work. */
  async #holderFor(
    { session: name, request, isUnattended, signal }: DueRun,
    owner: string,
  ): Promise<Holder | undefined> {
    const { context } = this;
    const { wanted, ...policy } = request;
    const warm = this.#placed.get(name);
    const isCurrent = warm && (warm.isBusy || this.#admittedUnder.get(warm) === context.config);
    if (isCurrent && isSameLaunch(toStored(warm.live.admission.wanted, context.env), wanted)) return warm;
    if (warm?.isBusy) return undefined;
    this.#placed.delete(name);
    await warm?.close();
    workspaceFor({}, wanted);
    const { config } = context;
    const admission = await admit(context, fromStored(wanted, context.env), signal ?? this.closing);
    const takeSlot = async (session: LiveSession, interrupted: AbortSignal): Promise<() => void> => {
      const release = await this.slots.take(session, owner, interrupted);
      return () => {
        release();
        this.#leaveParked();
      };
    };
    const serving = this.report && { idleMs: context.config.idleMs, inFleet: this.#inFleet, takeSlot };
    const holder = await this.open(name, admission, { policy, isAttended: !isUnattended, idleMs: 0, ...serving });
    this.#placed.set(name, holder);
    this.#admittedUnder.set(holder, config);
    return holder;
  }

  get #inFleet(): boolean {
    return this.context.ledger.queue !== undefined;
  }

  /** A run that waits for a person takes no place. A token below its share gets in, however full others have made it. */
  #checkQueue(owner: string): void {
    const { maxAgents, maxQueued } = this.context.config.serve;
    const waiting = this.#sessions.filter(({ run, approvals }) => run && !run.isParked && approvals.tickets.length > 0);
    const queued = -this.room - waiting.length;
    if (queued < maxQueued) return;
    if (isBelowShare(countByOwner([...this.slots.queuedBy, ...this.#placing.values()]), owner, maxQueued)) return;
    throw new ApiError(429, `${maxAgents} agents are busy, and ${queued} runs are queued.`, RETRY_SECONDS);
  }

  /** Leaves runs whose agents are stopped to the ledger: in a fleet all, so that any worker with room can go on. */
  #leaveParked(): void {
    const parked = this.#sessions.filter(({ run, supervisor }) => run?.isParked && !supervisor.launch);
    for (const { run } of parked.slice(this.#inFleet ? 0 : LIMITS.parkedRuns)) run?.park(true);
  }
}
