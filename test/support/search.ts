import { Ledger } from "../../src/ledger/ledger.ts";
import { indexSessions } from "../../src/ledger/search/indexer.ts";

/** Indexes every session that is due, now and not at a process's next pass. A server may be at it too. */
export async function indexAll(place: string): Promise<void> {
  const ledger = await Ledger.open(place);
  try {
    while (!(await indexSessions(ledger, new AbortController().signal)));
  } finally {
    await ledger.close();
  }
}
