import { existsSync } from "node:fs";
import { foldersFor } from "../config/folders.ts";
import { type Config, loadConfig } from "../config/load.ts";
import { Refusal } from "../core/failure.ts";
import { OWN_LOGIN } from "../core/selection.ts";
import { labelOf } from "../core/tool-call.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { isPostgres } from "../ledger/place.ts";

export const MOST_CANDIDATES = 500;

export interface Candidate {
  value: string;
  note?: string;
}

const SOURCES: Record<string, (config: Config, start: string) => Candidate[] | Promise<Candidate[]>> = {
  agent: ({ catalog }) => [...catalog.values()].map(({ id, title }) => ({ value: id, note: title })),
  provider: ({ providers }) => [
    ...[...providers.values()].map(({ name, baseUrl }) => ({ value: name, note: baseUrl })),
    { value: OWN_LOGIN, note: "the agent's own login" },
  ],
  model: ({ providers }) => {
    const named = [...providers.values()].flatMap(({ model, models = [] }) => [model ?? [], models].flat());
    return [...new Set(named)].map((value) => ({ value }));
  },
  session: (config, nameStart) =>
    inLedger(config, async (ledger) => {
      const sessions = await ledger.sessionsNamed(await ledger.sessionNames({ nameStart, limit: MOST_CANDIDATES }));
      return sessions.map(({ name, title, selection }) => ({ value: name, note: title ?? selection.agent }));
    }),
  ticket: (config) =>
    inLedger(config, async (ledger) =>
      (await ledger.work.tickets()).map(({ ticket, call }) => ({ value: ticket, note: labelOf(call) })),
    ),
};

/** The values of the first of these names that stands for something of the user's. `start` is what is typed. */
export async function valuesOf(names: string[], start: string): Promise<Candidate[]> {
  const source = SOURCES[names.find((name) => Object.hasOwn(SOURCES, name)) ?? ""];
  return source ? source(loadConfig(foldersFor(process.env)), start) : [];
}

/** A Tab makes no ledger, migrates none, and recovers no run. */
async function inLedger({ database }: Config, read: (ledger: Ledger) => Promise<Candidate[]>): Promise<Candidate[]> {
  const { Ledger } = await import("../ledger/ledger.ts");
  if (!isPostgres(database) && !existsSync(database)) return [];
  const ledger = await Ledger.open(database, () => Promise.reject(new Refusal("The ledger has yet to be migrated.")));
  return read(ledger).finally(() => ledger.close());
}
