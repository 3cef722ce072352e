// Holds 200 streaming sessions with 1,000 readers, some stalled, and checks that each reader gets every chunk once.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { get } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { stringify } from "smol-toml";

const [SESSIONS, FAST, READERS_EACH, SECONDS] = [200, 50, 5, 15];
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

/** Opens a stream. `done` gives the number of chunks up to the next end of a run. */
async function reader(session, after, onChunk) {
  const [answer] = await once(
    get(`${url}/api/sessions/${session}/events/stream?after=${after}`, { headers }),
    "response",
  );
  let [rest, count, seq] = ["", 0, after];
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
          onChunk?.(now() - written);
        }
        if (event.type === "run.ended") resolve({ count, seq });
      }
    });
  }).finally(() => answer.destroy());
  return { answer, done };
}

try {
  const sessions = [];
  while (sessions.length < SESSIONS) {
    const { id } = await post("/sessions", { agent: "bench" });
    const warm = await reader(id, 0);
    await post(`/sessions/${id}/messages`, { text: "1 1 0" });
    sessions.push({ id, after: (await warm.done).seq });
  }
  const delays = [];
  const readers = [];
  // Those of the slow sessions are large, so that a stalled reader's buffers fill.
  const plans = sessions.map((session, at) => ({
    ...session,
    rate: at < FAST ? 100 : 2,
    padding: at >= SESSIONS - 5 ? 200_000 : 40,
  }));
  for (const { id, after, rate } of plans) {
    for (let at = 0; at < READERS_EACH; at++) {
      const stalls = at === 0;
      const one = await reader(id, after, stalls || rate < 100 ? undefined : (delay) => delays.push(delay));
      if (stalls) one.answer.pause();
      readers.push({ ...one, stalls, expected: rate * SECONDS });
    }
  }
  for (const { id, rate, padding } of plans.toReversed())
    await post(`/sessions/${id}/messages`, { text: `${rate * SECONDS} ${rate} ${padding}` });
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
