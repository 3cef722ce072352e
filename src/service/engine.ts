import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { foldersFor } from "../config/folders.ts";
import { loadConfig } from "../config/load.ts";
import type { LedgerEvent, Outcome } from "../core/events.ts";
import { Refusal } from "../core/failure.ts";
import { present } from "../core/json.ts";
import { LIMITS } from "../core/limits.ts";
import { agentSelector, type Environment, type Network, type TierId } from "../core/selection.ts";
import { Ledger } from "../ledger/ledger.ts";
import { admit } from "../runs/admission.ts";
import { isHeld, sweep } from "../runs/claims.ts";
import type { Context } from "../runs/context.ts";
import { type SessionRequest, selectionFor, sessionNameFor, workspaceFor } from "../runs/request.ts";
import { Session, type SessionOptions } from "../runs/session.ts";

export interface SessionSummary {
  name: string;
  agent: string;
  model: string | null;
  provider: string | null;
  sandbox: TierId;
  workspace: string;
  /** `running`, the outcome of the last run, or `new`. */
  state: Outcome | "running" | "new";
  createdAt: string;
  updatedAt: string;
}

export interface OpenOptions extends Partial<SessionOptions> {
  network?: Network;
  signal?: AbortSignal;
}

/** The door to the engine, for the command line, the fronts and the library entry. */
export class Engine {
  readonly #sessions = new Set<Session>();

  private constructor(readonly context: Context) {}

  static async open(env: Environment): Promise<Engine> {
    const folders = foldersFor(env);
    const config = loadConfig(folders);
    const ledger = await Ledger.open(join(folders.data, "ledger.db"));
    const context = { env, folders, config, ledger };
    await sweep(context);
    return new Engine(context);
  }

  /** Admits the request, or throws a `Refusal`. Nothing is started or stored until the first `send`. */
  async open(request: SessionRequest, { network, signal, ...options }: OpenOptions = {}): Promise<Session> {
    const { context } = this;
    const name = sessionNameFor(request);
    const stored = await context.ledger.session(name);
    const selection = selectionFor(context, request, stored?.selection);
    const wanted = {
      selection,
      workspace: workspaceFor(request, stored),
      network,
      mounts: request.mounts,
      env: request.env,
    };
    const admission = await admit(context, wanted, signal);
    const { idleMs, timeoutMs, silenceMs } = context.config;
    const onClose = (): void => void this.#sessions.delete(session);
    const session = new Session(context, name, admission, {
      policy: "ask",
      idleMs,
      timeoutMs,
      silenceMs,
      ...present(options),
      onClose,
    });
    this.#sessions.add(session);
    return session;
  }

  async sessions(): Promise<SessionSummary[]> {
    return (await this.context.ledger.sessions()).map((record) => ({
      name: record.name,
      agent: agentSelector(record.selection.agent),
      model: record.selection.model ?? null,
      provider: record.selection.provider ?? null,
      sandbox: record.selection.sandbox,
      workspace: record.workspace,
      state: isHeld(record) ? "running" : (record.outcome ?? (record.lastSeq > 0 ? "running" : "new")),
      createdAt: new Date(record.createdAt).toISOString(),
      updatedAt: new Date(record.updatedAt).toISOString(),
    }));
  }

  /** A session's stored events. With `follow`, also those that any process adds, until that signal fires. */
  async *history(name: string, follow?: AbortSignal): AsyncGenerator<LedgerEvent> {
    const { ledger } = this.context;
    if (!(await ledger.session(name)))
      throw new Refusal(`There is no session "${name}". To list them, run: gangway sessions`);
    for (let cursor = 0; !follow?.aborted; ) {
      const page = await ledger.events(name, cursor);
      yield* page;
      cursor = page.at(-1)?.seq ?? cursor;
      if (page.length > 0) continue;
      if (!follow) return;
      await sleep(LIMITS.ledgerPollMs);
    }
  }

  async close(): Promise<void> {
    await Promise.all([...this.#sessions].map((session) => session.close()));
    await this.context.ledger.close();
  }
}
