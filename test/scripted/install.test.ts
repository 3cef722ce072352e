import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { World } from "../support/world.ts";

// The real npm installs the real agents before the tests start. This one stands in for its faults.
function withNpm(world: World, script: string): World {
  world.write("bin/npm", `#!/bin/sh\nenv > ${world.home}/npm-env; mkdir -p node_modules/.bin\n${script}`, 0o755);
  world.env.PATH = `${world.home}/bin:${process.env.PATH}`;
  return world;
}
const gemini = (version: string) =>
  `printf '#!/bin/sh\\necho ${version}' > node_modules/.bin/gemini; chmod +x node_modules/.bin/gemini`;
const installs = (world: World) => readdirSync(join(world.data, "agents")).filter((name) => name !== ".probes");

test("an install shows its steps, gives npm its settings and no key, and is not repeated", async () => {
  const world = withNpm(new World(), gemini("0.53.0"));
  Object.assign(world.env, { npm_config_registry: "http://127.0.0.1:9", OPENAI_API_KEY: "private" });
  expect((await world.gangway("agents", "install", "gemini")).stderr).toMatch(
    /^Fetching @google\/gemini-cli@0.53.0\nChecking gemini\n✓ .* now/,
  );
  expect([world.read("npm-env")?.includes("npm_config_registry"), world.read("npm-env")?.includes("private")]).toEqual([
    true,
    false,
  ]);
  expect((await world.gangway("agents", "--json")).events).toContainEqual(
    expect.objectContaining({ id: "gemini", source: "installed" }),
  );
  expect((await withNpm(world, "exit 1").gangway("agents", "install", "gemini")).stderr).toMatch(
    /already installed.*run: \S+gemini-0.53.0\/node_modules\/.bin\/gemini$/ms,
  );
});

test.each([
  ['echo "npm error 404 Not Found" >&2; exit 1', "404 Not Found"],
  [gemini("0.1.0"), "instead of 0.53.0"],
  ["true", "could not be started"],
])("a failed install leaves nothing: %s", async (script, message) => {
  const world = withNpm(new World(), script);
  const run = await world.gangway("agents", "install", "gemini");
  expect(run.code).not.toBe(0);
  expect([run.stderr, installs(world)]).toEqual([expect.stringContaining(message), []]);
});

test.each(["SIGINT", "SIGKILL"] as const)(
  "an install that gets %s is not used, and the next one clears it away",
  async (signal) => {
    const world = withNpm(new World(), `${gemini("0.53.0")}; touch ~/halfway; sleep 600`);
    const run = world.start("agents", "install", "gemini");
    await expect.poll(() => world.read("halfway")).toBe("");
    run.child.kill(signal);
    await run.done;
    await expect.poll(() => world.processes()).toEqual([]);
    expect(installs(world)).toHaveLength(signal === "SIGINT" ? 0 : 1);
    expect((await world.gangway("agents")).stdout).toMatch(/gemini .*not installed/);
    await withNpm(world, gemini("0.53.0")).gangway("agents", "install", "gemini");
    expect(installs(world)).toEqual(["gemini-0.53.0"]);
  },
);

test("an agent that npm does not have is refused with its own command", async () => {
  expect(await new World().gangway("agents", "install", "hermes")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("pipx"),
  });
});
