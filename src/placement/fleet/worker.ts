import { hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../../core/failure.ts";
import { LIMITS } from "../../core/limits.ts";
import { VERSION } from "../../core/version.ts";
import { within } from "../../core/waiting.ts";
import type { Context } from "../../launch/context.ts";
import { failureOf } from "../../launch/failures.ts";
import { Fence } from "../../launch/fence.ts";
import { abandonedFolders, removeFolder } from "../../launch/homes.ts";
import { thisProcess } from "../../launch/this-process.ts";
import { JobTaker } from "../../ledger/jobs.ts";
import type { JobPayload, Queue } from "../../ledger/queue.ts";
import { reap } from "../claims.ts";
import type { LocalPlacement } from "../local.ts";
import { dueRun } from "../placement.ts";
import { endUnheld } from "../unheld.ts";
import { type Advert, digest, tasksOf, thisMachine, volumeAt, warmTaskOf } from "./adverts.ts";
import { Prover } from "./proofs.ts";
import { beatMs, type Duty } from "./rota.ts";

/** This process as one of the fleet's workers: it says what it can run, and claims runs while it has room. */
export class Worker {
  /** Resolves once it has proved what it can, and takes jobs. */
  readonly ready: Promise<void>;
  readonly #prover: Prover;
  readonly #draining = new AbortController();
  readonly #closing = new AbortController();
  readonly #taking = new Set<string>();
  #advert: Advert;
  #taker: JobTaker | undefined;
  #proving: Promise<void> | undefined;
  #provedAt = 0;
  #lostAt = -Infinity;
  #sweptAt = -Infinity;
  #beating: Promise<void> | undefined;
  #wasFull = false;
  /** Runs are queued that no worker with a free slot has taken. */
  #isNeeded = false;

  constructor(
    private readonly context: Context,
    private readonly queue: Queue,
    private readonly local: LocalPlacement,
    private readonly report: (error: unknown, session?: string) => void,
  ) {
    context.fence = new Fence(context.config.leaseMs);
    this.#prover = new Prover(context, local.keys.proved, this.#draining.signal);
    this.#advert = {
      ...{ id: digest(thisProcess()), host: hostname(), pid: process.pid, version: VERSION },
      ...{ startedAt: new Date().toISOString(), isDraining: false, capacity: context.config.serve.maxAgents },
      ...{ places: [], agents: [], unproved: [], models: [] },
    };
    local.slots.onFree = () => this.#offerRoom();
    queue.onWake(thisProcess(), () => this.#taker?.nudge());
    this.ready = this.prove().then(() => {
      if (this.#draining.signal.aborted) return;
      const isFull = (): boolean => (this.#wasFull = this.#room <= 0);
      const take = (job: JobPayload): Promise<unknown> => within(this.#take(job), LIMITS.takeMs);
      this.#taker = new JobTaker(context.config.database, this.#tasks, { isFull, take, error: report });
      this.#beating = this.#beat();
    });
  }

  get advert(): Advert {
    return this.#advert;
  }

  /** An agent that waits for a person is stopped only for a run that has nowhere else to go. */
  get #room(): number {
    const { room, slots } = this.local;
    return room + (this.#isNeeded ? slots.reclaimable : 0);
  }

  get #tasks(): string[] {
    return [warmTaskOf(this.#advert), ...tasksOf(this.#advert)];
  }

  /** Finds anew what it can run, and says so. It never rejects. */
  prove(): Promise<void> {
    const prove = async (): Promise<void> => {
      const proofs = await this.#prover.prove();
      const places = [volumeAt(this.context.config.workspaces), thisMachine()];
      const before = this.#tasks;
      this.#advert = { ...this.#advert, ...proofs, places };
      if (before.some((task) => !this.#tasks.includes(task))) this.#lostAt = performance.now();
      this.#taker?.serve(this.#tasks);
      await this.#advertise();
    };
    this.#proving ??= prove()
      .catch((error) => void (this.#draining.signal.aborted || this.report(error)))
      .finally(() => {
        this.#proving = undefined;
        this.#provedAt = performance.now();
      });
    return this.#proving;
  }

  /** Removes what lost workers have left, in the tiers that this one has proved, and deleted sessions' homes. */
  async tidy({ reaps }: Duty): Promise<void> {
    const { context } = this;
    const couldYield = this.local.room <= 0 && this.local.slots.reclaimable > 0;
    this.#isNeeded = couldYield && (await this.queue.hasWaited(this.#tasks, LIMITS.slotHoldMs));
    this.#offerRoom();
    if (performance.now() - this.#sweptAt > LIMITS.homeSweepMs) {
      this.#sweptAt = performance.now();
      for await (const folder of abandonedFolders(context)) await removeFolder(folder);
    }
    for (const launch of reaps ? await context.ledger.workers.orphans() : []) {
      const isOurs = launch.holder === thisProcess();
      if (!isOurs && this.#advert.agents.some(({ tier }) => tier === launch.tier)) await reap(context, launch);
    }
  }

  /** Takes no more runs. */
  async drain(): Promise<void> {
    this.#draining.abort();
    this.#advert = { ...this.#advert, isDraining: true };
    await this.ready;
    await Promise.all([this.#taker?.close(), this.#proving, this.#advertise().catch(this.report)]);
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#beating;
    await this.context.fence?.close();
    await this.context.ledger.workers.retire(thisProcess()).catch(this.report);
  }

  #advertise(): Promise<void> {
    const { ledger, config } = this.context;
    const free = Math.max(this.local.room, 0);
    return ledger.workers.renew({ holder: thisProcess(), free, advert: this.#advert }, config.leaseMs);
  }

  async #beat(): Promise<void> {
    const { signal } = this.#closing;
    const everyMs = beatMs(this.context.config.leaseMs);
    while (await sleep(everyMs, true, { signal }).catch(() => false)) {
      await this.#advertise().catch(this.report);
      // What it has just lost, such as a key whose command failed once, may soon be back.
      const isLacking = this.#advert.agents.length === 0 || performance.now() - this.#lostAt < LIMITS.proofMs;
      const dueMs = isLacking ? LIMITS.proofRetryMs : LIMITS.proofMs;
      if (performance.now() - this.#provedAt > dueMs && !this.#advert.isDraining) void this.prove();
    }
  }

  #offerRoom(): void {
    if (this.#wasFull && this.#room > 0) this.#taker?.nudge();
  }

  /** A job that leads to no claim is offered again by the fleet's upkeep. */
  async #take({ session, run }: JobPayload): Promise<void> {
    const { context, local } = this;
    if (this.#taking.has(run) || local.holding(session)) return;
    this.#taking.add(run);
    try {
      const [open] = await context.ledger.work.openRuns(session);
      const isFit = (): boolean =>
        open?.id === run && !this.#advert.isDraining && this.#tasks.includes(open.task ?? "");
      if (!open || !isFit()) return;
      const place = async (): Promise<unknown> => local.place(await dueRun(context, open), async () => true);
      await place().catch(async (error) => {
        if (!(error instanceof Refusal)) throw error;
        // If this worker has lost what the run needs, another may have it. Otherwise the fault is the run's.
        await this.prove();
        if (isFit())
          await endUnheld(context, session, run, { outcome: "failed", failure: failureOf(error, "launching") });
      });
    } catch (error) {
      this.report(error, session);
    } finally {
      this.#taking.delete(run);
      this.#offerRoom();
    }
  }
}
