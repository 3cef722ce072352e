// Lists and searches 10,000 sessions on each database, and checks every answer against the texts that were stored.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { DatabaseSync } from "@photostructure/sqlite";
import pg from "pg";
import { build } from "rolldown";
import { peakMiBIn } from "./support/client.mjs";
import { madeSession } from "./support/made-sessions.mjs";
import {
  chosenRows,
  formatMiB,
  formatMs,
  interleave,
  median,
  printHead,
  printRow,
  roundsOr,
  timed,
  verdict,
} from "./support/measure.mjs";
import { CLI, ROOT, Site } from "./support/site.mjs";

const [FEW, MANY, FOLDERS, SHOWN, HITS] = [100, 10_000, 20, 100, 25];
const ROUNDS = roundsOr(7);
const PHRASES = {
  "A word that most have": "session",
  "A path that one has": "src/part-17/index.ts",
  "Part of a word": "ncryp",
  "Two characters of Chinese": "迁移",
  "A word that none has": "xylophone",
  "Common words that none has in this order": "the agent of the session is not the run",
  "Three short ones": "the of the",
  "Two letters that none has": "qj",
};
const made = Array.from({ length: MANY }, (_, number) => madeSession(number));

/** Gives the site with so many sessions, of which every twentieth is a draft. The last is the newest. */
async function fill(count, database) {
  const site = new Site({ settings: database ? { database } : {} });
  site.run(site.gangway("sessions"));
  const client = database
    ? new pg.Client(database)
    : new DatabaseSync(join(site.data, "ledger.db"), { timeout: 10_000 });
  await client.connect?.();
  const sql = async (text, values = []) =>
    database ? (await client.query(text, values)).rows : client.prepare(text.replace(/\$\d+/g, "?")).all(...values);
  const insert = (into, rows) => {
    const slots = rows.map((row, at) => `(${row.map((_, column) => `$${at * row.length + column + 1}`)})`);
    return sql(`insert into ${into} values ${slots}`, rows.flat());
  };
  await sql("begin");
  for (const [number, { name, title, runs, events }] of made.slice(0, count).entries()) {
    const at = Date.now() - 60_000 * (count - number);
    const workspace = number % FOLDERS ? join(site.home, `project-${number % FOLDERS}`) : site.workspace;
    const draft = Math.floor(number / FOLDERS) % 20 === number % 20 ? { id: name, roots: [workspace] } : undefined;
    if (draft) {
      mkdirSync(join(site.data, "drafts", name), { recursive: true });
      writeFileSync(join(site.data, "drafts", name, "holds"), "true");
    }
    const selection = JSON.stringify({ agent: "bench", sandbox: "namespace", draft });
    await insert(
      "sessions (name, key, workspace, selection, title, created_at, updated_at, last_seq, last_commit, epoch, held_until)",
      [[name, name, workspace, selection, JSON.stringify(title), at, at, events.length, "", 1, 0]],
    );
    await insert(
      "runs (id, session, first_seq, prompted, crashes, outcome)",
      runs.map(({ id, firstSeq }) => [id, name, firstSeq, 1, 0, "completed"]),
    );
    await insert(
      "events (session, seq, run, at, type, data)",
      events.map(({ run, type, data }, index) => [name, index + 1, run, at, type, data]),
    );
  }
  await sql("commit");
  // As the server's own vacuum would have, in the time that so many sessions take.
  await sql(database ? "vacuum analyze" : "pragma wal_checkpoint(truncate)");
  return Object.assign(site, { count, sql, close: () => (database ? client.end() : client.close()) });
}

function list(site, flags) {
  const status = join(site.home, "status");
  const hook = join(site.home, "peak.cjs");
  writeFileSync(
    hook,
    `const fs = require("fs"); process.on("exit", () => fs.writeFileSync(${JSON.stringify(status)}, fs.readFileSync("/proc/self/status")));`,
  );
  const { ms, printed } = site.run([site.node, "--require", hook, CLI, "sessions", ...flags]);
  const newest = made
    .slice(0, site.count)
    .map(({ name }, number) => ({ name, isHere: number % FOLDERS === 0 }))
    .reverse();
  const isJson = flags.includes("--json");
  const expected = isJson ? newest : newest.sort((a, b) => b.isHere - a.isHere).slice(0, SHOWN);
  const lines = printed.split("\n");
  const names = isJson ? lines.map((line) => JSON.parse(line).name) : lines.slice(1).map((line) => line.split(" ")[0]);
  if (names.join() !== expected.map(({ name }) => name).join()) throw new Error("The list is not right.");
  return { ms, peak: peakMiBIn(readFileSync(status, "utf8")) };
}

async function listing(kind, sites) {
  printHead(`On ${kind}`, `${FEW} sessions`, MANY.toLocaleString("en"), "Ratio", "Peak memory", "Ratio", "Goal");
  for (const flags of [[], ["--json"]]) {
    const sides = await interleave(
      sites.map((site) => () => list(site, flags)),
      ROUNDS,
    );
    const [times, peaks] = ["ms", "peak"].map((key) => sides.map((side) => median(side.map((one) => one[key]))));
    const ratios = [times, peaks].map(([few, many]) => many / few);
    const goal = verdict("1.5", Math.max(...ratios) <= 1.5);
    const command = `\`${["gangway sessions", ...flags].join(" ")}\``;
    printRow(
      command,
      ...times.map(formatMs),
      ratios[0].toFixed(2),
      peaks.map(formatMiB).join("; "),
      ratios[1].toFixed(2),
      goal,
    );
  }
}

/** Asks until it has a page of sessions, or there are no more. */
async function search(url, q) {
  const names = [];
  for (let from = ""; from !== null && names.length < HITS; ) {
    const query = new URLSearchParams({ q, ...(from && { from }) });
    const answer = await fetch(`${url}/api/search?${query}`, { headers: { authorization: "Bearer bench" } });
    const { data, next } = await answer.json();
    names.push(...data.map(({ session }) => session.id));
    from = next;
  }
  return names.slice(0, HITS);
}

async function searching(kind, site) {
  const size = async () =>
    kind === "SQLite"
      ? (await site.sql("pragma page_count"))[0].page_count * 4096
      : Number((await site.sql("select pg_database_size(current_database()) as size"))[0].size);
  const before = await size();
  const options = { env: { ...site.env, GANGWAY_TOKEN: "bench" }, stdio: ["ignore", "ignore", "pipe"] };
  const server = spawn(site.node, [CLI, "serve", "--port", "0"], options);
  try {
    const [url] = /http\S+/.exec((await once(server.stderr, "data"))[0]);
    server.stderr.resume();
    const indexing = await timed(async () => {
      while ((await site.sql("select 1 from sessions where indexed_seq < last_seq limit 1")).length > 0)
        await sleep(500);
    });
    printHead(`Search on ${kind}`, "Sessions that have it", `Until ${HITS} or all are found`, "Goal");
    for (const [about, q] of Object.entries(PHRASES)) {
      const has = (text) => text.toLowerCase().replace(/\s+/g, " ").includes(q);
      const expected = made
        .filter(({ texts }) => texts.some(has))
        .map(({ name }) => name)
        .reverse();
      const once = async () => {
        if ((await search(url, q)).join() !== expected.slice(0, HITS).join())
          throw new Error(`"${q}" is not found right.`);
      };
      const ms = median((await interleave([() => timed(once)], ROUNDS))[0]);
      printRow(`${about}: \`${q}\``, expected.length, formatMs(ms), verdict("200 ms", ms <= 200));
    }
    const [from, to] = [before, await size()].map((bytes) => formatMiB(bytes / 2 ** 20));
    console.log(`\nIndexing them all took ${formatMs(indexing)}, and the store from ${from} to ${to}.`);
  } finally {
    server.kill();
    await once(server, "exit");
  }
}

async function measure(kind, database) {
  const sites = [await fill(FEW, await database()), await fill(MANY, await database())];
  try {
    await listing(kind, sites);
    await searching(kind, sites[1]);
  } finally {
    for (const site of sites) await site.close();
  }
}

const ROWS = {
  sqlite: () => measure("SQLite", () => undefined),
  async postgres() {
    const file = join(ROOT, ".build/bench-postgres.mjs");
    await build({
      input: join(ROOT, "test/support/postgres.ts"),
      platform: "node",
      external: ["pg"],
      output: { file },
    });
    const postgres = await (await import(file)).Postgres.create();
    await measure("PostgreSQL", () => postgres.database()).finally(() => postgres.destroy());
  },
};
for (const row of chosenRows(ROWS)) await row();
