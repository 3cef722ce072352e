import { setTimeout as sleep } from "node:timers/promises";
import { DatabaseSync } from "@photostructure/sqlite";
import type { Postgres } from "../test/support/postgres.ts";

/** Some work has to get done in between. */
const CALM_MS = 2000;

/** Takes the database away: PostgreSQL is stopped, and a SQLite file is locked. */
export class Outages {
  #nextAt = 0;

  constructor(private readonly database: Postgres | string) {}

  /** Calls `onAway` once it has gone, and resolves once it is back. Too soon after the last, it does nothing. */
  async cause(how: "clean" | "crash", lengthMs: number, onAway: () => void): Promise<void> {
    if (Date.now() < this.#nextAt) return;
    this.#nextAt = Infinity;
    const bringBack = await this.#takeAway(how);
    if (bringBack) {
      onAway();
      await sleep(lengthMs);
      await bringBack();
    }
    this.#nextAt = Date.now() + CALM_MS;
  }

  async #takeAway(how: "clean" | "crash"): Promise<(() => unknown) | undefined> {
    const { database } = this;
    if (typeof database !== "string") return database.stop(how).then(() => () => database.start());
    const connection = new DatabaseSync(database);
    try {
      connection.exec("begin immediate");
      return () => connection.close();
    } catch {
      // Another process is in a commit.
      return void connection.close();
    }
  }
}
