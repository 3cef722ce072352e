import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { Refusal } from "../../core/failure.ts";
import type { Context } from "../../launch/context.ts";
import { copyStore } from "../../ledger/copy.ts";
import { Ledger } from "../../ledger/ledger.ts";
import { isHeld } from "../claims.ts";

export function requireFleet(context: Context, what: string): void {
  if (context.ledger.queue) return;
  throw new Refusal(`${what} needs PostgreSQL. Set database = "postgres://..." in ${context.config.file}.`);
}

/** Copies a SQLite ledger into the configured PostgreSQL one: all of it, or nothing. */
export async function importLedger(
  context: Context,
  file: string | undefined,
): Promise<{ from: string; sessions: number; events: number; tokens: number }> {
  const { ledger, folders } = context;
  requireFleet(context, "An import");
  const from = resolve(file ?? join(folders.data, "ledger.db"));
  if (!existsSync(from)) throw new Refusal(`There is no ${from}. Name the SQLite ledger to copy.`);
  // Opening it as a ledger would make it one.
  if (!(await import("../../ledger/sqlite.ts")).isLedger(from)) throw new Refusal(`${from} is not a Gangway ledger.`);
  const source = await Ledger.open(from);
  try {
    for await (const session of source.sessions({ claimed: true })) {
      if (isHeld(session))
        throw new Refusal(`The session ${session.name} is running in ${from}. Stop what uses that file first.`);
    }
    const { sessions = 0, events = 0, tokens = 0 } = await copyStore(source.store, ledger.store);
    return { from, sessions, events, tokens };
  } finally {
    await source.close();
  }
}
