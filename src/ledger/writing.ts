import { setTimeout as sleep } from "node:timers/promises";
import type { Expression, ExpressionBuilder, SqlBool } from "kysely";
import { ApiError } from "../core/api-error.ts";
import { messageOf } from "../core/failure.ts";
import { LIMITS } from "../core/limits.ts";
import type { Store } from "./migrations.ts";
import type { Tables } from "./tables.ts";

const RECONNECT_MS = 100;
const REMEDIES: [cause: RegExp, remedy: string][] = [
  [/disk is full|no space left/i, " Free some space, for example with: gangway rm SESSION, or: gangway gc --days 30"],
  [/database is locked/, " Another process keeps it locked. If a Gangway process is suspended, continue it or end it."],
];

/** The right to write a session's history. It ends when anyone takes a later epoch. */
export interface Claim {
  session: string;
  /** A session that is deleted and made again has the same name and epochs, but another key. */
  key: string;
  epoch: number;
}

export class ClaimLost extends Error {
  constructor(session: string) {
    super(`Another Gangway process has taken over the session ${session}.`);
  }
}

/** The database has stayed out of reach for as long as Gangway waits. */
class Outage extends Error {}

/** A sleep or a restart of the database breaks connections. What is safe to repeat is then tried again. */
export async function reconnecting<T>(store: Pick<Store, "isDisconnection">, act: () => Promise<T>): Promise<T> {
  for (let deadline: number | undefined; ; await sleep(RECONNECT_MS)) {
    try {
      return await act();
    } catch (error) {
      if (error instanceof Outage || !store.isDisconnection?.(error)) throw error;
      deadline ??= performance.now() + LIMITS.ledgerBusyMs;
      if (performance.now() >= deadline) throw new Outage(messageOf(error), { cause: error });
    }
  }
}

/** Makes a write that is safe to repeat, or says why it cannot. */
export function persevere<T>(store: Store, write: () => Promise<T>): Promise<T> {
  return reconnecting(store, write).catch((error) => {
    if (error instanceof ClaimLost || error instanceof ApiError) throw error;
    const remedy = REMEDIES.find(([cause]) => cause.test(messageOf(error)))?.[1] ?? "";
    throw new Error(`The ledger cannot be written: ${messageOf(error)}.${remedy}`, { cause: error });
  });
}

/** Matches the session's row only while the claim is its latest. */
export function fence({
  session,
  key,
  epoch,
}: Claim): (row: ExpressionBuilder<Tables, "sessions">) => Expression<SqlBool> {
  return (row) => row.and([row("name", "=", session), row("key", "=", key), row("epoch", "=", epoch)]);
}
