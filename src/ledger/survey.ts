import { setImmediate as yieldThread } from "node:timers/promises";
import { type Expression, type Kysely, type SelectQueryBuilder, type SqlBool, sql } from "kysely";
import type { EventBody, LedgerEvent } from "../core/events.ts";
import { LIMITS } from "../core/limits.ts";
import { hasAgent, IS_ENTRANT } from "./session-choice.ts";
import { rowsIn, type Span } from "./spans.ts";
import type { Tables } from "./tables.ts";
import { eventsIn } from "./tool-updates.ts";
import { spentBy, type Use, usageSince } from "./usage.ts";

/** SQLite answers on the only thread, so a long read is cut into slices of this many rows. */
const SLICE_ROWS = 2000;

export interface SessionFilter {
  /** A token's id. Without one, every session. */
  owner?: string;
  name?: string;
  state?: string;
  agent?: string;
  origin?: string;
  /** The id of the published agent that it was made from. */
  published?: string;
  /** Only the entrants of races. */
  races?: boolean;
}

/** A session's place in a list: its time and name, and in a list by activity whether it waited. */
export interface ListPosition {
  at: number;
  key: string;
  waits?: boolean;
}

export interface Head {
  name: string;
  updatedAt: number;
}

/** Some of a session's events, and the position up to which it has been looked through. */
export interface Slice {
  events: LedgerEvent[];
  lastSeq: number;
}

const WAITS = sql<SqlBool>`name in (select session from tickets where decision is null)`;
const IS_OPEN = sql<SqlBool>`name in (select session from runs where outcome is null)`;

/** Reads across sessions and through long histories, for people who look at them. It writes nothing. */
export class Survey {
  constructor(private readonly db: Kysely<Tables>) {}

  async *byCreation(filter: SessionFilter, span: Span): AsyncGenerator<ListPosition> {
    for await (const row of rowsIn(sessionsIn(this.db, filter).select("created_at"), "created_at", "name", span))
      yield { at: row.created_at, key: row.name };
  }

  /** Those that wait for a person, then the rest. Two queries, so that an index orders the rest. */
  async *mostPressing(filter: SessionFilter, past?: ListPosition): AsyncGenerator<ListPosition> {
    for (const waits of past && !past.waits ? [false] : [true, false]) {
      const query = sessionsIn(this.db, filter)
        .select("updated_at")
        .where(waits ? WAITS : sql<SqlBool>`not ${WAITS}`);
      const span = { order: "desc", past: Boolean(past?.waits) === waits ? past : undefined } as const;
      for await (const row of rowsIn(query, "updated_at", "name", span))
        yield { at: row.updated_at, key: row.name, waits };
    }
  }

  async count(): Promise<number> {
    const query = this.db.selectFrom("sessions").select(({ fn }) => fn.countAll<number>().as("count"));
    return (await query.executeTakeFirstOrThrow()).count;
  }

  /** The names of those whose title begins so, in any case. The databases do not agree on case, so it is compared here. */
  async titled(start: string): Promise<string[]> {
    const query = this.db.selectFrom("sessions").select(["name", "title", "created_at"]).where("title", "is not", null);
    const names: string[] = [];
    for await (const { name, title } of rowsIn(query, "created_at", "name", { order: "desc" }))
      if (
        JSON.parse(title ?? '""')
          .toLowerCase()
          .startsWith(start.toLowerCase())
      )
        names.push(name);
    return names;
  }

  /** Differs from the last one whenever a session has been made, deleted, added to or let go. */
  async fingerprint(owner: string | undefined): Promise<string> {
    const all = sessionsIn(this.db, { owner });
    const heads = all.select(["last_seq", "holder"]);
    const parts = [
      all.clearSelect().select(({ fn }) => fn.countAll().as("count")),
      heads.orderBy("updated_at", "desc").limit(10),
      // Another machine's clock may be behind.
      heads.where(IS_OPEN).orderBy("name"),
    ];
    return JSON.stringify(await Promise.all(parts.map((part) => part.execute())));
  }

  /** The events of these types in a stretch of a history, slice by slice. Other work goes on in between. */
  async *slices(
    session: string,
    types: EventBody["type"][],
    afterSeq: number,
    endSeq: number,
    rows: number = SLICE_ROWS,
  ): AsyncGenerator<Slice> {
    for (let after = afterSeq; after < endSeq; await yieldThread()) {
      const upTo = (count: number): Stretch => this.#stretch(session, after, after + count).where("type", "in", types);
      const count = await fitting(Math.min(rows, endSeq - after), upTo);
      const events = await this.#eventsIn(upTo(count));
      after += count;
      yield { events, lastSeq: after };
    }
  }

  /** The end of a stretch: as much of it as fits a page. */
  async lastEvents(session: string, afterSeq: number, endSeq: number): Promise<LedgerEvent[]> {
    const last = (count: number): Stretch => this.#stretch(session, endSeq - count, endSeq);
    return this.#eventsIn(last(await fitting(endSeq - afterSeq, last)));
  }

  async nextRunStart(session: string, seq: number): Promise<number | undefined> {
    const later = this.db
      .selectFrom("runs")
      .select("first_seq")
      .where("session", "=", session)
      .where("first_seq", ">", seq);
    return (await later.orderBy("first_seq").limit(1).executeTakeFirst())?.first_seq;
  }

  usageSince(owner: string | undefined, sinceMs: number): AsyncGenerator<Use> {
    return usageSince(this.db, owner, sinceMs);
  }

  spentBy(run: string): Promise<number> {
    return spentBy(this.db, run);
  }

  async #eventsIn(stretch: Stretch): Promise<LedgerEvent[]> {
    return eventsIn(this.db, await stretch.selectAll().orderBy("seq").execute());
  }

  #stretch(session: string, afterSeq: number, endSeq: number): Stretch {
    const ofSession = this.db.selectFrom("events").where("session", "=", session);
    return ofSession.where("seq", ">", afterSeq).where("seq", "<=", endSeq);
  }
}

export function sessionsIn(
  db: Kysely<Tables>,
  { owner, name, state, agent, origin, published, races }: SessionFilter,
): SelectQueryBuilder<Tables, "sessions", Head> {
  const conditions = [
    owner !== undefined && isOwned(sql`name`, owner),
    name !== undefined && sql<SqlBool>`name = ${name}`,
    published !== undefined && isMadeFrom(published),
    state !== undefined && isIn(state),
    agent !== undefined && hasAgent(agent),
    races && IS_ENTRANT,
    origin !== undefined && sql<SqlBool>`substr(origin || ':', 1, ${sql.lit(origin.length + 1)}) = ${`${origin}:`}`,
  ];
  const query = db.selectFrom("sessions").select(["name", "updated_at as updatedAt"]);
  return conditions.reduce((narrowed, condition) => (condition ? narrowed.where(condition) : narrowed), query);
}

type Stretch = SelectQueryBuilder<Tables, "events", object>;

/** How many of `count` positions fit a page. One event always does. */
async function fitting(count: number, stretch: (count: number) => Stretch): Promise<number> {
  if (count <= 1) return count;
  const size = await stretch(count)
    .select(sql<number | null>`sum(coalesce(size, octet_length(data)))`.as("bytes"))
    .executeTakeFirst();
  return (size?.bytes ?? 0) > LIMITS.pageChars ? fitting(Math.ceil(count / 2), stretch) : count;
}

function isOwned(session: Expression<unknown>, owner: string): Expression<SqlBool> {
  return sql`${session} in (select served.session from served where owner = ${owner})`;
}

function isMadeFrom(agent: string): Expression<SqlBool> {
  const words = `"about":{"agent":{"id":${JSON.stringify(agent)}`;
  return sql`name in (select served.session from served where replace(data, ${words}, '') <> data)`;
}

function isIn(state: string): Expression<SqlBool> {
  if (state === "waiting") return WAITS;
  if (state === "running") return sql`${IS_OPEN} and not ${WAITS}`;
  const last = sql`select coalesce(outcome, 'open') from runs where session = name order by first_seq desc limit 1`;
  return sql`coalesce((${last}), 'new') = ${state}`;
}
