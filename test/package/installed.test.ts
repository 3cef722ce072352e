// scripts/package.sh has installed the package outside the checkout, and runs these.
import { copyFileSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { useBrowser } from "../support/browser.ts";
import { Raft } from "../support/raft.ts";
import { managedWorld, REAL_AGENTS, type RealAgent } from "../support/real-agents.ts";
import { Served } from "../support/server.ts";
import { type Json, ROOT, type World } from "../support/world.ts";

const { STAGE = "" } = process.env;
const PACKAGE = join(STAGE, "prefix/lib/node_modules/acp-gangway");
const NODES = [
  process.execPath,
  ...readdirSync(join(STAGE, "nodes")).map((name) => join(STAGE, "nodes", name, "bin/node")),
];
const NOBODY = 65534;
const agent = REAL_AGENTS[2] as RealAgent;
const browser = useBrowser();

/** A user who is not root, with the package and one agent installed, and this Node. */
async function installed(node: string) {
  const { world, model } = await managedWorld();
  const agents = join(world.data, "agents");
  rmSync(agents, { recursive: true });
  mkdirSync(agents);
  for (const name of readdirSync(join(STAGE, "agents"))) symlinkSync(join(STAGE, "agents", name), join(agents, name));
  world.env.PATH = `${dirname(node)}:/usr/bin:/bin`;
  world.command = [join(STAGE, "prefix/bin/gangway")];
  if (process.getuid?.() === 0) world.user = { uid: NOBODY, gid: NOBODY };
  return { world, model };
}

function withExample(world: World): string {
  const app = dirname(world.write("app/package.json", '{ "type": "module" }'));
  mkdirSync(join(app, "node_modules"));
  symlinkSync(PACKAGE, join(app, "node_modules/acp-gangway"));
  copyFileSync(join(ROOT, "examples/library.mjs"), join(app, "library.mjs"));
  return join(app, "library.mjs");
}

test("it holds no tests, fixtures or sources", () => {
  const files = readdirSync(PACKAGE, { recursive: true, encoding: "utf8" }).filter(
    (path) => !/^node_modules/.test(path),
  );
  expect(files.filter((path) => !path.includes("/")).sort()).toEqual([
    "LICENSE",
    "README.md",
    "config.schema.json",
    "dist",
    "package.json",
  ]);
  expect(files.filter((path) => /\b(tests?|fixtures?)\b|(?<!\.d)\.tsx?$/.test(path))).toEqual([]);
});

test("it has the bill of materials and the licences of this build, wherever it was built", () => {
  for (const file of ["dist/sbom.cdx.json", "dist/THIRD-PARTY-LICENSES.md"])
    expect(readFileSync(join(PACKAGE, file), "utf8")).toBe(readFileSync(join(ROOT, file), "utf8"));
  const components: Json[] = JSON.parse(readFileSync(join(PACKAGE, "dist/sbom.cdx.json"), "utf8")).components;
  expect(components.map(({ name }) => name)).toContain("commander");
  expect(components.filter(({ licenses }) => !licenses?.length).map(({ name }) => name)).toEqual([]);
});

test("the library's example runs, and its types check with nothing else installed", async () => {
  const { world, model } = await installed(process.execPath);
  const example = withExample(world);
  model.answers(agent.shell("touch made"), "Not allowed.");
  const ran = await world.spawn("node", [example, "Go."], { env: { AGENT: agent.id } }).done;
  expect([ran.stdout, world.read("project/made")], ran.stderr).toEqual(["Not allowed.\ncompleted\n", undefined]);

  world.user = undefined;
  const typed = world.write(
    "app/typed.mts",
    `${world.read(example)}\n// @ts-expect-error\ngangway.open({ agent: 1 });`,
  );
  const flags = ["--noEmit", "--strict", "--module", "nodenext", "--types", "node"];
  const types = ["--typeRoots", join(ROOT, "node_modules/@types")];
  expect(await world.spawn(join(ROOT, "node_modules/.bin/tsc"), [...flags, ...types, typed]).done).toMatchObject({
    stdout: "",
    code: 0,
  });
});

describe.each(NODES)("on %s", (node) => {
  test("a real agent works in the sandbox, is undone, answers in Raft, and is shown in the console", async () => {
    const { world, model } = await installed(node);
    model.answers(agent.shell("id -u > made.txt"), "All done.");
    const run = await world.run(agent.id, "Make the file.", "--approve", "all");
    expect([run.code, run.text, run.of("run.started")[0]?.sandbox], run.stderr).toEqual([0, "All done.", "namespace"]);
    expect(world.read("project/made.txt")).toMatch(/^[1-9]/);
    const diff = await world.gangway("diff");
    expect(diff.stdout, diff.stderr).toContain(`+++ b/made.txt\n@@ -0,0 +1 @@\n+${world.read("project/made.txt")}`);
    const undo = await world.gangway("undo");
    expect([undo.code, world.read("project/made.txt")], undo.stderr).toEqual([0, undefined]);

    const raft = await Raft.install(world);
    model.answers("Hello from Raft.");
    const grok = await raft.start({ model: `${agent.id}_${agent.model}` });
    expect(await grok.prompt("Say hello.")).toMatchObject({ stopReason: "end_turn" });
    await grok.stop();

    const page = await browser.signedIn(await Served.start(world));
    await page.getByText("Make the file.").click();
    await page.getByText("All done.").waitFor();
  });
});
