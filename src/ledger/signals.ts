import type { Kysely } from "kysely";
import type { Content } from "../core/content.ts";
import { LIMITS } from "../core/limits.ts";
import type { Answer } from "../core/permissions.ts";
import type { Tables } from "./tables.ts";

export type Signal =
  | { kind: "steer"; run: string; id: string; content: Content }
  | { kind: "cancel"; run: string }
  | { kind: "answer"; ticket: string; answer: Answer; by: string; reason?: string };

interface Address {
  session: string;
  epoch: number;
}

/**
 * How other processes reach the holder of a claim. A signal promises nothing: its sender watches the history
 * for the effect. It is addressed to an epoch, so that a replaced holder cannot take its successor's.
 */
export class Signals {
  #postedAt = 0;
  #glance: { at: number; sessions: Promise<Set<string>> } | undefined;

  constructor(private readonly db: Kysely<Tables>) {}

  async post({ session, epoch }: Address, signal: Signal): Promise<string> {
    const id = crypto.randomUUID();
    // Two that are posted within a millisecond keep their order.
    this.#postedAt = Math.max(Date.now(), this.#postedAt + 1);
    const row = { id, session, epoch, at: this.#postedAt, data: JSON.stringify(signal) };
    await this.db.insertInto("signals").values(row).execute();
    this.#glance = undefined;
    return id;
  }

  /** Returns false if it had been taken already. */
  async remove(id: string): Promise<boolean> {
    return (await this.db.deleteFrom("signals").where("id", "=", id).executeTakeFirst()).numDeletedRows > 0;
  }

  /** Whether a session had a signal a moment ago. All the sessions that a process holds share one query. */
  async mayHave(session: string): Promise<boolean> {
    const at = performance.now();
    if (!this.#glance || at - this.#glance.at > LIMITS.ledgerPollMs / 2) {
      const rows = this.db.selectFrom("signals").select("session").distinct().execute();
      this.#glance = { at, sessions: rows.then((all) => new Set(all.map((row) => row.session))) };
    }
    return (await this.#glance.sessions).has(session);
  }

  async take({ session, epoch }: Address): Promise<Signal[]> {
    const query = this.db.selectFrom("signals").select(["id", "data"]).where("session", "=", session);
    const taken: Signal[] = [];
    for (const { id, data } of await query.where("epoch", "=", epoch).orderBy("at").execute()) {
      if (await this.remove(id)) taken.push(JSON.parse(data));
    }
    return taken;
  }
}
