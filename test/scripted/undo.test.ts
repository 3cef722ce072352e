import { existsSync, mkdtempSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { AcpClient } from "../support/acp.ts";
import { developer, inShell, stateOf } from "../support/folders.ts";
import { killer, STRIDE } from "../support/kills.ts";
import { long } from "../support/long.ts";
import { terminal } from "../support/terminal.ts";

test("the user's later edits stay, a conflict changes nothing, and redo brings back what --force took", async () => {
  const { world, work, user, state } = developer();
  await work("sed -i 2s/.*/agent/ notes.txt; echo agent >>src/a.js; echo agent >new.txt");
  user("sed -i 25s/.*/mine/ notes.txt; sed -i s/agent/mine/ src/a.js");
  const mixed = state();

  const refused = await world.gangway("undo");
  expect([refused.code, state()]).toEqual([1, mixed]);
  expect(refused.stderr).toMatch(/src\/a\.js[\s\S]*--force/);
  expect((await world.gangway("undo", "--force")).stdout).toMatch(/Undid run 1:[\s\S]*new.txt/);
  expect(user("sed -n '2p;25p' notes.txt; tail -1 src/a.js; ls new.txt 2>/dev/null || :")).toBe("2\nmine\n5\n");
  await world.gangway("redo");
  expect(state()).toEqual(mixed);
});

test("undo takes paths, then the rest, then the run before; the log and the agent are told", async () => {
  const { world, work, state } = developer();
  const start = state();
  await work("echo 1 >one");
  await work("echo 2 >two; echo 2 >src/two");
  await work(":");
  const undo = async (...args: string[]) => (await world.gangway("undo", "--json", ...args)).events[0];
  expect(await undo("--", "src")).toMatchObject({ runs: [2], files: [{ path: "src/two" }] });
  expect(await undo()).toMatchObject({ runs: [2], files: [{ path: "two" }] });
  expect((await world.gangway("log", "s")).stdout).toMatch(/Run 1.*can be undone[\s\S]*Run 2.*undone/);
  expect([(await undo()).runs, state()]).toEqual([[1], start]);
  expect((await world.gangway("undo")).stderr).toContain("nothing to undo");

  await world.scripted().play('say("next")', "--session", "s");
  expect(JSON.stringify(world.received("session/prompt"))).toMatch(/has undone changes of your turn 2.*src\/two/);
});

test("a path that stands where the session goes gets the remedy, and log takes the last session too", async () => {
  const { world, work, state } = developer();
  await work("echo agent >>notes.txt");
  const changed = state();
  for (const verb of ["diff", "undo", "apply"]) {
    const { code, stderr } = await world.gangway(verb, "notes.txt");
    expect([code, stderr]).toEqual([2, expect.stringContaining("Put -- before paths: -- notes.txt")]);
  }
  expect(state()).toEqual(changed);
  expect((await world.gangway("log")).stdout).toMatch(/Run 1.*can be undone/);

  await work("mkdir s");
  expect((await world.gangway("undo", "s", "--run", "1")).code).toBe(0);
  expect((await world.gangway("diff")).stderr).toContain("has changed no file, or its changes have been undone");
});

test("checkpoints outlive the user's gc and the loss of .git", async () => {
  const { world, work, user, state } = developer();
  user("for n in $(seq 300); do echo $n >src/f$n; done; git add src/f*; git commit -qm many src/f*");
  const before = state();
  await work("rm -rf .git src");
  expect((await world.gangway("undo")).code).toBe(0);
  expect(state()).toEqual(before);
  await work("git branch -D side; git stash clear; git reset --hard HEAD~");
  user("git reflog expire --expire=now --all; git gc -q --prune=now");
  await world.gangway("undo");
  expect(state()).toEqual(before);
});

test("a commit that the user made on top of the agent's stays, with a notice", async () => {
  const { world, work, user } = developer();
  await work("echo a >a; git add a; git commit -qm agent a");
  user("echo m >m; git add m; git commit -qm mine m");
  const [{ notices }] = (await world.gangway("undo", "--json")).events;
  expect([user("git log -2 --format=%s"), world.read("project/a")]).toEqual(["mine\nagent\n", undefined]);
  expect(notices.join()).toContain("main");
});

test("undo refuses while a run is changing the folder, and needs paths once runs have overlapped", async () => {
  const { world, work } = developer();
  const waiting = 'sh("echo b >b"); say("begun"); while (!fs.existsSync("../go")) await delay(10)';
  const other = world.start("run", "fake", waiting, "--session", "other");
  await other.shows("begun");
  await work("echo a >a");
  expect((await world.gangway("undo", "s")).stderr).toContain("A run of the session other is changing that folder");
  world.write("go", "");
  await other.done;
  expect((await world.gangway("undo", "s")).stderr).toContain("Name paths, or pass --force");
  await world.gangway("undo", "s", "--", "a");
  expect([world.read("project/a"), world.read("project/b")]).toEqual([undefined, "b\n"]);
});

test("at a terminal, it marks the files that no tool call named, and asks", async () => {
  const { world, work } = developer();
  await work("echo a >unnamed");
  const { shows, press, screen } = terminal(world, "gangway undo; read _; clear; gangway undo");
  await shows("unnamed -1 (no tool call named it)");
  await shows("Go on?");
  press("n", "Enter");
  await shows("Nothing has changed.");
  expect(world.read("project/unnamed")).toBe("a\n");
  press("Enter");
  await expect.poll(() => screen()).toMatch(/^This will undo[\s\S]*\[y\/N\]$/);
  press("y", "Enter");
  await shows("exit 0");
  expect(world.read("project/unnamed")).toBeUndefined();
});

test("the cap forgets the oldest runs but not what redo needs, and rm frees the store", async () => {
  const { world, work, state } = developer({ checkpoints: { max_mb: 2 } });
  const churn = "head -c 600000 /dev/urandom >blob";
  await work(`${churn}; echo kept >kept`, "undone");
  await world.gangway("undo", "undone");
  for (let run = 0; run < 4; run++) await work(churn);
  expect((await world.gangway("undo", "s", "--run", "1")).stderr).toContain("Run 1 has no checkpoint");
  await world.gangway("redo", "undone", "--force");
  expect(state().kept).toContain("kept");
  for (const session of ["s", "undone"]) await world.gangway("rm", session);
  expect(readdirSync(join(world.data, "checkpoints"))).toEqual([]);
});

const WRECK = "git commit -qam agent; git branch -D side; rm -r src; echo x >notes.txt; mkdir -p a/b; ln -s x a/b/l";

test("an undo that is killed at any step is finished by the next", { timeout: 600_000 }, async () => {
  const { world, work, state } = developer();
  const before = state();
  await work(WRECK);
  const after = state();
  let kills = 0;
  while ((await killer(world, 1 + kills * STRIDE)("undo")).code === null) {
    kills++;
    await world.gangway("undo");
    expect(state()).toEqual(before);
    await world.gangway("redo");
    expect(state()).toEqual(after);
  }
  expect([kills * STRIDE > 20, state()]).toEqual([true, before]);
});

test("a run that is killed at any step of its last checkpoint can be undone", { timeout: 600_000 }, async () => {
  const { world, state, user } = developer();
  const [before, mark] = [state(), join(world.home, "worked")];
  let [step, code] = [1, null as number | null];
  for (; code === null; step += Math.ceil(STRIDE / 3)) {
    user(`rm -f ${mark}`);
    const run = killer(world, step, { KILL_AFTER: mark });
    ({ code } = await run("run", "fake", inShell(`${WRECK}; touch ${mark}`), "--session", "s"));
    expect([existsSync(mark), (await world.gangway("undo", "s")).code, stateOf(world)]).toEqual([true, 0, before]);
  }
  expect(step).toBeGreaterThan(4);
});

test("redo brings back a repository of the agent's without what could run code", async () => {
  const { world, work, user } = developer();
  await work("git init -q in; cd in; git config core.fsmonitor 'touch ~/ran'; echo a >a");
  await world.gangway("undo");
  await world.gangway("redo");
  expect([user("git -C in status -s"), world.read("ran")]).toEqual(["?? a\n", undefined]);
});

test.each([".", "src"])("a warm agent's mount point in %s is no change, and its git work is undone", async (folder) => {
  const { world, user, state } = developer({ sandbox: "namespace" });
  if (folder === ".") user("rm -rf .git");
  const before = state();
  const client = await AcpClient.connect(world, ["fake"]);
  const { sessionId } = await client.result("session/new", { cwd: join(world.workspace, folder), mcpServers: [] });
  client.sessionId = sessionId;
  await client.prompt(inShell(":"));
  expect((await world.gangway("undo", sessionId)).stderr).toContain("nothing to undo");
  await client.prompt(inShell("git rev-parse || git init -q; echo n >n; git add n; git commit -qm agent n"));
  expect(user("git log -1 --format=%s")).toBe("agent\n");
  for (const verb of ["undo", "redo", "undo"]) expect((await world.gangway(verb, sessionId)).stderr).toBe("");
  client.process.child.stdin.end();
  await client.process.done;
  expect(state()).toEqual(before);
});

test("what a run does after a wait can be undone, although what it did before is undone already", async () => {
  const { world, state } = developer();
  const script = `if (!fs.existsSync("../asked")) sh("echo 1 >one; touch ../asked");
    if ((await ask({ kind: "execute", rawInput: { command: "make" } })) === "cancelled") return { stopReason: "cancelled" };
    sh("echo 2 >two"); return { stopReason: "end_turn" }`;
  world.scripted({ log: "/dev/null", on: { "session/prompt": script } });
  const before = state();
  const [ticket] = (await world.play("go", "--session", "s")).of("run.waiting")[0].tickets;
  await world.gangway("undo");
  await world.gangway("approve", ticket);
  expect((await world.gangway("diff", "--stat")).stdout).toBe("  A two +1\n");
  expect([(await world.gangway("undo")).code, state()]).toEqual([0, before]);
});

test("a pipe in a file's place is replaced, and what cannot be changed is named and stops nothing else", async () => {
  const { world, work, user } = developer();
  await work("rm notes.txt run.sh; mkfifo notes.txt; mkdir run.sh; mkfifo run.sh/pipe; rm untracked.txt");
  const { code, stdout } = await world.gangway("undo");
  expect([code, user("wc -l <notes.txt; cat untracked.txt")]).toEqual([0, "30\nnew\n"]);
  expect(stdout).toContain("run.sh is not put back");
});

test("work trees in the workspace are put back, and no branch moves under one elsewhere", async () => {
  const { world, work, user, state } = developer({ sandbox: "namespace" });
  user("git worktree add -q trees/old");
  const [before, listed] = [state(), user("git worktree list")];
  await work(`git worktree add -q trees/new; git branch topic
    cd trees/old; echo n >n; git add n; git commit -qm agent; git switch -qc other`);
  const after = state();
  await world.gangway("undo");
  expect([state(), user("git worktree list")]).toEqual([before, listed]);
  await world.gangway("redo");
  expect(state()).toEqual(after);
  user("git worktree add -q ../elsewhere topic");
  expect((await world.gangway("undo")).stdout).toContain("topic stays, because it is checked out in another work tree");
  expect(user("git -C ../elsewhere status -sb")).toBe("## topic\n");
});

test.each(["local", "namespace"])(
  "in %s, a clone of the agent's goes, but not the user's commit in it",
  async (sandbox) => {
    const { world, user } = developer({ sandbox });
    user("git clone -q --bare . ../origin; mkdir ../empty");
    const flags = ["--session", "s", "--cwd", "../empty", "--mount", `${world.home}/origin`];
    await world.play(inShell("git clone -q ../origin .; git clone -q ../origin inner"), ...flags);
    await world.gangway("undo", "s");
    expect(user("ls -A ../empty")).toBe("");
    await world.gangway("redo", "s");
    const run = world.start("run", "fake", 'say("begun"); while (!fs.existsSync("go")) await delay(10)', ...flags);
    await run.shows("begun");
    user("cd ../empty; git -C inner commit -qm mine --allow-empty; touch go");
    await run.done;
    await world.gangway("undo", "s");
    expect(user("git -C ../empty/inner log -1 --format=%s")).toBe("mine\n");
  },
);

test("a repository of the agent's goes whole, with git's locks and the files beside its packs", async () => {
  const { world, work, user } = developer();
  user("rm -rf .git");
  await work(
    "git init -q; git add .; git commit -qm a; git -c pack.writeReverseIndex=true repack -qadb; touch .git/index.lock",
  );
  await world.gangway("undo");
  expect(existsSync(join(world.workspace, ".git"))).toBe(false);
});

test("on another file system, copies of git's objects stay within the cap, and undo says what it lacks", async () => {
  const { world, work, user, state } = developer({ checkpoints: { max_mb: 1 } });
  const far = mkdtempSync("/dev/shm/gangway-test-");
  onTestFinished(() => rmSync(far, { recursive: true }));
  symlinkSync(far, join(world.data, "checkpoints"));
  const before = state();
  await work("rm -rf .git src");
  expect([(await world.gangway("undo")).stdout.includes("fsck"), state()]).toEqual([false, before]);

  user("for n in 1 2 3 4; do head -c 400000 /dev/urandom | git hash-object -w --stdin; done");
  await work("echo a >a");
  await work("rm -rf .git");
  expect(Number.parseInt(user(`du -sb ${far}`), 10)).toBeLessThan(2 ** 20);
  expect((await world.gangway("undo")).stdout).toContain(".git may lack commits");
});

test("a process that was stopped, and has lost the store's lock, writes nothing over its successor's", async () => {
  const { world, work, user } = developer();
  await work("echo a >a");
  const real = user("command -v git").trim();
  world.write("bin/git", `#!/bin/sh\necho other >"$GIT_DIR/lock"; exec ${real} "$@"\n`, 0o755);
  world.env.PATH = `${world.home}/bin:${world.env.PATH}`;
  expect([(await world.gangway("undo")).stderr, world.read("project/a")]).toEqual([
    expect.stringContaining("has taken over"),
    "a\n",
  ]);
});

long(
  "a run that is killed in its first checkpoint, or while its git work comes back, can be undone",
  {
    timeout: 600_000,
  },
  async () => {
    const { world, state, work } = developer({ sandbox: "namespace" });
    const before = state();
    const first = killer(world, 3, { KILL_AFTER: join(world.data, "checkpoints") });
    expect((await first("run", "fake", inShell(":"), "--session", "s")).code).toBeNull();
    const [store] = readdirSync(join(world.data, "checkpoints"));
    const draft = world.write(`${world.data}/checkpoints/${store}/objects/pack/tmp_half`, "");
    await work(WRECK);
    expect(existsSync(draft)).toBe(false);
    expect([(await world.gangway("undo")).code, state()]).toEqual([0, before]);
    // There are about 150 steps, most of which link objects.
    for (let step = STRIDE, code: number | null = null; code === null; step += STRIDE > 1 ? STRIDE * 7 : 1) {
      const run = killer(world, step, { KILL_AFTER: join(world.workspace, "worked") });
      ({ code } = await run("run", "fake", inShell(`${WRECK}; touch worked`), "--session", "s"));
      const { refs } = (await world.gangway("undo", "--json")).events[0];
      expect([refs, state()]).toEqual([[expect.objectContaining({ ref: "refs/heads/main" })], before]);
    }
  },
);
