import {
  type CompiledQuery,
  Kysely,
  PostgresAdapter,
  PostgresIntrospector,
  PostgresQueryCompiler,
  type QueryResult,
  sql,
} from "kysely";
import pg from "pg";
import { messageOf } from "../core/failure.ts";
import { textAt } from "../core/json.ts";
import { LIMITS } from "../core/limits.ts";
import { type DatabaseLink, driverFor } from "./driver.ts";
import type { Store } from "./migrations.ts";
import { Notifier } from "./notifier.ts";
import { DATABASE_NOW, Queue } from "./queue.ts";
import type { Tables } from "./tables.ts";
import { reconnecting } from "./writing.ts";

const CONNECTIONS = 4;
/** Any number serves that no other program on the database is likely to lock. */
const MIGRATION_LOCK = 0x67616e67;
const DISCONNECTED = new RegExp(
  [
    // The server's codes for a lost connection, a restart and a frozen transaction.
    "^(08...|57P0[123]|25P03)$",
    // While a server restarts, its name, its address or its socket's file can be gone too.
    "^E(CONNRESET|CONNREFUSED|PIPE|TIMEDOUT|NOTFOUND|AI_AGAIN|HOSTUNREACH|NETUNREACH|NOENT)$",
    "^Connection terminated|^timeout exceeded when trying to connect|not queryable$",
  ].join("|"),
);

/** For each transaction, because a pooler refuses settings at the start, and lends a session to other clients. */
const BEGIN = [
  "begin",
  `set local lock_timeout = ${LIMITS.ledgerBusyMs}`,
  // A process that freezes inside a transaction would keep its session's row locked for ever.
  `set local idle_in_transaction_session_timeout = ${LIMITS.ledgerBusyMs / 2}`,
  // Every other value waits for the disk, and some for a standby too.
  "select set_config('synchronous_commit', 'on', true) where current_setting('synchronous_commit') = 'off'",
].join("; ");

export function poolFor(url: string, max: number): pg.Pool {
  const types = new pg.TypeOverrides();
  // Every bigint here is a count or a time, far below 2 ** 53.
  types.setTypeParser(pg.types.builtins.INT8, Number);
  const pool = new pg.Pool({
    connectionString: url,
    application_name: "gangway",
    max,
    keepAlive: true,
    types,
    connectionTimeoutMillis: LIMITS.ledgerBusyMs,
    query_timeout: LIMITS.ledgerQueryMs,
  });
  // A broken connection also fails its next query, which is where the error is handled.
  return pool.on("error", () => {}).on("connect", (client) => client.on("error", () => {}));
}

export function openPostgres(url: string): Store {
  const pool = poolFor(url, CONNECTIONS);
  // PgBouncer gives each of its errors the code of a lost connection.
  const isDisconnection = (error: unknown): boolean =>
    DISCONNECTED.test(textAt(error, "code") ?? messageOf(error)) && !messageOf(error).includes("statement pooling");
  let hasConnected = false;
  pool.once("connect", () => {
    hasConnected = true;
  });
  // So reads, too, wait out a restart. An address that has never answered is more likely wrong.
  const connect = (): Promise<pg.PoolClient> =>
    hasConnected ? reconnecting({ isDisconnection }, () => pool.connect()) : pool.connect();
  const db = new Kysely<Tables>({
    dialect: {
      createAdapter: () => new PostgresAdapter(),
      createIntrospector: (db) => new PostgresIntrospector(db),
      createQueryCompiler: () => new PostgresQueryCompiler(),
      createDriver: () =>
        driverFor(
          () => connect().then(linkTo),
          () => pool.end(),
        ),
    },
  });
  const notifier = new Notifier(pool);
  return {
    dialect: "postgres",
    db,
    // Holders and readers outlive a crash of the server, so it must not forget even streamed text.
    unsynced: db,
    notifier,
    queue: new Queue(db, notifier),
    clock: DATABASE_NOW,
    mark: (at) => `$${at}`,
    async hasFormat(db): Promise<boolean> {
      const found = sql`select 1 from pg_tables where schemaname = current_schema() and tablename = 'format'`;
      return (await found.execute(db)).rows.length > 0;
    },
    lock: (tx) => sql`select pg_advisory_xact_lock(${MIGRATION_LOCK})`.execute(tx),
    isDisconnection,
  };
}

function linkTo(client: pg.PoolClient): DatabaseLink {
  let isBroken = false;
  return {
    async run<Row>({ sql: text, parameters }: CompiledQuery): Promise<QueryResult<Row>> {
      const { rows, rowCount } = await client.query(text, [...parameters]);
      return { rows, numAffectedRows: BigInt(rowCount ?? 0) };
    },
    begin: async () => void (await client.query(BEGIN)),
    commit: async () => void (await client.query("commit")),
    async rollback(): Promise<void> {
      await client.query("rollback").catch(() => {
        isBroken = true;
      });
    },
    release: () => client.release(isBroken),
  };
}
