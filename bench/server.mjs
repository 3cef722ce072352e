// Holds 200 streaming sessions with 1,000 readers, some stalled, and checks that each reader gets every chunk once.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { stringify } from "smol-toml";

const [SESSIONS, FAST, READERS_EACH, SECONDS] = [200, 50, 5, 15];
const [RATE, FILLING, LEAD_SECONDS, SETTLING_SECONDS] = [100, 60, 3, 1];
const here = import.meta.dirname;
const scratch = mkdtempSync(join(tmpdir(), "gangway-bench-"));
const agents = { bench: { command: [process.execPath, join(here, "paced-agent.mjs")] } };
writeFileSync(join(scratch, "config.toml"), stringify({ sandbox: "local", serve: { max_agents: SESSIONS }, agents }));
const env = { PATH: process.env.PATH, HOME: join(scratch, "home"), GANGWAY_HOME: scratch, GANGWAY_TOKEN: "bench" };
const server = spawn(process.execPath, [join(here, "../dist/cli.js"), "serve", "--port", "0"], {
  env,
  stdio: ["ignore", "ignore", "pipe"],
});
const [url] = /http\S+/.exec((await once(server.stderr, "data"))[0]);
const headers = { authorization: "Bearer bench" };
const now = () => Number(process.hrtime.bigint() / 1000n) / 1000;

async function post(path, body) {
  const answer = await fetch(`${url}/api${path}`, { method: "POST", headers, body: JSON.stringify(body) });
  if (!answer.ok) throw new Error(await answer.text());
  return answer.json();
}

/** Opens a stream. `done` gives the number of chunks of the last of so many runs. */
async function reader(session, after, runs, onChunk) {
  const [answer] = await once(
    get(`${url}/api/sessions/${session}/events/stream?after=${after}`, { headers }),
    "response",
  );
  let [rest, count, seq, ends] = ["", 0, after, 0];
  const done = new Promise((resolve, reject) => {
    answer.setEncoding("utf8").on("data", (text) => {
      const frames = (rest + text).split("\n\n");
      rest = frames.pop();
      for (const frame of frames.filter((one) => one.startsWith("id"))) {
        const event = JSON.parse(frame.slice(frame.indexOf("{")));
        if (event.seq !== ++seq) reject(new Error(`${session} has a gap or a repeat at ${seq}.`));
        for (const chunk of event.type === "text" ? event.text.split(";").slice(0, -1) : []) {
          const [at, written] = chunk.split(" ", 2).map(Number);
          if (at !== count++) reject(new Error(`${session} lost a chunk.`));
          onChunk?.(now() - written, at);
        }
        if (event.type === "input") count = 0;
        if (event.type === "run.ended" && ++ends === runs) resolve({ count, seq });
      }
    });
  }).finally(() => answer.destroy());
  return { answer, done };
}

try {
  const sessions = [];
  const warmUp = async () => {
    const { id } = await post("/sessions", { agent: "bench" });
    const warm = await reader(id, 0, 1);
    await post(`/sessions/${id}/messages`, { text: "1 1 0" });
    sessions.push({ id, after: (await warm.done).seq });
  };
  while (sessions.length < SESSIONS) await Promise.all(Array.from({ length: 4 }, warmUp));
  const delays = [];
  const readers = [];
  const send = (id, ...numbers) => post(`/sessions/${id}/messages`, { text: numbers.join(" ") });
  const plans = sessions.map((session, at) => ({ ...session, isFast: at < FAST, fills: at >= SESSIONS - 5 }));
  for (const plan of plans) {
    const { id, isFast, fills } = plan;
    const stalled = await reader(id, plan.after, fills ? 2 : 1);
    stalled.answer.pause();
    // Megabytes first, so that some stalled readers' buffers are full.
    if (fills) {
      const first = await reader(id, plan.after, 1);
      await send(id, FILLING, 1000, 200_000);
      plan.after = (await first.done).seq;
    }
    const expected = isFast ? RATE * SECONDS : SECONDS + LEAD_SECONDS;
    readers.push({ ...stalled, stalls: true, expected });
    const measure = (delay, at) => isFast && at >= RATE * SETTLING_SECONDS && delays.push(delay);
    while (readers.length % READERS_EACH > 0) readers.push({ ...(await reader(id, plan.after, 1, measure)), expected });
  }
  for (const { id } of plans.filter(({ isFast }) => !isFast)) await send(id, SECONDS + LEAD_SECONDS, 1, 40);
  await Promise.all(plans.filter(({ isFast }) => isFast).map(({ id }) => send(id, RATE * SECONDS, RATE, 40)));
  await Promise.all(readers.filter(({ stalls }) => !stalls).map(({ done }) => done));
  for (const { answer } of readers) answer.resume();
  for (const { done, expected } of readers)
    if ((await done).count !== expected) throw new Error("A reader lost chunks.");

  const peak = /VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${server.pid}/status`, "utf8"))[1] / 1024;
  const sorted = Float64Array.from(delays).sort();
  const cells = [0.5, 0.99].map((share) => `${sorted[Math.floor(sorted.length * share)].toFixed(1)} ms`);
  console.log(
    "\n| Sessions | Readers | Lost | Median | 99th percentile | Server's peak memory |\n| --- | --- | --- | --- | --- | --- |",
  );
  console.log(`| ${SESSIONS} | ${readers.length} | 0 | ${cells.join(" | ")} | ${peak.toFixed(0)} MiB |`);
} finally {
  server.kill();
  await once(server, "exit");
  rmSync(scratch, { recursive: true, force: true });
}
