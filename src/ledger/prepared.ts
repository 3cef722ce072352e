import type { Compilable, CompiledQuery, Kysely, QueryResult } from "kysely";
import type { Tables } from "./tables.ts";

type Value = string | number | null | undefined;

export type Prepared<Values, Row = unknown> = (db: Kysely<Tables>, values: Values) => Promise<QueryResult<Row>>;

/**
 * A query that is built once and then only filled in, because Kysely takes longer to build one than SQLite to run it.
 * `build` gets a stand-in for each value, so it may ask whether one is `undefined` and nothing more about it.
 */
export function prepared<Values extends { [Name in keyof Values]: Value }, Row>(
  build: (db: Kysely<Tables>, values: Values) => Compilable<Row>,
): Prepared<Values, Row> {
  const byDialect = new WeakMap<object, Map<string, CompiledQuery<Row>>>();
  return (db, values) => {
    const { adapter } = db.getExecutor();
    const variants = byDialect.get(adapter) ?? new Map<string, CompiledQuery<Row>>();
    const given = Object.keys(values).filter((name) => values[name as keyof Values] !== undefined);
    let query = variants.get(given.join());
    if (!query) {
      const standIns: object = Object.fromEntries(given.map((name) => [name, Symbol(name)]));
      query = build(db, standIns as Values).compile();
      byDialect.set(adapter, variants.set(given.join(), query));
    }
    const filled = (one: unknown): unknown => (typeof one === "symbol" ? values[one.description as keyof Values] : one);
    return db.executeQuery({ ...query, parameters: query.parameters.map(filled) });
  };
}
