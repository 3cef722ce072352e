import { type Folders, foldersFor } from "../config/folders.ts";
import type { ConfigFile } from "../config/schema.ts";
import { ApiError, RETRY_SECONDS } from "../core/api-error.ts";
import type { LedgerEvent } from "../core/events.ts";
import { LIMITS } from "../core/limits.ts";
import { Locks } from "../core/locks.ts";
import type { Environment } from "../core/selection.ts";
import type { Context } from "../launch/context.ts";
import { Ledger } from "../ledger/ledger.ts";
import { stopIdleBackground } from "../placement/background.ts";
import { sweep } from "../placement/claims.ts";
import type { Membership, Role } from "../placement/fleet/membership.ts";
import { LocalPlacement } from "../placement/local.ts";
import { recover } from "../placement/upkeep.ts";
import type { Caller } from "../setup/tokens.ts";
import { SessionApi } from "./api.ts";
import { ConfigWatch } from "./config-watch.ts";
import { Feed } from "./feed.ts";
import { Indexing } from "./indexing.ts";
import { notifyOf } from "./notify.ts";
import { OpenInputs } from "./open-inputs.ts";
import { currentConfig } from "./opening.ts";
import type { Shared } from "./shared.ts";
import { spentAllowance } from "./token-limits.ts";
import { Workspaces } from "./workspaces.ts";

/** Whoever has started this process: at a terminal, in an editor, or through the library. */
export const USER: Caller = { id: "user", name: "user", isAdmin: true, isUser: true };

export interface ServerListener {
  /** Each event that this process stores. */
  event(event: LedgerEvent): void;
  /** Trouble that no request is there to hear of. */
  error(error: unknown, session?: string): void;
}

/** One process's way to all sessions. Whatever a front does with them begins with `for(caller)`. */
export class Sessions {
  readonly local: LocalPlacement;
  /** Present in a server or a worker on PostgreSQL. */
  fleet: Membership | undefined;
  /** Present in a server. */
  configWatch: ConfigWatch | undefined;
  readonly #shared: Shared;
  readonly #draining = new AbortController();
  readonly #closing = new AbortController();
  readonly #indexing: Indexing;
  #notifying: Promise<void> | undefined;
  #tidying: NodeJS.Timeout | undefined;

  private constructor(readonly context: Context) {
    const local = new LocalPlacement(context, this.#closing.signal);
    // A server sweeps by itself.
    const feed = new Feed(context.ledger, async () => local.report ?? sweep(context));
    const workspaces = new Workspaces(context, this.#closing.signal);
    const inputs = new OpenInputs(context.ledger);
    const { signal: draining } = this.#draining;
    this.local = local;
    this.#shared = { context, local, placement: local, feed, workspaces, inputs, draining, locks: new Locks() };
    this.#indexing = new Indexing(context.ledger);
    context.ledger.onStored = (events) => {
      feed.publish(events);
      this.#indexing.soon();
      if (context.config.notify)
        this.#notifying = Promise.all([this.#notifying, notifyOf(context, events).catch(() => {})]).then(() => {});
    };
  }

  static async open(env: Environment, folders: Folders = foldersFor(env), settings?: ConfigFile): Promise<Sessions> {
    const config = await currentConfig(folders, settings);
    const ledger = await Ledger.open(config.database, () => stopIdleBackground(folders));
    const sessions = new Sessions({ env, folders, config, ledger });
    // A ledger that cannot be written must still open, to be read and to be cleared.
    await sweep(sessions.context).catch(() => {});
    if (ledger.queue) {
      const { FleetPlacement } = await import("../placement/fleet/placement.ts");
      sessions.#shared.placement = new FleetPlacement(sessions.context, ledger.queue, sessions.local, "command");
    }
    return sessions;
  }

  /** Fires when the process takes no more work. */
  get draining(): AbortSignal {
    return this.#draining.signal;
  }

  for(caller: Caller): SessionApi {
    return new SessionApi(this.#shared, caller);
  }

  /** Makes this process a server or a worker: it keeps agents in slots, joins the fleet, and sees to lost runs. */
  async serve(role: Role, listener: ServerListener): Promise<void> {
    const { context, local } = this;
    const { ledger } = context;
    context.isServing = true;
    if (role !== "worker") this.configWatch = new ConfigWatch(context);
    local.report = listener.error;
    ledger.onStored = (events) => {
      this.#shared.feed.publish(events);
      for (const event of events) listener.event(event);
      const usage = events.find(({ type }) => type === "usage");
      if (usage) this.#enforceAllowance(usage.session).catch(listener.error);
    };
    if (ledger.queue) {
      const { joinFleet } = await import("../placement/fleet/membership.ts");
      this.fleet = await joinFleet(context, ledger.queue, local, role, listener.error);
    }
    this.#shared.placement = this.fleet?.placement ?? local;
    if (this.fleet) this.#shared.inputs = undefined;
    this.#tidyAfter(0, listener.error);
    if (role !== "worker") this.#indexing.keepUp(listener.error);
  }

  /** Lets a server's runs finish for a time, and ends the rest. Readers may go on reading. */
  async drain(hurry: AbortSignal): Promise<void> {
    const worker = this.fleet?.worker;
    this.#draining.abort(new ApiError(503, "The server is shutting down.", RETRY_SECONDS));
    await worker?.drain();
    await this.local.drain(this.context.config.serve.drainMs, hurry);
    this.#closing.abort();
    clearTimeout(this.#tidying);
    await this.local.close();
    await worker?.close();
  }

  async close(): Promise<void> {
    await Promise.all([this.#indexing.close(), this.local.close()]);
    await this.#notifying;
    this.#shared.feed.close();
    await this.context.ledger.close();
  }

  /** Ends a run whose token has used up its model tokens. */
  async #enforceAllowance(name: string): Promise<void> {
    const reason = await spentAllowance(this.context, await this.context.ledger.registry.served(name));
    if (reason) this.local.holding(name)?.live.run?.interrupt({ outcome: "limit", reason });
  }

  #tidyAfter(delayMs: number, report: ServerListener["error"]): void {
    const { signal } = this.#closing;
    let duty = { sweeps: true, reaps: true };
    const chores = [
      () => this.local.tidy(),
      async () => {
        duty = (await this.fleet?.rota.next()) ?? duty;
      },
      () => (duty.sweeps && !this.draining.aborted ? recover(this.#shared, report) : undefined),
      () => this.fleet?.tidy(duty),
    ];
    this.#tidying = setTimeout(async () => {
      for (const chore of chores) if (!signal.aborted) await chore()?.catch((error) => signal.aborted || report(error));
      if (!signal.aborted) this.#tidyAfter(LIMITS.tidyMs, report);
    }, delayMs);
  }
}
