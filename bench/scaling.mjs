// Checks that time grows in line with the work, and memory not at all. Fails if either does not hold.
//   node bench/scaling.mjs [ROW ...]
import { Client } from "./support/client.mjs";
import {
  chosenRows,
  formatMiB,
  formatMs,
  interleave,
  median,
  printHead,
  printRow,
  roundsOr,
} from "./support/measure.mjs";
import { Site, textOf } from "./support/site.mjs";

/** What a tenfold of the work may cost for each piece of it, and in memory. The latter is the collector's slack. */
const MOST_TIME = 1.25;
const MOST_MEMORY = 1.2;
const TURNS = 10_000;
const WINDOW = 1000;

function report(work, small, large, timeRatio) {
  const memoryRatio = large.peak / small.peak;
  const times = [small, large].map(({ ms }) => formatMs(ms));
  const peaks = [small, large].map(({ peak }) => formatMiB(peak));
  printRow(work, times.join("; "), timeRatio.toFixed(2), peaks.join("; "), memoryRatio.toFixed(2));
  if (timeRatio > MOST_TIME || memoryRatio > MOST_MEMORY) process.exitCode = 1;
}

async function chunks() {
  const site = new Site();
  const side = (count) => {
    const expected = textOf(count);
    return async () => {
      const client = await new Client(site.gangway("acp", "bench"), site).open();
      const result = { ...(await client.stream(count, expected)), peak: client.peakMiB };
      await client.close();
      site.checkStored(client.sessionId, expected);
      return result;
    };
  };
  const [small, large] = (await interleave([side(50_000), side(500_000)], roundsOr(3))).map((results) => ({
    ms: median(results.map(({ ms }) => ms)),
    peak: median(results.map(({ peak }) => peak)),
  }));
  report("One turn of 50,000 chunks; of 500,000", small, large, large.ms / 10 / small.ms);
}

async function turns() {
  const site = new Site();
  const expected = textOf(1);
  const after = async (count) => {
    const client = await new Client(site.gangway("acp", "bench"), site).open();
    for (let turn = 0; turn < count; turn++) await client.stream(1, expected);
    return client;
  };
  // Two sessions, so that early and late turns can be timed side by side.
  const clients = [await after(WINDOW), await after(TURNS - WINDOW)];
  const sides = clients.map((client) => () => client.stream(1, expected));
  const [early, late] = (await interleave(sides, WINDOW, 0)).map((results, side) => ({
    ms: median(results.map(({ ms }) => ms)),
    peak: clients[side].peakMiB,
  }));
  for (const client of clients) await client.close();
  site.checkStored(clients[1].sessionId, expected.repeat(TURNS));
  report("A turn in a session's second thousand; in its tenth", early, late, late.ms / early.ms);
}

const rows = chosenRows({ chunks, turns });
printHead("Work", "Time", "Ratio for each piece", "Peak memory", "Ratio of memory");
for (const row of rows) await row();
