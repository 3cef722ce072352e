import type { Kysely } from "kysely";
import type { Reply } from "../core/commands.ts";
import { type FailureClass, messageOf, Refusal } from "../core/failure.ts";
import { LIMITS } from "../core/limits.ts";
import type { Notifier } from "./notifier.ts";
import type { Tables } from "./tables.ts";

interface Address {
  session: string;
  epoch: number;
  holder: string;
}

/** With neither a `reply` nor an `error`, the holder could not take the command just then. */
type Outcome = { reply?: Reply; error?: string; refusedAbout?: FailureClass };

/** A listener is called with one command at a time, in order. The reply that it gives may come later. */
type Apply = (sealed: string) => Promise<{ reply: Promise<Reply | undefined> }>;

interface Listener extends Address {
  apply: Apply;
  taking: Promise<unknown>;
  taken: Set<string>;
}

/**
 * Commands on their way to a holder in another process, and its replies. A command is addressed to an epoch, so that a
 * replaced holder cannot take its successor's.
 */
export class StoredCommands {
  readonly #listeners = new Set<Listener>();
  #postedAt = 0;
  #poll: NodeJS.Timeout | undefined;
  /** Sessions that were notified since the last look: their holder may only be about to listen. */
  readonly #notified = new Set<string>();
  #isListening = false;

  constructor(
    private readonly db: Kysely<Tables>,
    private readonly notifier: Notifier | undefined,
  ) {}

  async post({ session, epoch, holder }: Address, sealed: string): Promise<string> {
    const id = crypto.randomUUID();
    // Two that are posted within a millisecond keep their order.
    this.#postedAt = Math.max(Date.now(), this.#postedAt + 1);
    const row = { id, session, epoch, at: this.#postedAt, data: sealed };
    await this.db.insertInto("commands").values(row).execute();
    this.notifier?.notify({ session }, `commands ${holder}`);
    return id;
  }

  /** Nothing until the holder has answered. Throws what the holder threw. */
  async replyTo(id: string): Promise<{ reply?: Reply } | undefined> {
    const row = await this.db.selectFrom("commands").select("reply").where("id", "=", id).executeTakeFirst();
    if (!row?.reply) return undefined;
    const { reply, error, refusedAbout }: Outcome = JSON.parse(row.reply);
    if (error === undefined) return { reply };
    throw refusedAbout ? new Refusal(error, refusedAbout) : new Error(error);
  }

  async remove(id: string): Promise<void> {
    await this.db.deleteFrom("commands").where("id", "=", id).execute();
  }

  /** A sender that has died cannot remove its command, and one that lives sends it to the new holder. */
  async removeEarlier({ session, epoch }: Omit<Address, "holder">): Promise<void> {
    await this.db.deleteFrom("commands").where("session", "=", session).where("epoch", "<", epoch).execute();
  }

  /** Gives what ends the listening. All the sessions that a process holds share one poll. */
  listen({ session, epoch, holder }: Address, apply: Apply): () => void {
    const listener = { session, epoch, holder, apply, taking: Promise.resolve(), taken: new Set<string>() };
    this.#listeners.add(listener);
    if (!this.#isListening) this.notifier?.listen((note) => this.#hear(note.session), `commands ${holder}`);
    this.#isListening = true;
    if (this.#notified.has(session)) this.#take(listener);
    this.#lookLater();
    return () => void this.#listeners.delete(listener);
  }

  #hear(session: string): void {
    this.#notified.add(session);
    for (const listener of this.#listeners) if (listener.session === session) this.#take(listener);
    this.#lookLater();
  }

  #lookLater(): void {
    this.#poll ??= setTimeout(() => this.#look(), this.notifier?.pollMs ?? LIMITS.ledgerPollMs).unref();
  }

  async #look(): Promise<void> {
    this.#notified.clear();
    // A ledger that cannot be read is reported by the next commit or renewal.
    const query = this.db.selectFrom("commands").select("session").where("reply", "is", null).distinct();
    const rows = this.#listeners.size > 0 ? await query.execute().catch(() => []) : [];
    const sessions = new Set(rows.map(({ session }) => session));
    for (const listener of sessions.size > 0 ? this.#listeners : []) {
      if (sessions.has(listener.session)) this.#take(listener);
    }
    this.#poll = undefined;
    if (this.#listeners.size > 0) this.#lookLater();
  }

  #take(listener: Listener): void {
    const { session, epoch, apply, taken } = listener;
    const addressed = this.db.selectFrom("commands").where("session", "=", session).where("epoch", "=", epoch);
    const unanswered = addressed.where("reply", "is", null).select(["id", "data"]).orderBy("at");
    const take = async (): Promise<void> => {
      const rows = await unanswered.execute();
      for (const id of taken) if (!rows.some((row) => row.id === id)) taken.delete(id);
      for (const { id, data } of rows) {
        if (taken.has(id) || !this.#listeners.has(listener)) continue;
        const { reply } = await apply(data);
        taken.add(id);
        void this.#answer(id, reply);
      }
    };
    listener.taking = listener.taking.then(take).catch(() => {});
  }

  async #answer(id: string, replying: Promise<Reply | undefined>): Promise<void> {
    const outcome = await replying.then(
      (reply): Outcome => ({ reply }),
      (error): Outcome => ({
        error: messageOf(error),
        refusedAbout: error instanceof Refusal ? error.about : undefined,
      }),
    );
    // The message's text goes now, because its sender may have died, and would then never remove the row.
    const answer = this.db.updateTable("commands").set({ data: "", reply: JSON.stringify(outcome) });
    // A sender that gets no reply finds the effect in the history.
    await answer
      .where("id", "=", id)
      .execute()
      .catch(() => {});
  }
}
