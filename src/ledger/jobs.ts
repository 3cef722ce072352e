import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Logger, runMigrations, runTaskList, type WorkerEvents, type WorkerPool } from "graphile-worker";
import type pg from "pg";
import { LIMITS } from "../core/limits.ts";
import { within } from "../core/waiting.ts";
import { keepsSession } from "./pooling.ts";
import { poolFor } from "./postgres.ts";
import { JOB_FLAG, type JobPayload } from "./queue.ts";

/** graphile-worker keeps one to listen on, one fetches and one completes. */
const CONNECTIONS = 3;

export interface JobHandler {
  isFull(): boolean;
  /** Must not take long: no other job is fetched meanwhile. */
  take(job: JobPayload): Promise<unknown>;
  error(error: unknown): void;
}

function loggerFor(report: (message: string) => void): Logger {
  return new Logger(() => (level, message) => void (level === "error" && report(message)));
}

/**
 * graphile-worker wakes every worker for every job, and has no option against that. So its connection stops listening,
 * right after the LISTEN that follows this event, and `Queue.onWake` takes its place.
 */
function withoutListening(): WorkerEvents {
  const events: WorkerEvents = new EventEmitter();
  return events.on("pool:listen:success", ({ client }) =>
    queueMicrotask(() => void client.query("unlisten *").catch(() => {})),
  );
}

/** Makes or upgrades graphile-worker's own schema. */
export async function prepareJobs(url: string): Promise<void> {
  const pgPool = poolFor(url, 2);
  try {
    const guard = await pgPool.connect();
    try {
      // Two that find no schema would both make it. A pooler could lend a session's lock to another client.
      await guard.query("begin; select pg_advisory_xact_lock(hashtext('gangway jobs'))");
      await runMigrations({ pgPool, logger: loggerFor(() => {}), noPreparedStatements: true });
      await guard.query("commit");
    } finally {
      guard.release(true);
    }
  } finally {
    await pgPool.end();
  }
}

/** Takes the jobs of some tasks from graphile-worker, one at a time. */
export class JobTaker {
  readonly #connections: pg.Pool;
  readonly #running: Promise<void>;
  #tasks: string[];
  #pool: WorkerPool | undefined;

  constructor(
    url: string,
    tasks: string[],
    private readonly handler: JobHandler,
  ) {
    this.#connections = poolFor(url, CONNECTIONS);
    this.#tasks = tasks;
    this.#running = this.#run();
  }

  /** With none, it stops for good. */
  serve(tasks: string[]): void {
    if (this.#tasks.length === 0 || tasks.join("\n") === this.#tasks.join("\n")) return;
    this.#tasks = tasks;
    // Its trouble comes out of `#run`.
    Promise.resolve(this.#pool?.gracefulShutdown()).catch(() => {});
    this.#pool = undefined;
  }

  /** There is a new job, or room again. */
  nudge(): void {
    if (this.#pool?._active && !this.handler.isFull()) this.#pool.nudge(1);
  }

  /** With the database away, it does not wait for ever. */
  async close(): Promise<void> {
    this.serve([]);
    await within(
      this.#running.then(() => this.#connections.end()),
      LIMITS.ledgerBusyMs,
    );
  }

  async #keepsSession(): Promise<boolean> {
    const client = await this.#connections.connect();
    return keepsSession(client, this.#connections).finally(() => client.release(true));
  }

  /** A pool ends when its tasks change, and when it has lost the database for long. */
  async #run(): Promise<void> {
    const { isFull, take, error } = this.handler;
    const task = (payload: unknown): Promise<void> => take(payload as JobPayload).then(() => {}, error);
    while (this.#tasks.length > 0) {
      const isOwnSession = await this.#keepsSession().catch((cause) => sleep(LIMITS.backstopMs, void error(cause)));
      if (isOwnSession === undefined || this.#tasks.length === 0) continue;
      const options = {
        concurrency: 1,
        noHandleSignals: true,
        pollInterval: isOwnSession ? LIMITS.backstopMs : LIMITS.pooledPollMs,
        noPreparedStatements: !isOwnSession,
        logger: loggerFor(error),
        events: withoutListening(),
        forbiddenFlags: () => (isFull() ? [JOB_FLAG] : null),
        // Unbatched, a failure to complete a job is an unhandled rejection.
        preset: { worker: { completeJobBatchDelay: 0, failJobBatchDelay: 0 } },
      };
      const pool = runTaskList(options, Object.fromEntries(this.#tasks.map((name) => [name, task])), this.#connections);
      this.#pool = pool;
      await pool.promise.catch((cause) => sleep(LIMITS.backstopMs, error(cause)));
    }
  }
}
