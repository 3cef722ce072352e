import { createHash } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { type RawBuilder, sql } from "kysely";
import pg from "pg";
import { parseJson } from "../core/json.ts";
import { LIMITS } from "../core/limits.ts";
import { deferred } from "../core/waiting.ts";
import { keepsSession } from "./pooling.ts";

/** Eight of the longest names stay under PostgreSQL's 8,000 bytes for a payload. */
const NOTES_PER_PAYLOAD = 8;

/** A session has events up to `seq`. Without `seq`, it has a command or a job. */
export interface Note {
  session: string;
  key?: string;
  seq?: number;
}

/** PostgreSQL limits a channel's name to 63 bytes. */
function channelOf(address: string | undefined): string {
  return address ? `gangway_${createHash("sha256").update(address).digest("hex").slice(0, 32)}` : "gangway";
}

/** Sends a note with the commit. Only for a transaction that has a NOTIFY anyway. */
export function withCommit(note: Note, address: string): RawBuilder<unknown> {
  return sql`pg_notify(${channelOf(address)}, ${JSON.stringify([note])})`;
}

/**
 * Tells other processes at once what their polls would find later, so a note may be lost. It is sent after the commit
 * and not in it, because a NOTIFY makes all the transactions that have one commit in single file.
 * A note with an address reaches only those who listen at that address.
 */
export class Notifier {
  /** By channel, and then by session. */
  readonly #unsent = new Map<string, Map<string, Note>>();
  readonly #listeners = new Map<string, ((note: Note) => void)[]>();
  #channelAdded = deferred();
  readonly #closing = new AbortController();
  #sending: Promise<void> | undefined;
  #client: pg.Client | undefined;
  #isHeard = false;

  constructor(private readonly pool: pg.Pool) {}

  /** How often a listener is to look for itself. */
  get pollMs(): number {
    return this.#isHeard ? LIMITS.backstopMs : LIMITS.pooledPollMs;
  }

  notify(note: Note, address?: string): void {
    const channel = channelOf(address);
    this.#unsent.set(channel, (this.#unsent.get(channel) ?? new Map()).set(note.session, note));
    this.#sending ??= this.#send();
  }

  /** For as long as the ledger is open. All listeners share one connection. */
  listen(hear: (note: Note) => void, address?: string): void {
    const channel = channelOf(address);
    const isFirst = this.#listeners.size === 0;
    this.#listeners.set(channel, [...(this.#listeners.get(channel) ?? []), hear]);
    if (isFirst) void this.#stayConnected();
    else this.#channelAdded.resolve();
  }

  async close(): Promise<void> {
    this.#closing.abort();
    this.#client?.connection.stream.destroy();
    await this.#sending;
  }

  async #send(): Promise<void> {
    do {
      const [channels, payloads]: [string[], string[]] = [[], []];
      for (const [channel, bySession] of this.#unsent) {
        for (const notes = [...bySession.values()]; notes.length > 0; channels.push(channel))
          payloads.push(JSON.stringify(notes.splice(0, NOTES_PER_PAYLOAD)));
      }
      this.#unsent.clear();
      const text = "select pg_notify(channel, payload) from unnest($1::text[], $2::text[]) as notes (channel, payload)";
      await this.pool.query(text, [channels, payloads]).catch(() => {});
    } while (this.#unsent.size > 0);
    this.#sending = undefined;
  }

  async #stayConnected(): Promise<void> {
    const { signal } = this.#closing;
    while (!signal.aborted) {
      const client = new pg.Client(this.pool.options);
      this.#client = client;
      let pauseMs = LIMITS.backstopMs / 4;
      const lost = new Promise<false>((resolve) =>
        client.on("error", () => resolve(false)).on("end", () => resolve(false)),
      );
      client.on("notification", ({ channel, payload = "" }) => {
        const notes = parseJson(payload);
        for (const note of Array.isArray(notes) ? notes : [])
          for (const hear of this.#listeners.get(channel) ?? []) hear(note);
      });
      try {
        await client.connect();
        this.#isHeard = await keepsSession(client, this.pool);
        if (this.#isHeard) await this.#listenUntil(lost, client);
        else pauseMs = LIMITS.poolingCheckMs;
      } catch {
        // The database is away.
      }
      client.connection.stream.destroy();
      await sleep(pauseMs, undefined, { signal }).catch(() => {});
    }
  }

  async #listenUntil(lost: Promise<false>, client: pg.Client): Promise<void> {
    do {
      this.#channelAdded = deferred();
      await client.query([...this.#listeners.keys()].map((channel) => `listen ${channel}`).join("; "));
    } while (await Promise.race([lost, this.#channelAdded.promise.then(() => true)]));
  }
}
