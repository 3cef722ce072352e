import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { parse, stringify } from "smol-toml";
import { onTestFinished } from "vitest";
import { REAL_AGENTS, type RealAgent } from "./real-agents.ts";
import { type Json, ROOT, type World } from "./world.ts";

/** By default, the smallest install. */
export const AGENT = REAL_AGENTS.find(({ id }) => id === (process.env.TIERS_AGENT ?? "gemini")) as RealAgent;

/** Serves on an address of a testbed that its containers can reach, for the length of one test. */
export async function serveAt(host: string, listener: RequestListener): Promise<string> {
  const server = createServer(listener);
  await once(server.listen(0, host), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://${host}:${(server.address() as AddressInfo).port}`;
}

/** Gives the address of a repository whose `a.txt` says "old". */
export async function serveRepository(world: World, host: string): Promise<string> {
  const commit = "git add .; git -c user.name=t -c user.email=t@example.test commit -qm one; git update-server-info";
  execFileSync("sh", ["-ec", `git init -q site; cd site; echo old > a.txt; ${commit}`], {
    cwd: world.home,
    env: world.env,
  });
  const site = await serveAt(host, ({ url = "" }, response) => {
    const file = join(world.home, "site", url.replace(/\?.*/, ""));
    response.writeHead(existsSync(file) ? 200 : 404).end(existsSync(file) ? readFileSync(file) : "");
  });
  return `${site}/.git`;
}

/** A shipped config, with `AGENT` on a mock model whose key is in MOCK_KEY. */
export function shippedConfig(path: string, modelUrl: string, repository: string, changes: object = {}): string {
  const shipped: Json = parse(readFileSync(join(ROOT, path), "utf8"));
  const mock = { api: AGENT.api, base_url: modelUrl + AGENT.basePath, key_env: "MOCK_KEY", model: AGENT.model };
  return stringify({
    ...shipped,
    ...changes,
    serve: { ...shipped.serve, default: AGENT.id, agents: [AGENT.id], repositories: [repository] },
    providers: { ...shipped.providers, mock },
    agents: { ...shipped.agents, [AGENT.id]: { provider: "mock" } },
  });
}
