import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { Agent, request } from "node:http";
import { join } from "node:path";
import { text as textOf } from "node:stream/consumers";
import { createParser } from "eventsource-parser";
import { build } from "rolldown";
import { CLI, ROOT, Site } from "./site.mjs";

const file = join(ROOT, ".build/bench-postgres.mjs");
await build({ input: join(ROOT, "test/support/postgres.ts"), platform: "node", external: ["pg"], output: { file } });
const { Postgres, query } = await import(file);

export const now = () => Number(process.hrtime.bigint() / 1000n) / 1000;
export const sum = (values) => values.reduce((all, one) => all + one, 0);

/** Nothing, once the process has ended. */
function procFile(path) {
  try {
    return readFileSync(`/proc/${path}`, "utf8");
  } catch {
    return "";
  }
}

const statOf = (pid) => procFile(`${pid}/stat`).split(" ");
const childrenOf = (parent) =>
  readdirSync("/proc").filter((pid) => /^\d+$/.test(pid) && statOf(pid)[3] === `${parent}`);
/** Of all its threads. The ticks in `stat` are too coarse for an idle process. */
const threadMs = (pid, thread) => procFile(`${pid}/task/${thread}/schedstat`).split(" ")[0] / 1e6;
const processorMs = (pid) => sum(readdirSync(`/proc/${pid}/task`).map((thread) => threadMs(pid, thread)));
/** A worker's cost includes that of the process which fences its agents. */
const withFence = (pid) => [
  pid,
  ...childrenOf(pid).filter((child) => procFile(`${child}/cmdline`).includes("/fence.js")),
];

/** One server with no worker of its own, and some workers, on a PostgreSQL that is theirs alone and syncs. */
class FleetBed {
  #children = [];
  #agent = new Agent({ keepAlive: true });
  #postgres;
  #postmaster;
  #database;
  #site;
  #url;

  async start(workers, agentsEach) {
    this.#postgres = await Postgres.create();
    const database = await this.#postgres.database();
    this.#database = database;
    await this.sql("alter system set shared_preload_libraries = pg_stat_statements");
    await this.#postgres.stop();
    await this.#postgres.start({ flushes: true });
    await this.sql("create extension pg_stat_statements");
    const [{ pid }] = await this.sql("select pid from pg_stat_activity where backend_type = 'checkpointer'");
    this.#postmaster = statOf(pid)[3];
    const agents = { bench: { command: [process.execPath, join(ROOT, "bench/paced-agent.mjs")] } };
    const serve = { max_agents: agentsEach, agents: ["bench"] };
    this.#site = new Site({ settings: { sandbox: "local", idle_seconds: 3600, database, serve, agents } });
    [this.#url] = /http\S+/.exec(await this.#spawn("serve", "--no-worker", "--port", "0"));
    await Promise.all(Array.from({ length: workers }, () => this.#spawn("worker")));
  }

  async close() {
    this.#agent.destroy();
    await Promise.all(this.#children.map((child) => child.kill() && once(child, "exit")));
    await this.#postgres?.destroy();
  }

  sql(text) {
    return query(this.#database, text);
  }

  /** Running totals. The agents' own time is in none of them. */
  async spent() {
    const [counts] = await this.sql(`select sum(calls)::float8 as statements, sum(rows)::float8 as rows
      from pg_stat_statements where query not like '%pg_stat_%'`);
    const [server, ...workers] = this.#children.map(({ pid }) => sum(withFence(pid).map(processorMs)));
    const mainThreads = sum(this.#children.slice(1).map(({ pid }) => threadMs(pid, pid)));
    const main = this.#postmaster;
    const backends = childrenOf(main);
    const endedMs = 10 * sum(statOf(main).slice(15, 17).map(Number));
    const postgres = endedMs + sum([main, ...backends].map((pid) => threadMs(pid, pid)));
    return { ...counts, server, workers: sum(workers), mainThreads, postgres, at: now() };
  }

  /** What the fleet has now, without its agents. */
  async held() {
    const resident = (pid) => /VmRSS:\s+(\d+)/.exec(procFile(`${pid}/status`))[1] / 1024;
    const [{ connections }] = await this.sql(
      "select count(*)::int as connections from pg_stat_activity where application_name = 'gangway'",
    );
    const [serverMiB, ...workers] = this.#children.map(({ pid }) => sum(withFence(pid).map(resident)));
    return { connections, serverMiB, workersMiB: sum(workers) };
  }

  /** Opens a session with one reader. Gives what takes a turn, and says how long after the request the agent had it. */
  async open() {
    const { id } = JSON.parse(await textOf(await this.#call("/sessions", { agent: "bench" })));
    let onEvent;
    const parser = createParser({ onEvent: ({ id, data }) => id && onEvent(JSON.parse(data)) });
    const stream = await this.#call(`/sessions/${id}/events/stream`);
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
      (await this.#call(`/sessions/${id}/messages`, { text })).resume();
      if ((await ended) !== "completed" || said.split(";").length - 1 !== Number.parseInt(text, 10))
        throw new Error("A turn is not whole.");
      return said.split(" ")[1] - sent;
    };
  }

  async #call(path, body) {
    const options = { agent: this.#agent, method: body ? "POST" : "GET", headers: { authorization: "Bearer bench" } };
    const [answer] = await once(request(`${this.#url}/api${path}`, options).end(JSON.stringify(body)), "response");
    if (answer.statusCode !== 200) throw new Error(await textOf(answer));
    return answer;
  }

  async #spawn(...args) {
    const options = { env: { ...this.#site.env, GANGWAY_TOKEN: "bench" }, stdio: ["ignore", "ignore", "pipe"] };
    this.#children.push(spawn(process.execPath, [CLI, ...args], options));
    return String((await once(this.#children.at(-1).stderr, "data"))[0]);
  }
}

/** `sizes` has each fleet's number of workers. */
export async function withFleets(sizes, agentsEach, work) {
  const fleets = sizes.map(() => new FleetBed());
  try {
    for (const [at, size] of sizes.entries()) await fleets[at].start(size, agentsEach);
    return await work(fleets);
  } finally {
    await Promise.all(fleets.map((fleet) => fleet.close()));
  }
}
