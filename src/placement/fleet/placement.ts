import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { ApiError, RETRY_SECONDS } from "../../core/api-error.ts";
import { Refusal } from "../../core/failure.ts";
import { LIMITS } from "../../core/limits.ts";
import { isBelowShare } from "../../core/shares.ts";
import { checkChoices } from "../../launch/admission/admission.ts";
import type { LaunchRequest } from "../../launch/admission/request.ts";
import type { Context } from "../../launch/context.ts";
import type { Queue } from "../../ledger/queue.ts";
import type { AgentModels } from "../../setup/models.ts";
import { realPath } from "../../workspace/files.ts";
import type { LocalPlacement } from "../local.ts";
import type { DueRun, Placed, Placement, Readiness } from "../placement.ts";
import { taskFor, thisMachine, volumeAt, warmTaskOf } from "./adverts.ts";
import { type Member, Roster } from "./roster.ts";
import type { Worker } from "./worker.ts";

/** Gives runs to the workers that share a PostgreSQL database. A run's job is stored with what it starts from. */
export class FleetPlacement implements Placement {
  readonly #roster: Roster;

  constructor(
    private readonly context: Context,
    private readonly queue: Queue,
    /** Gets the runs that are not for the fleet. */
    private readonly local: LocalPlacement,
    /** This process's part in it. A `command` only gives back runs that were the fleet's. */
    private readonly part: Worker | "server" | "command",
  ) {
    this.#roster = new Roster(context.ledger, typeof part === "string" ? undefined : part);
  }

  async agents(): Promise<{ models: AgentModels; providers: string[] }[]> {
    const adverts = (await this.#roster.members()).map(({ advert }) => advert);
    const proved = adverts.flatMap(({ agents }) => agents);
    const byAgent = new Map(adverts.flatMap(({ models }) => models).map((models) => [models.agent, models]));
    return [...byAgent].map(([agent, models]) => {
      return { models, providers: proved.flatMap((one) => (one.agent === agent ? one.providers : [])) };
    });
  }

  async prove(launch: LaunchRequest, borrowsLogin: boolean): Promise<string> {
    const place = volumeAt(this.context.config.workspaces);
    checkChoices(this.context, launch);
    await this.#roster.fitFor({ ...launch.selection, place, borrowsLogin });
    return place;
  }

  async place(due: DueRun, store: (ready: Readiness) => Promise<boolean>): Promise<Placed | undefined> {
    const orHere = (error: unknown): undefined => {
      if (this.part !== "command" || !(error instanceof Refusal || error instanceof ApiError)) throw error;
    };
    const ready = this.#takes(due) && (await this.#prepare(due).catch(orHere));
    if (!ready) return this.local.place(due, store);
    if (!(await store(ready))) return undefined;
    // The one that was woken may be full by now, or frozen. A warm one's job is passed on by the fleet's upkeep.
    if (ready.job?.wakes && !ready.job.warmTask) setTimeout(() => this.#offerToAll(due), LIMITS.firstOfferMs).unref();
    return {};
  }

  async #offerToAll({ id, session }: DueRun): Promise<void> {
    if (await this.queue.isOffered(id).catch(() => true)) this.queue.wakeAll(session);
  }

  /**
   * Workers prove only what the config offers now, so a server that has one runs the rest itself, as on SQLite: a
   * folder of its host's, or a session from before the config changed.
   */
  #takes({ served, request, wasQueued }: DueRun): boolean {
    const { selection, workspace } = request.wanted;
    if (typeof this.part === "string") return this.part === "server" || wasQueued;
    if (served?.workspace !== workspace) return false;
    const { catalog, sandbox, serve, workspaces } = this.context.config;
    const isOffered =
      selection.sandbox === (catalog.get(selection.agent)?.defaults?.sandbox ?? sandbox) &&
      serve.agents?.includes(selection.agent) !== false &&
      dirname(workspace) === realPath(workspaces);
    return isOffered || !existsSync(workspace);
  }

  async #prepare(due: DueRun): Promise<Readiness> {
    const { id: run, session, request, served, isNew } = due;
    const { ledger, config } = this.context;
    const needs = { ...request.wanted.selection, place: placeOf(due), borrowsLogin: request.borrowsLogin };
    const [fit, launches, load] = await Promise.all([
      this.#roster.fitFor(needs),
      ledger.launches(session),
      isNew && this.queue.load(),
    ]);
    const warm = fit.find(({ holder }) => launches.some((launch) => launch.holder === holder));
    const capacity = (await this.#roster.members()).reduce((sum, { advert }) => sum + advert.capacity, 0);
    const owner = served?.owner ?? "";
    const { maxQueued } = config.serve;
    if (load && load.open >= capacity + maxQueued && !isBelowShare(await this.queue.queuedByOwner(), owner, maxQueued))
      throw new ApiError(429, `All workers are busy, and ${load.queued} runs are queued.`, RETRY_SECONDS);
    // Only one, so that a run's cost does not grow with the fleet.
    const wakes = (warm ?? oneWithRoom(fit))?.holder;
    return {
      job: {
        run,
        owner,
        task: taskFor(needs),
        warmTask: warm && warmTaskOf(warm.advert),
        wakes,
        maxRuns: isNew?.maxRuns,
      },
      notice: load && load.open >= capacity ? "All workers are busy, so the run is queued." : undefined,
      secrets: await this.local.keys.all(request.wanted),
    };
  }
}

/** By chance, in proportion to their room, so that servers with the same old figures do not all choose the same. */
function oneWithRoom(workers: Member[]): Member | undefined {
  let slot = Math.random() * workers.reduce((sum, { free }) => sum + free, 0);
  return workers.find(({ free }) => {
    slot -= free;
    return slot < 0;
  });
}

function placeOf({ served, request }: DueRun): string {
  const { workspace } = request.wanted;
  const isServed = served?.workspace === workspace;
  if (isServed && served.volume) return served.volume;
  if (!existsSync(workspace)) throw new Refusal("This session's workspace is a folder of another machine.");
  return isServed ? volumeAt(dirname(workspace)) : thisMachine();
}
