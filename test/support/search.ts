import { DatabaseSync } from "@photostructure/sqlite";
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

/**
 * Gives each of these sessions so many passages in a SQLite ledger's index, in one part and without a history. Each has
 * 1,000 terms, and the term `0NAME`, which comes before them.
 */
export function fillIndex(file: string, names: string[], passages: number): void {
  const database = new DatabaseSync(file);
  const add = database.prepare("insert into passages (session, after_seq, last_seq) values (?, 0, 0)");
  const addTerms = database.prepare("insert into passage_terms (rowid, terms) values (last_insert_rowid(), ?)");
  const terms = Array.from({ length: 1000 }, (_, at) => `t${at}`).join(" ");
  database.exec("begin");
  for (const name of names) {
    for (let count = 0; count < passages; count++) {
      add.run(name);
      addTerms.run(`0${name} ${terms}`);
    }
  }
  database.exec("commit");
  database.close();
}
