// Times each real agent from a cold start to the end of its first turn: driven directly, and managed in `namespace`.
//   node bench/agents.mjs [AGENT ...]
import { mkdirSync, mkdtempSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { LLMock } from "@copilotkit/aimock";
import { build } from "rolldown";
import { Client } from "./support/client.mjs";
import {
  chosenRows,
  formatMs,
  interleave,
  median,
  printHead,
  printRow,
  roundsOr,
  verdict,
} from "./support/measure.mjs";
import { INSTALLS, ROOT, Site } from "./support/site.mjs";

const MOST_ADDED_MS = 250;
const ANSWER = "The model has answered.";
const AGENTS = {
  claude: { id: "claude", model: "claude-sonnet-4-5", basePath: "" },
  codex: { id: "codex", model: "gpt-5.5", basePath: "/v1" },
  gemini: { id: "gemini", model: "gemini-2.5-pro", basePath: "" },
  opencode: { id: "opencode", model: "mock-coder", basePath: "/v1" },
};

/** The direct side starts each agent by Gangway's own recipe, so that the two differ only by Gangway. */
async function loadRows() {
  const file = join(ROOT, ".build/catalog.mjs");
  const resolve = { mainFields: ["module", "main"] };
  await build({ input: join(ROOT, "src/catalog/index.ts"), platform: "node", resolve, output: { file } });
  return (await import(file)).BUILT_IN;
}

async function firstTurn(client, sessionMeta) {
  await client.initialize();
  await client.newSession(sessionMeta);
  const { said, sinceStartMs } = await client.prompt("Say something.");
  if (!said.includes(ANSWER)) throw new Error(`The agent said: ${said}`);
  await client.close("SIGTERM");
  return sinceStartMs;
}

function direct(site, row, model, baseUrl) {
  const install = readdirSync(INSTALLS).find((name) => name.startsWith(`${row.id}-`));
  const programs = Object.fromEntries(
    row.programs.map(({ name }) => [name, join(INSTALLS, install, "node_modules/.bin", name)]),
  );
  // Gangway too gives each session a new home.
  const home = mkdtempSync(join(site.home, "direct-"));
  const nothing = { mcpServers: [], env: {}, readProjectFiles: () => [], readUserFile: () => "" };
  const recipe = row.launch({ ...nothing, model, home, programs, route: { baseUrl, token: site.env.KEY } });
  for (const [path, text] of Object.entries(recipe.files ?? {})) {
    mkdirSync(dirname(join(home, path)), { recursive: true });
    writeFileSync(join(home, path), text);
  }
  const env = { PATH: site.env.PATH, HOME: home, ...row.env, ...recipe.env };
  const command = [programs[row.programs[0].name], ...row.args, ...(recipe.args ?? [])];
  return firstTurn(new Client(command, { workspace: site.workspace, env }), recipe.sessionMeta);
}

const rows = await loadRows();
const mock = new LLMock({ port: 0, host: "127.0.0.1", logLevel: "silent" });
mock.addFixture({ match: { predicate: () => true }, response: { content: ANSWER } });
const url = await mock.start();

printHead("Agent", "Directly", "Through Gangway", "Added", "Goal");
for (const { id, model, basePath } of chosenRows(AGENTS)) {
  const row = rows.find((one) => one.id === id);
  const providers = { mock: { api: row.api, base_url: url + basePath, model, key_env: "KEY" } };
  const site = new Site({ settings: { providers } }).withRealAgents();
  site.env.KEY = "a-dummy-key";
  const managed = site.gangway("acp", id, "--provider", "mock", "--sandbox", "namespace");
  const sides = [() => direct(site, row, model, url + basePath), () => firstTurn(new Client(managed, site))];
  const [alone, through] = await interleave(sides, roundsOr(5));
  const added = median(through.map((ms, round) => ms - alone[round]));
  const figures = [median(alone), median(through), added].map(formatMs);
  printRow(
    `${row.title} ${row.programs.at(-1).pin}`,
    ...figures,
    verdict(`${MOST_ADDED_MS} ms`, added <= MOST_ADDED_MS),
  );
}
await mock.stop();
