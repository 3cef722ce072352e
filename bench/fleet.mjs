// On real PostgreSQL: a warm session's dispatch, and what runs, streams and idle sessions cost one worker and eight.
import { setTimeout as sleep } from "node:timers/promises";
import { now, sum, withFleets } from "./support/fleet-bed.mjs";
import {
  chosenRows,
  formatMiB,
  formatMs,
  interleave,
  median,
  printHead,
  printRow,
  roundsOr,
  verdict,
} from "./support/measure.mjs";

const [TURNS, SESSIONS, STREAMS, RUNS_A_SECOND, ROUND_SECONDS] = [301, 64, 32, 20, 4];
const WORKERS = [1, 8];
/** Both fleets get the same number of runs in this time, so V8 has optimised less in each of eight workers than in one. */
const WARM_UP_SECONDS = 55;
/** Prompts for the paced agent: one chunk at once, and 20 a second for 4 s. */
const [INSTANT, STREAM] = ["1 1 0", "80 20 40"];
const PROCESSES = ["server", "workers", "postgres"];
const TIMES = ["Processor time", "Server", "Workers", "PostgreSQL", "Workers' main threads"];

const mapKeys = (costs, how) => Object.fromEntries(Object.keys(costs).map((key) => [key, how(key)]));
const divided = (costs, by) => mapKeys(costs, (key) => costs[key] / by);
const minus = (one, other) => mapKeys(one, (key) => one[key] - other[key]);
const medians = (rounds) => mapKeys(rounds[0], (key) => median(rounds.map((round) => round[key])));
const means = (rounds) => mapKeys(rounds[0], (key) => sum(rounds.map((round) => round[key])) / rounds.length);
const totalOf = (costs) => sum(PROCESSES.map((name) => costs[name]));
const timesOf = (costs) => [totalOf(costs), ...PROCESSES.map((name) => costs[name]), costs.mainThreads].map(formatMs);

async function costOf(fleet, work) {
  const before = await fleet.spent();
  await work();
  return minus(await fleet.spent(), before);
}

async function secondOf(fleet, work) {
  const cost = await costOf(fleet, work);
  return divided(cost, cost.at / 1000);
}

/** The median leaves out a collection of the garbage of earlier work. By the end, spare connections have closed. */
async function atRest(fleet) {
  const seconds = [];
  while (seconds.length < 5) seconds.push(await secondOf(fleet, () => sleep(2100)));
  return { ...medians(seconds), ...(await fleet.held()) };
}

/** Each session in turn has a run, eight at a time at most. `due` may hold a run back. */
async function takeTurns(turns, runs, due) {
  const lane = async (_, first) => {
    for (let run = first; run < runs; run += 8) {
      await due?.(run);
      await turns[run % turns.length](INSTANT);
    }
  };
  await Promise.all(Array.from({ length: 8 }, lane));
}

async function warmDispatch() {
  const times = await withFleets([2], SESSIONS, async ([fleet]) => {
    const turn = await fleet.open();
    const all = [];
    while (all.length < 100 + TURNS) all.push(await turn(INSTANT));
    return all.slice(-TURNS).sort((a, b) => a - b);
  });
  printHead("From the HTTP request to the agent's prompt, warm", "95th percentile", "Goal");
  printRow(formatMs(median(times)), formatMs(times[Math.floor(TURNS * 0.95)]), verdict("25 ms", median(times) <= 25));
}

/** Gives each fleet's sessions, which have a warm agent and a reader each. */
async function idleCost(fleets) {
  const empty = await Promise.all(fleets.map(atRest));
  const open = async (fleet, side) => {
    const turns = await Promise.all(Array.from({ length: SESSIONS }, () => fleet.open()));
    await takeTurns(turns, SESSIONS);
    const { length } = await fleet.sql("select from launches group by holder");
    if (length !== WORKERS[side]) throw new Error(`Only ${length} of ${WORKERS[side]} workers have sessions.`);
    return turns;
  };
  const sessions = await Promise.all(fleets.map(open));
  const live = await Promise.all(fleets.map(atRest));
  const held = ["Server's memory", "Workers' memory", "Connections"];
  printHead("A second at rest: workers", "Idle sessions", ...TIMES, "Statements", "Rows", ...held);
  for (const [side, workers] of WORKERS.entries()) {
    for (const [count, cost] of [
      [0, empty[side]],
      [SESSIONS, live[side]],
    ]) {
      const counts = [cost.statements, cost.rows].map(Math.round);
      const memory = [cost.serverMiB, cost.workersMiB].map(formatMiB);
      printRow(workers, count, ...timesOf(cost), ...counts, ...memory, cost.connections);
    }
  }
  return sessions;
}

/** Both fleets get the same runs at the same fixed rate, so neither gains by batching. Their upkeep counts too. */
async function runCost(fleets, sessions) {
  let warmUps = 0;
  for (const end = now() + 1000 * WARM_UP_SECONDS; now() < end; warmUps += SESSIONS)
    await Promise.all(sessions.map((turns) => takeTurns(turns, SESSIONS)));
  const runs = RUNS_A_SECOND * ROUND_SECONDS;
  const paced = (turns, start) => takeTurns(turns, runs, (run) => sleep(start + (1000 * run) / RUNS_A_SECOND - now()));
  const sides = fleets.map(
    (fleet, side) => async () => divided(await costOf(fleet, () => paced(sessions[side], now())), runs),
  );
  const results = await interleave(sides, roundsOr(5), 0);
  printHead(`A run, after ${warmUps} others: workers`, "Runs a second", ...TIMES, "Statements", "Stored");
  for (const [side, rounds] of results.entries()) {
    const cost = means(rounds);
    const size = ["events", "runs", "inputs"].map((table) => `pg_total_relation_size('${table}')`).join(" + ");
    const [{ bytes }] = await fleets[side].sql(`select (${size}) / count(*) as bytes from runs`);
    const stored = `${(bytes / 1024).toFixed(1)} KiB`;
    printRow(WORKERS[side], Math.round(1000 / cost.at), ...timesOf(cost), cost.statements.toFixed(1), stored);
  }
  const ratios = results[1].map((many, round) => totalOf(many) / totalOf(results[0][round]));
  // Of all rounds together, because a median would leave out the collections of garbage, which each worker has.
  const ratio = totalOf(means(results[1])) / totalOf(means(results[0]));
  const range = [Math.min(...ratios), Math.max(...ratios)].map((one) => one.toFixed(2)).join(" to ");
  printHead(`A run's cost with ${WORKERS[1]} workers, to its cost with one`, "Single rounds", "Goal");
  printRow(ratio.toFixed(2), range, verdict("1.25", ratio <= 1.25));
}

async function streamCost(fleets, sessions) {
  printHead(`A second of one of ${STREAMS} streams of 20 chunks a second: workers`, ...TIMES, "Statements");
  for (const [side, fleet] of fleets.entries()) {
    const stream = () => Promise.all(sessions[side].slice(0, STREAMS).map((turn) => turn(STREAM)));
    const cost = divided(await secondOf(fleet, stream), STREAMS);
    printRow(WORKERS[side], ...timesOf(cost), cost.statements.toFixed(1));
  }
}

function costs() {
  return withFleets(WORKERS, SESSIONS, async (fleets) => {
    const sessions = await idleCost(fleets);
    await runCost(fleets, sessions);
    await streamCost(fleets, sessions);
  });
}

for (const row of chosenRows({ warm: warmDispatch, costs })) await row();
