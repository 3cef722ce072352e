// Moves an agent's pins in its row and in the docs, installs them, and runs that agent's comparison.
//   npm run pin -- AGENT [VERSION ...]
// Versions come in the order of the row's programs. Without them, each is the newest.
import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import semver from "semver";
import { pinsOf, rowFile } from "./pins.mjs";

const DOC = "docs/agents.md";
/** The others have their tests in test/more/. */
const COMPARED = ["claude", "codex", "gemini", "opencode"];

function fail(message) {
  console.error(message);
  process.exit(2);
}

const [agent = "", ...named] = process.argv.slice(2);
const programs = pinsOf(agent);
if (programs.length === 0) fail("Name an agent that npm installs: npm run pin -- AGENT [VERSION ...]");
if (named.length > 0 && named.length !== programs.length) {
  fail(`Give no version, or one for each of: ${programs.map(({ name }) => name).join(", ")}`);
}

const moves = programs.map((program, at) => {
  const spec = `${program.name}@${named[at] ?? "latest"}`;
  const version = spawnSync("npm", ["view", spec, "version"], { encoding: "utf8" }).stdout.trim();
  if (!/^\d+\.\d+\.\d+$/.test(version)) fail(`npm has no release ${spec}. Nothing was changed.`);
  return { ...program, version };
});

let row = readFileSync(rowFile(agent), "utf8");
for (const { name, pin, oldest, text, version } of moves) {
  console.log(`${name}: ${pin} -> ${version}`);
  // What users have installed goes on running.
  const kept = semver.lt(oldest, version) ? ` oldest: "${oldest}",` : "";
  row = row.replace(text, `npmPackage: "${name}", pin: "${version}",${kept}`);
}
writeFileSync(rowFile(agent), row);
execFileSync("node_modules/.bin/biome", ["format", "--write", rowFile(agent)], { stdio: "ignore" });

const pinCell = new RegExp(`(?<=^\\| \`${agent}\` \\|)[^|]*\\d\\.\\d[^|]*`, "m");
const manual = readFileSync(DOC, "utf8");
if (!pinCell.test(manual)) fail(`No table in ${DOC} has the pins of ${agent}. Add them.`);
const versions = moves.map(({ version }) => version);
writeFileSync(
  DOC,
  manual.replace(pinCell, (cell) => cell.replace(/\d+\.\d+\.\d+/g, (old) => versions.shift() ?? old)),
);

// The tests take whichever install they find.
if (moves.some(({ pin, version }) => pin !== version)) {
  rmSync(`.cache/gangway/agents/${[agent, ...moves.map(({ pin }) => pin)].join("-")}`, {
    recursive: true,
    force: true,
  });
}

for (const [command, ...args] of [
  ["scripts/setup.sh", agent],
  [COMPARED.includes(agent) ? "scripts/compare.sh" : "scripts/test-more.sh", "-t", `\\b${agent}\\b`],
]) {
  const { status } = spawnSync(command, args, { stdio: "inherit" });
  if (status !== 0) process.exit(status ?? 1);
}
