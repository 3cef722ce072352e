import { copyFileSync, mkdirSync, readlinkSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { withGrok, withMaka } from "../support/documented-agents.ts";
import { Raft } from "../support/raft.ts";
import { terminal } from "../support/terminal.ts";
import { CLI, World } from "../support/world.ts";

test("it prints the line that makes a login shell find it, which works in a folder of any name", async () => {
  const world = new World().scripted();
  const folder = join(world.home, "it's $(my) bin");
  const first = await world.gangway("raft", "install", "--dir", folder);
  expect([first.code, first.stdout]).toEqual([0, expect.stringContaining("does not find it")]);
  world.write(".profile", /export PATH=.*/.exec(first.stdout)?.[0] ?? "");
  expect((await world.gangway("raft", "install", "--dir", folder)).stdout).toContain("login shell: finds it first");
  expect((await world.spawn(join(folder, "grok"), ["--version"]).done).stdout).toContain("Gangway");
  expect((await world.gangway("raft", "uninstall")).stdout).toContain("Removed");
  expect(world.read(join(folder, "grok"))).toBeUndefined();
});

test("it overwrites no other grok unasked, keeps a displaced one in use, and puts it back", async () => {
  const world = withGrok(new World().scripted(), ".local/bin/grok");
  const before = world.read(".local/bin/grok");
  const refused = await world.gangway("raft", "install");
  expect([refused.code, refused.stderr]).toEqual([2, expect.stringContaining("--replace")]);
  await world.gangway("raft", "uninstall");
  expect(world.read(".local/bin/grok")).toBe(before);
  await Raft.install(world, "--replace");
  expect((await (await Raft.install(world)).grok(["login"]).done).code).toBe(7);
  await world.gangway("raft", "uninstall");
  expect(world.read(".local/bin/grok")).toBe(before);
});

test("it offers to replace the old shim, which is never taken for a real Grok", async () => {
  const world = new World().scripted();
  const shim = world.write("raft-acp-bridge/bin/grok", "#!/bin/sh\necho the shim", 0o755);
  const link = join(world.home, ".local/bin/grok");
  mkdirSync(join(link, ".."), { recursive: true });
  symlinkSync(shim, link);
  const { shows, press } = terminal(world, "gangway raft install");
  await shows("is the raft-acp-bridge shim. Move it aside");
  press("y", "Enter");
  await shows("exit 0");
  expect((await world.spawn(link, ["login"]).done).stderr).toContain("no real Grok");
  await world.gangway("raft", "uninstall");
  expect([readlinkSync(link), world.read(shim)]).toEqual([shim, "#!/bin/sh\necho the shim"]);
});

test("it explains an agent that cannot run in the tier", async () => {
  const { installed } = await Raft.install(withMaka(new World()));
  expect(installed.stdout).toMatch(/✗ maka: Maka cannot run in namespace.*\[agents\.maka\].*local/);
});

test("doctor and the launcher notice that Node has moved", async () => {
  const world = new World().scripted();
  const node = join(world.home, "node");
  copyFileSync(process.execPath, node);
  await world.spawn(node, [CLI, "raft", "install"]).done;
  expect((await world.gangway("doctor")).stdout).toContain("✓ Raft launcher");
  rmSync(node);
  const doctor = await world.gangway("doctor");
  expect([doctor.code, doctor.stdout]).toEqual([2, expect.stringMatching(/Node has moved .*gangway raft install/)]);
  expect((await world.spawn(join(world.home, ".local/bin/grok"), ["--version"]).done).stderr).toContain("has moved");
});
