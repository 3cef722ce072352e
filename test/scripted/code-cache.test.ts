import { cpSync, existsSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { EXIT } from "../../src/cli/exit-codes.ts";
import { ROOT, World } from "../support/world.ts";

const cacheOf = (world: World) => join(world.data, "code-cache/run");

test("compiled code is kept by the first run, privately, and then only read", async () => {
  const world = new World({ ownCodeCache: true }).scripted();
  expect((await world.play('say("one")')).text).toBe("one");
  const kept = statSync(cacheOf(world));
  expect(kept.mode & 0o777).toBe(0o600);
  expect((await world.play('say("two")')).text).toBe("two");
  expect(statSync(cacheOf(world)).ino).toBe(kept.ino);
});

test.each([
  ["cut short", (code: Buffer) => code.subarray(0, code.length >> 1)],
  ["empty", () => Buffer.alloc(0)],
  ["partly zeroed", (code: Buffer) => code.fill(0, code.length >> 2, code.length >> 1)],
])("a cache that is %s is replaced", async (_, damage) => {
  const world = new World({ ownCodeCache: true }).scripted();
  await world.play('say("one")');
  writeFileSync(cacheOf(world), damage(readFileSync(cacheOf(world))));
  const damaged = statSync(cacheOf(world));
  expect(await world.play('say("two")')).toMatchObject({ text: "two", code: 0 });
  expect(statSync(cacheOf(world)).ino).not.toBe(damaged.ino);
});

test("a cache that cannot be written costs only time", async () => {
  const world = new World({ ownCodeCache: true }).scripted();
  world.write(join(world.data, "code-cache"), "not a folder");
  expect(await world.play('say("one")')).toMatchObject({ text: "one", code: 0, stderr: "" });
});

test("an upgrade runs the new code, even of the same length", async () => {
  const world = new World({ ownCodeCache: true }).scripted();
  const dist = join(world.root, "dist");
  cpSync(join(ROOT, "dist"), dist, { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(world.root, "node_modules"));
  const help = async () => (await world.spawn(process.execPath, [join(dist, "cli.js"), "run", "--help"]).done).stdout;
  expect(await help()).toContain("give an agent one prompt");
  expect(existsSync(cacheOf(world))).toBe(true);
  const main = join(dist, "main.js");
  writeFileSync(main, readFileSync(main, "utf8").replace("give an agent one prompt", "GIVE AN AGENT ONE PROMPT"));
  expect(await help()).toContain("GIVE AN AGENT ONE PROMPT");
});

test("a run goes on to its question after an upgrade has deleted its files", async () => {
  const world = new World({ ownCodeCache: true }).scripted();
  const dist = join(world.root, "dist");
  cpSync(join(ROOT, "dist"), dist, { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(world.root, "node_modules"));
  world.command = [process.execPath, join(dist, "cli.js")];
  await world.play('say("one")', "--session", "s", "--keep-warm");
  const script = 'say("begun"); while (!fs.existsSync("go")) await delay(10); await ask({ kind: "execute" })';
  const command = world.start("run", "-c", script);
  await command.shows("begun");
  const holder = world.processes().find((one) => one.command.includes("hold -- s"));
  for (const pid of [command.child.pid, holder?.pid])
    await expect.poll(() => readdirSync(`/proc/${pid}/fd`).length).toBeGreaterThan(100);
  rmSync(dist, { recursive: true });
  world.write("project/go", "");
  expect(await command.done).toMatchObject({ code: EXIT.waiting, stderr: expect.stringContaining("gangway approve") });
});

test("asking for help makes no data folder", async () => {
  const world = new World({ ownCodeCache: true });
  rmSync(world.data, { recursive: true });
  expect((await world.gangway("run", "--help")).code).toBe(0);
  expect(existsSync(world.data)).toBe(false);
});
