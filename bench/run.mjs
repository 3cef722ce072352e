// Times Gangway beside a direct pipe to the same scripted agent, interleaved, and checks that each output is whole.
import { spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { cpus, tmpdir } from "node:os";
import { join } from "node:path";

const ROUNDS = 11;
const here = import.meta.dirname;
const scratch = mkdtempSync(join(tmpdir(), "gangway-bench-"));
const workspace = join(scratch, "workspace");
const env = { PATH: process.env.PATH, HOME: scratch, GANGWAY_HOME: join(scratch, "gangway") };
const agent = [process.execPath, join(here, "agent.mjs")];
for (const folder of [workspace, env.GANGWAY_HOME]) mkdirSync(folder);
writeFileSync(join(env.GANGWAY_HOME, "config.toml"), `[agents.bench]\ncommand = ${JSON.stringify(agent)}\n`);

const cli = join(here, "../dist/cli.js");
const direct = (chunks, ...command) => [join(here, "direct.mjs"), String(chunks), ...command];
const run = (chunks, sandbox, ...flags) => [cli, "run", "bench", String(chunks), "--sandbox", sandbox, ...flags];
const rows = [
  ["`run`, one chunk", 1, run(1, "local")],
  ["`run --session`, one chunk", 1, run(1, "local", "--session", "again")],
  ["`run`, one chunk, in `namespace`", 1, run(1, "namespace")],
  ["`run`, 50,000 chunks", 50_000, run(50_000, "local")],
];

function time(args, expected) {
  const start = performance.now();
  const options = { cwd: workspace, env, encoding: "utf8", maxBuffer: 1 << 28, timeout: 60_000 };
  const { status, stdout, stderr } = spawnSync(process.execPath, args, options);
  const elapsed = performance.now() - start;
  if (status !== 0 || stdout.trimEnd() !== expected)
    throw new Error(`The output of ${args.join(" ")} is not whole.\n${stderr}`);
  return elapsed;
}

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

try {
  console.log(`Node ${process.version}, ${cpus().length} cores of ${cpus()[0]?.model}. Medians of ${ROUNDS} rounds.\n`);
  console.log("| Work | Direct pipe | Gangway | Ratio |\n| --- | --- | --- | --- |");
  for (const [name, chunks, args] of rows) {
    const expected = Array.from({ length: chunks }, (_, at) => String(at).padEnd(64, ".")).join("");
    const round = () => [time(direct(chunks, ...agent), expected), time(args, expected)];
    round();
    const rounds = Array.from({ length: ROUNDS }, round);
    const [pipe, gangway] = [0, 1].map((side) => median(rounds.map((times) => times[side])));
    console.log(`| ${name} | ${pipe.toFixed(0)} ms | ${gangway.toFixed(0)} ms | ${(gangway / pipe).toFixed(1)} |`);
  }
} finally {
  rmSync(scratch, { recursive: true, force: true });
}
