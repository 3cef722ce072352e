import { setImmediate as yieldThread } from "node:timers/promises";
import { type Kysely, type RawBuilder, type SqlBool, sql } from "kysely";
import type { Store } from "../migrations.ts";
import { type Head, type SessionFilter, sessionsIn } from "../survey.ts";
import type { Tables } from "../tables.ts";
import type { Passage } from "./passages.ts";
import { folded, termsFor, termsOf } from "./terms.ts";

/** Further ones cost more than they rule out. */
const MOST_TERMS = 48;
const SESSIONS_PER_READ = 2500;
const TEXTS_PER_READ = 128;
/** Of each session, while its turn has not come. Its first match is all that is wanted. */
const TEXTS_AHEAD = 4;

/** The events after one position, up to another. */
export type EventRange = [afterSeq: number, lastSeq: number];

/** A session that may have a phrase, and where. It has it nowhere else. */
export interface Prospect extends Head {
  ranges: AsyncIterable<EventRange>;
}

/** Passages that take a session's index from one position to another. */
export interface Addition {
  name: string;
  key: string;
  from: number;
  upTo: number;
  passages: Passage[];
}

interface Dialect {
  add(id: number, text: string, terms: string): RawBuilder<unknown>[];
  /** The ids of the passages that have all of these. */
  having(terms: string[]): RawBuilder<unknown>;
  position: string;
  /** Takes a session's row without a wait, which could deadlock with a commit of many sessions. */
  lock: string;
}

const DIALECTS: Record<Store["dialect"], Dialect> = {
  sqlite: {
    add: (id, text, terms) => [
      sql`insert into passage_texts (id, text) values (${id}, ${text})`,
      sql`insert into passage_terms (rowid, terms) values (cast(${id} as integer), ${terms})`,
    ],
    having: (terms) => sql`select rowid from passage_terms where passage_terms match ${terms.join(" ")}`,
    position: "instr",
    lock: "",
  },
  postgres: {
    add: (id, text, terms) => [
      sql`insert into passage_texts (id, text, terms) values (${id}, ${text}, cast(${terms} as tsvector))`,
    ],
    having: (terms) => sql`select * from passages_having(cast(${terms.join("&")} as tsquery))`,
    position: "strpos",
    lock: "for no key update skip locked",
  },
};

class Overtaken extends Error {}

/** The database's full-text index of sessions. It rules places out, and whoever searches reads the rest. */
export class TextIndex {
  readonly #db: Kysely<Tables>;
  readonly #dialect: Dialect;

  constructor(store: Store) {
    // What a power cut takes is indexed again.
    this.#db = store.unsynced;
    this.#dialect = DIALECTS[store.dialect];
  }

  /** Stores nothing, and gives false, if another process has indexed, deleted or locked one of the sessions. */
  add(additions: Addition[]): Promise<boolean> {
    const rows = additions.flatMap(({ name, passages }) =>
      passages.map((passage) => ({ name, ...passage, terms: termsOf(passage.text).join(" ") })),
    );
    const write = async (tx: Kysely<Tables>): Promise<boolean> => {
      for (const { name, afterSeq, lastSeq, text, terms } of rows) {
        const insert = tx.insertInto("passages").values({ session: name, after_seq: afterSeq, last_seq: lastSeq });
        const { id } = await insert.returning("id").executeTakeFirstOrThrow();
        for (const statement of this.#dialect.add(id, text, terms)) await statement.execute(tx);
      }
      // Last, so that a session's own writer waits only for the commit.
      for (const { name, key, from, upTo } of additions) {
        const { numAffectedRows } = await sql`update sessions set indexed_seq = ${upTo} where name in (
          select name from sessions where name = ${name} and key = ${key} and indexed_seq = ${from}
          ${sql.raw(this.#dialect.lock)})`.execute(tx);
        if (!numAffectedRows) throw new Overtaken();
      }
      return true;
    };
    return this.#db
      .transaction()
      .execute(write)
      .catch((error) => (error instanceof Overtaken ? false : Promise.reject(error)));
  }

  /** The last active come first, going on after `past`. What is not indexed yet may have any phrase. */
  async *prospects(phrase: string, filter: SessionFilter, past?: Head): AsyncGenerator<Prospect> {
    const needle = folded(phrase);
    const having = this.#dialect.having(termsFor(needle).slice(0, MOST_TERMS));
    const matches = sql<{ of_session: string; ids: string }>`(
      select session as of_session, string_agg(cast(id as text), ',') as ids from passages
      where id in (${having}) group by session)`;
    const query = sessionsIn(this.#db, filter)
      .leftJoin(matches.as("matches"), "of_session", "name")
      .select(["ids", "indexed_seq", "last_seq"])
      .where(sql<SqlBool>`(ids is not null or indexed_seq < last_seq)`)
      .orderBy("updated_at", "desc")
      .orderBy("name", "desc")
      .limit(SESSIONS_PER_READ);
    for (let place = past; ; ) {
      const rest = place && sql<SqlBool>`(updated_at, name) < (${place.updatedAt}, ${place.name})`;
      const rows = await (rest ? query.where(rest) : query).execute();
      const ids = rows.map((row) => (row.ids?.split(",") ?? []).map(Number).sort((a, b) => a - b));
      const known = new Map<number, EventRange | undefined>();
      for (const [at, { name, updatedAt, indexed_seq: indexed, last_seq: last }] of rows.entries()) {
        const tail: EventRange[] = indexed < last ? [[Math.max(0, indexed), last]] : [];
        yield { name, updatedAt, ranges: this.#ranges(needle, ids, at, known, tail) };
      }
      place = rows[SESSIONS_PER_READ - 1];
      if (!place) return;
    }
  }

  /** Having a phrase's terms is not having the phrase. Texts are checked in the database, for several sessions at once. */
  async *#ranges(
    needle: string,
    ids: number[][],
    session: number,
    known: Map<number, EventRange | undefined>,
    tail: EventRange[],
  ): AsyncGenerator<EventRange> {
    const own = ids[session] ?? [];
    for (const [at, id] of own.entries()) {
      if (!known.has(id)) {
        const ahead = ids.slice(session + 1, session + TEXTS_PER_READ).flatMap((its) => its.slice(0, TEXTS_AHEAD));
        const unknown = [...own.slice(at, 2 * at + TEXTS_AHEAD), ...ahead].filter((one) => !known.has(one));
        await this.#check(needle, unknown.slice(0, TEXTS_PER_READ), known);
      }
      const range = known.get(id);
      if (range) yield range;
    }
    yield* tail;
  }

  async #check(needle: string, ids: number[], known: Map<number, EventRange | undefined>): Promise<void> {
    await yieldThread();
    const { rows } = await sql<{ id: number; after_seq: number; last_seq: number }>`select id, after_seq, last_seq
      from passages where id in (select id from passage_texts
        where id in (${sql.join(ids)}) and ${sql.raw(this.#dialect.position)}(text, ${needle}) > 0)`.execute(this.#db);
    for (const id of ids) known.set(id, undefined);
    for (const row of rows) known.set(row.id, [row.after_seq, row.last_seq]);
  }
}
