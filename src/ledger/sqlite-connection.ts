import { setTimeout as sleep } from "node:timers/promises";
import type { DatabaseSyncInstance, StatementSyncInstance } from "@photostructure/sqlite";
import type { CompiledQuery, QueryResult } from "kysely";
import { LRUCache } from "lru-cache";
import { messageOf } from "../core/failure.ts";
import { numberAt } from "../core/json.ts";
import { LIMITS } from "../core/limits.ts";
import { deferred } from "../core/waiting.ts";
import type { DatabaseLink } from "./driver.ts";
import { RESERVE_BYTES } from "./reserve.ts";
import type { SqliteFiles } from "./sqlite-files.ts";

/** More than a busy server uses: a statement that is dropped keeps its memory until the collector comes. */
const CACHED_STATEMENTS = 500;

/**
 * A checkpoint holds up the only thread while the log and the file are synced. With many streams it comes less often,
 * and finds most of the log on disk already, because that is synced sooner, on another thread.
 */
const CALM = { checkpointPages: 1000, syncMs: LIMITS.ledgerSyncMs };
const CROWDED = { checkpointPages: 8000, syncMs: 100 };
const CALM_AFTER_MS = 2000;
/** A checkpoint that the disk has no room for takes all that there is, and gives nothing back. */
const CRAMPED = { checkpointPages: 0, syncMs: LIMITS.ledgerSyncMs };
/** What a checkpoint must leave for deleting sessions. */
const SPARE_BYTES = RESERVE_BYTES / 4;

/** SQLite's `synchronous`. With `full`, a commit and all before it are on disk before any reader can see it. */
export type Sync = "full" | "normal";

/** Those who wait get their turn in order. */
class Turns {
  #last: Promise<void> = Promise.resolve();

  /** Gives what ends the turn. */
  take(): Promise<() => void> {
    const [before, turn] = [this.#last, deferred()];
    this.#last = turn.promise;
    return before.then(() => turn.resolve);
  }
}

export const LOCKED = "database is locked";

/** By its words, because the driver gives no code with some errors. */
export function isLocked(error: unknown): boolean {
  return messageOf(error).includes(LOCKED);
}

/** Waits out another process's lock. SQLite's own wait would block the thread, and with it every reader and agent. */
export async function whenUnlocked<T>(act: () => T | Promise<T>, since: number = performance.now()): Promise<T> {
  for (let tries = 0; ; tries++) {
    try {
      return await act();
    } catch (error) {
      // A process that has just woken from a sleep has not waited yet.
      if (!isLocked(error) || (tries > 0 && performance.now() - since > LIMITS.ledgerBusyMs)) throw error;
    }
    await sleep(Math.min(1 + tries, LIMITS.ledgerPollMs));
  }
}

/** A process's one connection to a SQLite ledger. Reads go on while a write waits for another process. */
export class SqliteConnection {
  readonly #statements = new LRUCache<string, { statement: StatementSyncInstance; columns: string[] }>({
    max: CACHED_STATEMENTS,
  });
  readonly #users = new Turns();
  readonly #writers = new Turns();
  #sync: Sync | undefined;
  #pace: typeof CROWDED = CALM;
  #crowdedAt = -Infinity;

  constructor(
    private readonly database: DatabaseSyncInstance,
    private readonly files: SqliteFiles,
  ) {}

  link(sync: Sync): DatabaseLink {
    const { database, files } = this;
    let end: (() => void) | undefined;
    const leave = (): void => {
      end?.();
      end = undefined;
    };
    return {
      run: async (query) => (end ? this.#run(query) : this.use(() => this.#run(query))),
      begin: async () => {
        end = await this.#begin(sync);
      },
      commit: async () => {
        database.exec("commit");
        files.check();
        if (sync === "normal") files.syncSoon(this.#pace.syncMs);
        leave();
      },
      rollback: async () => {
        // On a full disk, SQLite has rolled back by itself.
        const isOpen = end && database.isTransaction;
        leave();
        if (isOpen) database.exec("rollback");
      },
    };
  }

  expectMany(): void {
    this.#crowdedAt = performance.now();
  }

  /** For work outside any transaction. */
  use<T>(act: () => T): Promise<T> {
    return whenUnlocked(async () => {
      const end = await this.#users.take();
      try {
        this.files.checkOften();
        return act();
      } finally {
        end();
      }
    });
  }

  pragma(name: string): Promise<number> {
    return this.use(() => this.#pragma(name));
  }

  #pragma(name: string): number {
    return numberAt(this.#run({ sql: `pragma ${name}`, parameters: [] }).rows[0], name) ?? 0;
  }

  #run<Row>({ sql, parameters }: Pick<CompiledQuery, "sql" | "parameters">): QueryResult<Row> {
    let prepared = this.#statements.get(sql);
    if (!prepared) {
      const statement = this.database.prepare(sql);
      // The driver's own row objects are slow both to make and to read.
      statement.setReturnArrays(true);
      prepared = { statement, columns: statement.columns().map(({ name }) => name) };
      this.#statements.set(sql, prepared);
    }
    const values = parameters.map(bindable);
    const { statement, columns } = prepared;
    if (columns.length > 0) return { rows: statement.all(...values).map((row) => named(columns, row) as Row) };
    return { rows: [], numAffectedRows: BigInt(statement.run(...values).changes) };
  }

  async close(): Promise<void> {
    for (const turns of [this.#writers, this.#users]) (await turns.take())();
    this.database.close();
  }

  /** Returns false if the disk has no room for it. */
  checkpoint(): Promise<boolean> {
    return this.use(() => {
      if (this.#paceAt(performance.now()) === CRAMPED) return false;
      this.database.exec("pragma wal_checkpoint(passive)");
      return true;
    });
  }

  #paceAt(now: number): typeof CROWDED {
    const growth = this.#pragma("page_count") * this.#pragma("page_size") - this.files.size();
    if (growth > SPARE_BYTES && growth + SPARE_BYTES > this.files.room()) return CRAMPED;
    // Should the disk fill, the reserve is to be enough for a checkpoint.
    return now - this.#crowdedAt < CALM_AFTER_MS && growth + SPARE_BYTES < RESERVE_BYTES ? CROWDED : CALM;
  }

  /** Gives what lets others use the connection again. */
  async #begin(sync: Sync): Promise<() => void> {
    const since = performance.now();
    const endWriting = await this.#writers.take();
    const attempt = async (): Promise<() => void> => {
      const endUse = await this.#users.take();
      try {
        this.files.checkOften();
        if (sync !== this.#sync) this.database.exec(`pragma synchronous = ${sync}`);
        this.#sync = sync;
        const pace = this.#paceAt(since);
        if (pace !== this.#pace) this.database.exec(`pragma wal_autocheckpoint = ${pace.checkpointPages}`);
        this.#pace = pace;
        // A deferred transaction that reads first fails if another process has written since.
        this.database.exec("begin immediate");
      } catch (error) {
        endUse();
        throw error;
      }
      return () => {
        endUse();
        endWriting();
      };
    };
    return whenUnlocked(attempt, since).catch((error) => {
      endWriting();
      throw error;
    });
  }
}

function named(columns: string[], values: unknown[]): object {
  const row: Record<string, unknown> = {};
  for (let at = 0; at < columns.length; at++) row[columns[at] as string] = values[at];
  return row;
}

/** The driver ends a text at its first NUL, by which one key would pass for another. */
function bindable(value: unknown): unknown {
  return typeof value === "string" ? value.replaceAll("\0", "\uFFFD") : (value ?? null);
}
