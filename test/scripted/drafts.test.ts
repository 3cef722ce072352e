import { join } from "node:path";
import { expect, test } from "vitest";
import { AcpClient } from "../support/acp.ts";
import { drafter, leftovers, pathsOf } from "../support/drafts.ts";
import { inShell, shell, stateOf } from "../support/folders.ts";
import { killer, STRIDE } from "../support/kills.ts";
import { long } from "../support/long.ts";
import { Raft } from "../support/raft.ts";
import { terminal } from "../support/terminal.ts";
import { CLI } from "../support/world.ts";

test("a draft is the folder as it was, at the same path, and neither sees the other's later changes", async () => {
  const { world, draft, inside, user, state, json } = drafter();
  user("mkdir -p build/lib; echo built >build/lib/out");
  const look = "pwd; git status --short --branch --ignored; git stash list; cat build/lib/out; ls -l run.sh link";
  const [before, seen] = [state(), user(look)];
  expect((await draft(`${look}; mv src lib; git add -A; git commit -qm moved; git branch -qD side`)).text).toBe(seen);
  expect(state()).toEqual(before);

  user("echo later >later.txt; echo later >>notes.txt");
  expect((await draft("ls; tail -1 notes.txt; git log -1 --format=%s")).text).toMatch(
    /^(?![\s\S]*later)[\s\S]*lib[\s\S]*30\nmoved\n$/,
  );
  expect((await json("diff")).files).toMatchObject([{ path: "lib/a.js", from: "src/a.js" }, { path: "lib/deep/b.js" }]);
  await world.gangway("undo");
  expect(await inside(look)).toBe(seen);
  await world.gangway("redo");
  expect(await inside("ls lib")).toBe("a.js\ndeep\n");
  expect((await world.gangway("shell", "--", "sh", "-c", "exit 7")).code).toBe(7);
});

test("apply merges beside the user's edits, brings only what is new, and can be undone", async () => {
  const { world, draft, user, state, json } = drafter();
  await draft(
    "sed -i 2s/.*/agent/ notes.txt; echo a >new.txt; rm run.sh; echo x >out.log; echo y >.envrc; git commit -qam work",
  );
  user("sed -i 25s/.*/mine/ notes.txt");
  const [before, head] = [state(), user("git rev-parse HEAD; git ls-files --stage")];

  const { stdout } = await world.gangway("apply");
  expect(stdout).toMatch(/run unasked.*\.envrc[\s\S]*new\.txt[\s\S]*Not applied \(ignored.*out\.log/);
  expect(user("sed -n '2p;25p' notes.txt; ls new.txt run.sh out.log 2>/dev/null || :")).toBe("agent\nmine\nnew.txt\n");
  expect(user("git rev-parse HEAD; git ls-files --stage")).toBe(head);
  const applied = state();
  expect([(await json("undo", "d")).of, state()]).toEqual(["apply", before]);
  expect([(await json("redo", "d")).of, state()]).toEqual(["apply", applied]);

  user("echo edited >new.txt");
  await draft("echo b >second.txt; echo c >third.txt");
  expect(pathsOf(await json("apply", "d", "--", "second.txt", "out.log"))).toEqual(["out.log", "second.txt"]);
  expect(pathsOf(await json("apply", "d"))).toEqual(["third.txt"]);
  expect([pathsOf(await json("apply", "d")), world.read("project/new.txt")]).toEqual([[], "edited\n"]);
});

test("a conflict changes nothing, and the agent resolves it after a refresh", async () => {
  const { world, draft, user, state, json } = drafter();
  await draft("sed -i 2s/.*/agent/ notes.txt; echo a >new.txt");
  user("sed -i 2s/.*/mine/ notes.txt; echo m >mine.txt");
  const before = state();
  const refused = await world.gangway("apply");
  expect([refused.code, state()]).toEqual([1, before]);
  expect(refused.stderr).toMatch(/notes\.txt[\s\S]*gangway refresh d/);

  const screen = terminal(world, "gangway apply");
  await screen.shows("[y/N]");
  screen.press("y", "Enter");
  await screen.shows("To resolve: notes.txt");
  await screen.shows("exit 1");
  expect([(await world.gangway("apply")).code, state()]).toEqual([1, before]);
  const resolving = await world.play(
    inShell("cat mine.txt; grep -c '^[<>]' notes.txt; seq 30 | sed 2s/.*/both/ >notes.txt"),
    "--session",
    "d",
  );
  expect(resolving.text).toBe("m\n2\n");
  expect(pathsOf(await json("apply"))).toEqual(["new.txt", "notes.txt"]);
  expect(user("sed -n 2p notes.txt")).toBe("both\n");
});

test("--branch keeps the agent's commits, adds one for the rest, and touches no file", async () => {
  const { world, draft, user, state } = drafter();
  await draft(
    "echo a >a; git add -f a .env; git commit -qm 'by the agent' a .env; sed -i 1s/^/top\\\\n/ src/a.js; echo r >rest; echo l >x.log; mkdir build; echo c >build/ca.pem",
  );
  user("echo m >m; git add m; git commit -qm mine m");
  const { ".git": _, ...files } = state();
  expect((await world.gangway("apply", "--branch", "work")).stdout).toMatch(
    /Made the branch work[\s\S]*also bring.*: \.env\n/,
  );
  expect(state()).toMatchObject(files);
  expect(user("git log work --format=%s").split("\n").slice(1)).toEqual(["by the agent", "first", ""]);
  expect(user("git diff --name-only work~ work")).toBe("rest\nsrc/a.js\n");
  expect((await world.gangway("apply", "d", "--branch", "work")).stderr).toContain("There is a branch work already");
  expect((await world.gangway("rm", "d")).code).toBe(0);
});

test("rm and gc keep what has not been applied, and leave nothing once they may", async () => {
  const { world, draft, json } = drafter();
  await draft("echo 1 >one", "a");
  await draft("echo 2 >two", "b");
  await draft("git status", "idle");
  expect(await json("apply")).toContain("Several drafts hold changes. Name one: a, b");
  expect((await world.gangway("rm", "a")).stderr).toContain("gangway rm --force a");
  await world.gangway("apply", "a");
  expect((await world.gangway("sessions")).stdout).toMatch(
    /idle .*clean.*\nb .*unapplied changes.*\na .*clean|a .*clean.*\nidle .*clean.*\nb .*unapplied/,
  );
  await world.gangway("undo", "a");
  expect((await world.gangway("sessions")).stdout).toMatch(/\na .*unapplied/);
  await world.gangway("redo", "a");
  await world.gangway("shell", "idle", "--", "touch", "by-hand");
  const collected = await world.gangway("gc", "--days", "0");
  expect([collected.stdout, collected.stderr]).toEqual(["a\n", expect.stringMatching(/idle stays[\s\S]*b stays/)]);
  await world.gangway("rm", "--force", "b", "idle");
  expect(leftovers(world)).toEqual([]);
});

test("a session is a draft for all its life or never, and local holds none", async () => {
  const { world, work, draft, user } = drafter();
  await work(":");
  await draft(":");
  user("mkdir ../other");
  for (const [flags, said] of [
    [["--draft", "--sandbox", "local"], "local cannot hold a draft"],
    [["--session", "d", "--sandbox", "local"], "local cannot hold a draft"],
    [["--session", "s", "--draft"], "gangway fork s s-draft"],
    [["--session", "d", "--cwd", "../other"], "cannot move"],
  ] as const)
    expect(await world.play("", ...flags)).toMatchObject({ code: 2, stderr: expect.stringContaining(said) });
  expect((await world.gangway("apply", "s")).stderr).toContain("is no draft");
});

test("auto passes edits and commands, and asks about what could leak or leave the draft", async () => {
  const { world, user } = drafter({ rules: [{ action: "ask", command: "git push" }] });
  const command = (line: string) => ({ kind: "execute", rawInput: { command: line } });
  const outcome = async (call: object, ...flags: string[]) => {
    const run = await world.play(`say(await ask(${JSON.stringify(call)}))`, "--draft", ...flags);
    return run.code === 3 ? "asks" : run.text;
  };
  user("mkdir ../mounted");
  const calls: [object, string, ...string[]][] = [
    [command("rm -rf src .env && npm test"), "allow_once"],
    [{ kind: "edit", locations: [{ path: join(world.workspace, "notes.txt") }] }, "allow_once"],
    [{ kind: "read", locations: [{ path: join(world.workspace, ".env") }] }, "asks"],
    [command("cat .env"), "asks"],
    [command("git push"), "asks"],
    [{ kind: "other", title: "mcp__db__query" }, "asks"],
    [command("ls"), "asks", "--mount", "../mounted:rw"],
    [command("ls"), "asks", "--network", "open"],
    [command("ls"), "asks", "--allow-host", "localhost:5432"],
  ];
  for (const [call, expected, ...flags] of calls)
    expect(await outcome(call, ...flags), JSON.stringify([call, flags])).toBe(expected);
});

test("a fork has the conversation and the files after a run, and leaves its source alone", async () => {
  const { world, work, inside, state, json, user } = drafter();
  await work("echo first >one; git add one; git commit -qm one one");
  await work("echo second >two; rm one");
  const before = state();
  expect((await world.gangway("fork", "s", "f", "--run", "1")).stdout).toContain("gangway run fake --session f");
  expect(await inside("cat one; ls two; git log -1 --format=%s", "f")).toBe("first\none\n");
  const log = (await world.gangway("log", "f")).stdout;
  expect([log.includes("echo first"), log.includes("echo second")]).toEqual([true, false]);

  const run = await world.play(inShell("echo forked >three"), "--session", "f");
  expect([run.notices, state()]).toEqual([expect.stringContaining("from the ledger"), before]);
  await world.gangway("fork", "f", "g");
  expect(pathsOf(await json("apply", "g"))).toEqual(["three"]);
  expect(user("ls one two three 2>/dev/null || :")).toBe("three\ntwo\n");
  expect((await world.gangway("fork", "s", "g")).stderr).toContain("There is a session g already");
  expect((await world.gangway("fork", "s", "h", "--run", "3")).stderr).toContain("There is no run 3");
});

test.each([
  ["a linked work tree", "git worktree add -q ../tree -b topic", "../tree"],
  ["a folder inside a repository", ":", "src"],
  ["a folder that is no repository", "mkdir ../plain; echo x >../plain/x", "../plain"],
])("a draft of %s changes nothing until it is applied", async (_, make, folder) => {
  const { world, user, state, json } = drafter();
  user(make);
  const cwd = join(world.workspace, folder);
  const [before, own] = [state(), stateOf(world, cwd)];
  const script =
    "echo a >a; git add a 2>/dev/null && git commit -qm agent a && git branch more; echo b >b; git log -1 --format=%s 2>/dev/null";
  const run = await world.play(inShell(script), "--draft", "--session", "d", "--cwd", cwd);
  expect([run.text, state(), stateOf(world, cwd)]).toEqual([make.startsWith("mkdir") ? "ok" : "agent\n", before, own]);
  expect(pathsOf(await json("apply", "d"))).toEqual(["a", "b"]);
  expect(shell(world, "cat a b", cwd)).toBe("a\nb\n");
});

test("shell gives a terminal inside the draft", async () => {
  const { world, draft } = drafter();
  await draft("echo made >made.txt");
  const screen = terminal(world, "gangway shell");
  screen.press("cat made.txt; stty size; test -t 0 || exit", "Enter");
  await screen.shows("made\n50 120");
  screen.press(`(echo wait''ing; until [ "$(stty size)" = '40 90' ]; do :; done; echo re''sized; sleep 100)`, "Enter");
  await screen.shows("waiting");
  screen.resize(90, 40);
  await screen.shows("resized");
  screen.press("C-c");
  await expect.poll(() => screen.screen()).toMatch(/\^C\n.*\$$/);
  screen.press("echo 'é%s\\n' | wc -c; exit 5", "Enter");
  await screen.shows("\n7\n");
  await expect.poll(() => screen.screen()).toMatch(/\nexit 5$/);
});

test("shell passes its input, and all its output to a slow reader", async () => {
  const { world, draft } = drafter();
  await draft(":");
  const gangway = `"${process.execPath}" "${CLI}" shell d --`;
  const line = `head -c 150000 /dev/zero | ${gangway} sh -c 'sleep 100 & cat; touch done' | { until [ -f "$0"/*/files"$PWD"/done ]; do sleep 0.1; done; sleep 1; wc -c; }
    ${gangway} yes | head -1`;
  expect((await world.spawn("sh", ["-c", line, join(world.data, "drafts")]).done).stdout).toBe("150000\ny\n");
});

test("an editor's sessions are drafts with acp --draft", async () => {
  const { world, state, json } = drafter();
  const before = state();
  const client = await AcpClient.open(world, "fake", "--draft");
  await client.prompt(inShell("echo a >a"));
  expect(state()).toEqual(before);
  expect(pathsOf(await json("apply"))).toEqual(["a"]);
});

test("a Raft agent keeps its draft across a restart, and its replies arrive", async () => {
  const { world, state } = drafter();
  const [raft, before] = [await Raft.install(world, "--draft"), state()];
  const first = await raft.start({ model: "fake_default" });
  await first.prompt(inShell("echo kept >MEMORY.md"));
  await first.stop();
  const second = await raft.start({ model: "fake_default", sessionId: first.sessionId });
  await second.prompt(inShell("raft $(cat MEMORY.md)"));
  expect([raft.replies, state()]).toEqual([["kept"], before]);
});

long("a kill at any step of making a draft leaves it whole, or nothing", { timeout: 600_000 }, async () => {
  const { world, state, inside, user } = drafter();
  const look = "git status --short --ignored; ls -R";
  const [before, seen] = [state(), user(look)];
  let [step, code] = [1, null as number | null];
  for (; code === null; step += STRIDE) {
    ({ code } = await killer(world, step)("run", "fake", "", "--draft", "--session", "d"));
    if ((await world.gangway("log", "d")).code === 0) expect(await inside(look)).toBe(seen);
    await world.gangway("gc", "--days", "0");
    expect([state(), leftovers(world).filter((name) => name.startsWith("drafts"))]).toEqual([before, []]);
  }
  expect(step).toBeGreaterThan(2 * STRIDE);
});

test("an apply that is killed at any step is finished by the next", { timeout: 600_000 }, async () => {
  const { world, draft, state, user } = drafter();
  await draft(
    "sed -i 2s/.*/agent/ notes.txt; mv src lib; rm link; ln -s lib link; chmod 700 run.sh; mkdir -p x/y; echo z >x/y/z",
  );
  user("sed -i 25s/.*/mine/ notes.txt");
  const before = state();
  await world.gangway("apply", "d");
  const after = state();
  let [step, code] = [1, null as number | null];
  for (; code === null; step += STRIDE) {
    await world.gangway("undo", "d");
    expect(state()).toEqual(before);
    ({ code } = await killer(world, step)("apply", "d"));
    expect([(await world.gangway("apply", "d")).code, state()]).toEqual([0, after]);
  }
  expect(step).toBeGreaterThan(2 * STRIDE);
});

test("undo and redo say when they change the draft and not the folder", async () => {
  const { world, draft } = drafter();
  await draft("echo agent >new.txt");
  const inDraft = "That was in the draft d. Your folder has not changed.";
  for (const verb of ["undo", "redo"]) expect((await world.gangway(verb)).stdout).toContain(inDraft);
  await world.gangway("apply");
  const { stdout } = await world.gangway("undo");
  expect(stdout).toContain("Undid the apply");
  expect(stdout).not.toContain(inDraft);
});
