import { type Expression, type Kysely, type SelectQueryBuilder, type SqlBool, sql } from "kysely";
import { isStorable, type Tables } from "./tables.ts";

/** Which sessions to read. The database picks them, because there can be very many. */
export interface SessionChoice {
  /** Those whose workspace is one of these, or lies in `orInside`. */
  workspaces?: string[];
  orInside?: string;
  names?: string[];
  nameStart?: string;
  agent?: string;
  /** Those that have had a run, and these besides. */
  usedOr?: string[];
  /** Those that have had a prompt, apart from a race's entrants. */
  canContinue?: boolean;
  drafts?: boolean;
  races?: boolean;
  /** Those whose selection names this draft. */
  draft?: string;
  /** Those that somebody has claimed and not let go. */
  claimed?: boolean;
  stillSince?: number;
  /** The sessions of these workspaces come before the rest. */
  first?: string[];
  limit?: number;
}

function selectionHas(words: string): Expression<SqlBool> {
  // A quote inside any field's text is escaped, so only the field itself can match.
  return sql`replace(selection, ${words}, '') <> selection`;
}

export const IS_ENTRANT = selectionHas('"race":{');

export function hasAgent(agent: string): Expression<SqlBool> {
  return selectionHas(`"agent":${JSON.stringify(agent)}`);
}

function isAmong(column: string, values: string[]): Expression<SqlBool> {
  const storable = values.filter(isStorable);
  return storable.length > 0 ? sql`${sql.ref(column)} in (${sql.join(storable)})` : sql`1 = 0`;
}

/** Not by `like`, which ignores case on SQLite, nor by a range, which follows the locale on PostgreSQL. */
function begins(column: string, start: string): Expression<SqlBool> {
  return isStorable(start) ? sql`substr(${sql.ref(column)}, 1, ${sql.lit([...start].length)}) = ${start}` : sql`1 = 0`;
}

/** The last active come first. */
export function chosen(db: Kysely<Tables>, choice: SessionChoice): SelectQueryBuilder<Tables, "sessions", object> {
  const { workspaces, orInside, names, nameStart, agent, usedOr, draft, stillSince, first, limit } = choice;
  const inside = orInside ? sql`or ${begins("workspace", orInside.replace(/\/?$/, "/"))}` : sql``;
  const conditions = [
    workspaces && sql<SqlBool>`(${isAmong("workspace", workspaces)} ${inside})`,
    names && isAmong("name", names),
    nameStart && begins("name", nameStart),
    agent && hasAgent(agent),
    usedOr && sql<SqlBool>`(exists (select 1 from runs where session = name) or ${isAmong("name", usedOr)})`,
    choice.canContinue && sql<SqlBool>`last_seq > 0 and title is not null and not (${IS_ENTRANT})`,
    choice.drafts && selectionHas('"draft":{'),
    choice.races && IS_ENTRANT,
    draft && selectionHas(`"id":${JSON.stringify(draft)}`),
    choice.claimed && sql<SqlBool>`holder is not null`,
    stillSince !== undefined && sql<SqlBool>`updated_at <= ${Math.floor(stillSince)}`,
  ];
  let query = db.selectFrom("sessions");
  for (const condition of conditions) if (condition) query = query.where(condition);
  if (first) query = query.orderBy(isAmong("workspace", first), "desc");
  query = query.orderBy("updated_at", "desc").orderBy("name", "desc");
  return limit === undefined ? query : query.limit(limit);
}
