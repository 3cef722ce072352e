// Holds 200 streaming sessions with 1,000 readers, some stalled, and checks that each reader gets every chunk once.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { formatMiB, formatMs, interleave, median, printHead, printRow, roundsOr, verdict } from "./support/measure.mjs";
import { CLI, Site } from "./support/site.mjs";

const [SESSIONS, FAST, READERS, SECONDS] = [200, 50, 1000, 15];
const [RATE, FILLING, LEAD_SECONDS, SETTLING_SECONDS] = [100, 60, 3, 1];
/** Two hundred optimising compilers would take the cores from the server. */
const AGENT = [process.execPath, "--no-opt", "--single-threaded", join(import.meta.dirname, "paced-agent.mjs")];
const headers = { authorization: "Bearer bench" };
const now = () => Number(process.hrtime.bigint() / 1000n) / 1000;

async function post(url, path, body) {
  const answer = await fetch(`${url}/api${path}`, { method: "POST", headers, body: JSON.stringify(body) });
  if (!answer.ok) throw new Error(await answer.text());
  return answer.json();
}

const received = Buffer.alloc(65_536);
const RUN_ENDED = '"type":"run.ended"';

/**
 * Opens a stream, and reads to the end of so many runs. It only notes what comes when, and is checked afterwards:
 * parsing a thousand streams would take a core from the server.
 */
async function reader(url, session, after, runs) {
  const reads = [];
  let [ends, tail] = [0, ""];
  const callback = (bytes) => {
    const text = received.latin1Slice(0, bytes);
    reads.push(text, now());
    const recent = tail + text;
    tail = recent.slice(1 - RUN_ENDED.length);
    ends += recent.split(RUN_ENDED).length - 1;
    if (ends === runs && recent.endsWith("\n\n")) socket.destroy();
    socket.emit("read");
  };
  const { hostname: host, port } = new URL(url);
  const socket = connect({ host, port, onread: { buffer: received, callback } });
  const path = `/api/sessions/${session}/events/stream?after=${after}`;
  socket.write(`GET ${path} HTTP/1.1\r\nhost: ${host}\r\nauthorization: ${headers.authorization}\r\n\r\n`);
  await once(socket, "read");
  const done = once(socket, "close");
  return { socket, done, check: (onChunk) => done.then(() => check(session, after, reads, onChunk)) };
}

/** Gives the last position, and the number of chunks in the last run. */
function check(session, after, reads, onChunk) {
  let [rest, count, seq] = ["", 0, after];
  for (let read = 0; read < reads.length; read += 2) {
    const frames = (rest + reads[read]).split("\n\n");
    rest = frames.pop();
    for (const frame of frames.filter((one) => one.includes("\ndata: "))) {
      const event = JSON.parse(frame.slice(frame.indexOf("\ndata: ") + 7));
      if (event.seq !== ++seq) throw new Error(`${session} has a gap or a repeat at ${seq}.`);
      for (const chunk of event.type === "text" ? event.text.split(";").slice(0, -1) : []) {
        const [at, written] = chunk.split(" ", 2).map(Number);
        if (at !== count++) throw new Error(`${session} lost a chunk.`);
        onChunk?.(reads[read + 1] - written, at);
      }
      if (event.type === "input") count = 0;
    }
  }
  return { count, seq };
}

/** Gives the delay of each chunk of the fast sessions. They have `followers` readers each, and one that is stalled. */
async function load(url, followers) {
  const send = (id, ...numbers) => post(url, `/sessions/${id}/messages`, { text: numbers.join(" ") });
  const sessions = [];
  const warmUp = async () => {
    const { id } = await post(url, "/sessions", { agent: "bench" });
    const warm = await reader(url, id, 0, 1);
    await send(id, 1, 1, 0);
    sessions.push({ id, after: (await warm.check()).seq });
  };
  while (sessions.length < SESSIONS) await Promise.all(Array.from({ length: 4 }, warmUp));
  const delays = [];
  const readers = [];
  const plans = sessions.map((session, at) => ({ ...session, isFast: at < FAST, fills: at >= SESSIONS - 5 }));
  for (const plan of plans) {
    const { id, isFast, fills } = plan;
    const stalled = await reader(url, id, plan.after, fills ? 2 : 1);
    stalled.socket.pause();
    // Megabytes first, so that some stalled readers' buffers are full.
    if (fills) {
      const first = await reader(url, id, plan.after, 1);
      await send(id, FILLING, 1000, 200_000);
      plan.after = (await first.check()).seq;
    }
    const expected = isFast ? RATE * SECONDS : SECONDS + LEAD_SECONDS;
    readers.push({ ...stalled, stalls: true, expected });
    const measure = (delay, at) => isFast && at >= RATE * SETTLING_SECONDS && delays.push(delay);
    const count = isFast ? followers : (READERS - SESSIONS - FAST * followers) / (SESSIONS - FAST);
    for (let made = 0; made < count; made++)
      readers.push({ ...(await reader(url, id, plan.after, 1)), expected, measure });
  }
  for (const { id } of plans.filter(({ isFast }) => !isFast)) await send(id, SECONDS + LEAD_SECONDS, 1, 40);
  await Promise.all(plans.filter(({ isFast }) => isFast).map(({ id }) => send(id, RATE * SECONDS, RATE, 40)));
  await Promise.all(readers.filter(({ stalls }) => !stalls).map(({ done }) => done));
  for (const { socket } of readers) socket.resume();
  for (const { check, expected, measure } of readers)
    if ((await check(measure)).count !== expected) throw new Error("A reader lost chunks.");
  return { readers: readers.length, delays: Float64Array.from(delays).sort() };
}

async function round(followers) {
  const settings = { sandbox: "local", serve: { max_agents: SESSIONS }, agents: { bench: { command: AGENT } } };
  const env = { ...new Site({ settings }).env, GANGWAY_TOKEN: "bench" };
  const server = spawn(process.execPath, [CLI, "serve", "--port", "0"], { env, stdio: ["ignore", "ignore", "pipe"] });
  try {
    const [url] = /http\S+/.exec((await once(server.stderr, "data"))[0]);
    const { readers, delays } = await load(url, followers);
    const [middle, tail] = [0.5, 0.99].map((share) => delays[Math.floor(delays.length * share)]);
    const peak = /VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${server.pid}/status`, "utf8"))[1] / 1024;
    return { readers, middle, tail, peak };
  } finally {
    server.kill();
    await once(server, "exit");
  }
}

const FOLLOWERS = [1, 4];
const sides = await interleave(
  FOLLOWERS.map((followers) => () => round(followers)),
  roundsOr(3),
  0,
);
printHead(
  "Live readers of each fast session",
  "All readers",
  "Median",
  "99th percentile",
  "Goal",
  "Server's peak memory",
);
for (const [side, rounds] of sides.entries()) {
  const [middles, tails, peaks] = ["middle", "tail", "peak"].map((key) => rounds.map((one) => one[key]));
  const range = `${formatMs(median(tails))} (${Math.min(...tails).toFixed(0)} to ${Math.max(...tails).toFixed(0)})`;
  const goal = verdict("50 ms", median(tails) < 50);
  printRow(FOLLOWERS[side], rounds[0].readers, formatMs(median(middles)), range, goal, formatMiB(Math.max(...peaks)));
}
