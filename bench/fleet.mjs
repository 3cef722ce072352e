// Times a warm session's dispatch, and counts runs a second with one, two and four workers, on real PostgreSQL.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { Agent, request } from "node:http";
import { join } from "node:path";
import { text as textOf } from "node:stream/consumers";
import { createParser } from "eventsource-parser";
import { build } from "rolldown";
import { chosenRows, formatMiB, formatMs, median, printHead, printRow, verdict } from "./support/measure.mjs";
import { CLI, ROOT, Site } from "./support/site.mjs";

const [WARM_UPS, TURNS, SECONDS, AGENTS_EACH] = [100, 301, 6, 8];
/** Prompts for the paced agent: one chunk at once, or a second one after 250 ms. */
const [INSTANT, SLOW] = ["1 1 0", "2 4 0"];
const file = join(ROOT, ".build/bench-postgres.mjs");
await build({ input: join(ROOT, "test/support/postgres.ts"), platform: "node", external: ["pg"], output: { file } });
const { Postgres, query } = await import(file);
const now = () => Number(process.hrtime.bigint() / 1000n) / 1000;
const agent = new Agent({ keepAlive: true });
const statOf = (pid) => readFileSync(`/proc/${pid}/stat`, "utf8").split(" ");
const processorMs = (pids) => pids.reduce((sum, pid) => sum + 10 * (+statOf(pid)[13] + +statOf(pid)[14]), 0);
const residentMiB = (pid) => /VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1] / 1024;

/** One server with no worker of its own, and `count` workers, on an empty database. */
async function withFleet(postgres, count, work) {
  const database = await postgres.database();
  const agents = { bench: { command: [process.execPath, join(import.meta.dirname, "paced-agent.mjs")] } };
  const serve = { max_agents: AGENTS_EACH, agents: ["bench"] };
  const site = new Site({ settings: { sandbox: "local", database, serve, agents } });
  const children = [];
  const start = async (...args) => {
    const options = { env: { ...site.env, GANGWAY_TOKEN: "bench" }, stdio: ["ignore", "ignore", "pipe"] };
    children.push(spawn(process.execPath, [CLI, ...args], options));
    return String((await once(children.at(-1).stderr, "data"))[0]);
  };
  try {
    const [url] = /http\S+/.exec(await start("serve", "--no-worker", "--port", "0"));
    while (children.length <= count) await start("worker");
    const [server, ...workers] = children.map(({ pid }) => pid);
    return await work({ open: () => openSession(url), server, workers, database });
  } finally {
    await Promise.all(children.map((child) => child.kill() && once(child, "exit")));
  }
}

/** Gives what takes a turn, and says how long after the request the agent had its prompt. */
async function openSession(url) {
  const call = async (path, body) => {
    const options = { agent, method: body ? "POST" : "GET", headers: { authorization: "Bearer bench" } };
    const [answer] = await once(request(`${url}/api${path}`, options).end(JSON.stringify(body)), "response");
    if (answer.statusCode !== 200) throw new Error(await textOf(answer));
    return answer;
  };
  const { id } = JSON.parse(await textOf(await call("/sessions", { agent: "bench" })));
  let onEvent;
  const parser = createParser({ onEvent: ({ id, data }) => id && onEvent(JSON.parse(data)) });
  const stream = await call(`/sessions/${id}/events/stream`);
  stream
    .setEncoding("utf8")
    .on("data", parser.feed)
    .on("error", () => {});
  return async (text) => {
    let said = "";
    const ended = new Promise((resolve) => {
      onEvent = (event) => {
        if (event.type === "text") said += event.text;
        if (event.type === "run.ended") resolve(event.outcome);
      };
    });
    const sent = now();
    (await call(`/sessions/${id}/messages`, { text })).resume();
    if ((await ended) !== "completed" || said.split(";").length - 1 !== Number.parseInt(text, 10))
      throw new Error("A turn is not whole.");
    return said.split(" ")[1] - sent;
  };
}

async function warmDispatch(postgres) {
  const times = await withFleet(postgres, 2, async ({ open }) => {
    const turn = await open();
    const all = [];
    while (all.length < WARM_UPS + TURNS) all.push(await turn(INSTANT));
    return all.slice(WARM_UPS).sort((a, b) => a - b);
  });
  printHead("From the HTTP request to the agent's prompt, warm", "95th percentile", "Goal");
  printRow(formatMs(median(times)), formatMs(times[Math.floor(TURNS * 0.95)]), verdict("25 ms", median(times) <= 25));
}

async function throughput(postgres) {
  const costs = ["Processor time a run: server", "workers", "PostgreSQL", "Stored a run", "A worker's memory"];
  printHead("Workers", "Runs a second, 250 ms turns", "Instant turns", ...costs);
  for (const count of [1, 2, 4]) {
    await withFleet(postgres, count, async ({ open, server, workers, database }) => {
      const turns = await Promise.all(Array.from({ length: count * AGENTS_EACH }, open));
      const runsIn = async (seconds, prompt) => {
        const deadline = now() + seconds * 1000;
        let runs = 0;
        const lane = async (turn) => {
          for (await turn(prompt); now() < deadline; await turn(prompt)) runs++;
        };
        await Promise.all(turns.map(lane));
        return runs;
      };
      // Long first turns fill every worker, so the sessions are spread evenly.
      await Promise.all(turns.map((turn) => turn("2 0.3 0")));
      await runsIn(SECONDS / 2, INSTANT);
      const slow = await runsIn(SECONDS, SLOW);
      const backends = readdirSync("/proc").filter((pid) => /^\d+$/.test(pid) && statOf(pid)[1] === "(postgres)");
      const spent = () => [[server], workers, backends].map(processorMs);
      const before = spent();
      const instant = await runsIn(SECONDS, INSTANT);
      const each = spent().map((ms, at) => formatMs((ms - before[at]) / instant));
      const size = ["events", "runs", "inputs"].map((table) => `pg_total_relation_size('${table}')`).join(" + ");
      const [{ bytes }] = await query(database, `select (${size}) / count(*) as bytes from runs`);
      const rates = [slow, instant].map((runs) => (runs / SECONDS).toFixed(0));
      printRow(count, ...rates, ...each, `${(bytes / 1024).toFixed(1)} KiB`, formatMiB(residentMiB(workers[0])));
    });
  }
}

const postgres = await Postgres.create();
try {
  await postgres.stop();
  await postgres.start({ flushes: true });
  for (const row of chosenRows({ warm: warmDispatch, throughput })) await row(postgres);
} finally {
  agent.destroy();
  await postgres.destroy();
}
