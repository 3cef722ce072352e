// A process that is stopped in the middle of its work, as by Ctrl-Z, while the user and other processes go on.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { type Place, Tripwires } from "../../chaos/tripwires.ts";
import type { Door } from "../../src/core/selection.ts";
import { type Claim, Ledger, type SessionRecord } from "../../src/ledger/ledger.ts";
import { receiveDoors, withDoors } from "../../src/sandbox/inner-listeners.ts";
import { developer, inShell } from "../support/folders.ts";
import { CLI, ROOT, type World } from "../support/world.ts";

const COMMIT = inShell("echo n >n; git add n; git commit -qm lost n");

/** Starts a command that can be held at a place in its work. */
function holdable(world: World, ...args: string[]) {
  const wires = new Tripwires(join(world.root, `tripwires-${crypto.randomUUID()}`));
  onTestFinished(() => wires.close());
  const NODE_OPTIONS = `--require ${JSON.stringify(join(ROOT, "chaos/tripwire.cjs"))}`;
  const command = world.spawn(process.execPath, [CLI, ...args], { env: { ...wires.env, NODE_OPTIONS } });
  command.child.stdin.end();
  const heldAt = async (place: Place, nth = 1) => {
    const trip = await wires.set(place, nth, AbortSignal.timeout(60_000));
    if (!trip) throw new Error(`It did not come to that place. ${command.stderr}`);
    return trip;
  };
  return { command, heldAt };
}

/** As if its holder had slept for that long. */
const ageLock = (world: World) => `touch -c -d '1 minute ago' ${world.data}/checkpoints/*/lock`;

describe("an undo", () => {
  test.each(["echo agent >>notes", "rm notes"])("of %s keeps what is saved while it writes that file", async (line) => {
    const { world, work, user } = developer();
    user("seq 9 >notes");
    await work(line);
    const { command, heldAt } = holdable(world, "undo");
    const trip = await heldAt("writing files");
    user("{ echo mine; cat notes 2>/dev/null || true; } >../new; cat ../new >notes");
    trip.release();
    expect((await command.done).stderr).toContain("has just been changed");
    expect((await world.gangway("undo")).code).toBe(0);
    expect(user("head -n 1 notes; grep -c agent notes || true; ls -A | grep -c gangway || true")).toBe("mine\n0\n0\n");
  });

  test("that wakes after another has finished it, and that has been redone, changes nothing", async () => {
    const { world, work, user, state } = developer();
    user("echo 1 >one; echo 2 >two");
    await work("rm one two");
    const after = state();
    const { command, heldAt } = holdable(world, "undo");
    const trip = await heldAt("writing files", 3);
    user(ageLock(world));
    for (const verb of ["undo", "redo"]) expect((await world.gangway(verb)).code).toBe(0);
    trip.release();
    expect([(await command.done).code, state()]).toEqual([2, after]);
  });
});

describe("a holder that wakes after it was replaced", () => {
  /** It is held once its agent has committed, and has been let go on. */
  async function replaced(place: Place, isThere: (user: (script: string) => string) => boolean, lease_seconds = 1) {
    const made = developer({ sandbox: "namespace", lease_seconds });
    const { world, user, state } = made;
    const before = state();
    const waits = `say("done"); while (!fs.existsSync("go")) await new Promise((next) => setTimeout(next, 10)); fs.rmSync("go")`;
    const { command, heldAt } = holdable(world, "run", "fake", `${COMMIT}; ${waits}`, "--session", "s");
    await command.shows("done");
    let next = heldAt(place);
    user("touch go");
    while ((await next) && !isThere(user)) {
      const trip = await next;
      next = heldAt(place);
      trip.release();
    }
    const trip = await next;
    const wake = () => {
      trip.release();
      return command.done;
    };
    return { ...made, before, wake };
  }

  const isMovingRefs = (user: (script: string) => string) =>
    user("grep -ls 'update-re[f]' /proc/[0-9]*/cmdline || true") !== "";
  const hasIndexLock = (user: (script: string) => string) => user("ls .git").includes("index.lock");

  test.each([
    ["a ref", isMovingRefs],
    ["the index", hasIndexLock],
  ])("on another machine, just as it changes %s, puts its commit aside", async (_, isThere) => {
    const { world, user, wake } = await replaced("bringing back", isThere);
    // That machine has the ledger and the workspace, but not the session's folder.
    user(`mv ${world.data}/sessions ../apart`);
    await expect.poll(async () => (await world.gangway("undo")).code).toBe(0);
    const look = () => user("git ls-files n; git log --format=%s; ls .git | grep -c lock || true");
    const undone = look();
    user(`mv ../apart ${world.data}/sessions`);
    expect([(await wake()).code, look()]).toEqual([1, undone]);
    expect(undone).toMatch(/^(lost\n)?first\n0\n$/);
    expect(user("git log -1 --format=%s --branches")).toBe("lost\n");
  });

  test("does not hang an undo that began just before its lease ended", async () => {
    const { world, user, state, before, wake } = await replaced("bringing back", hasIndexLock, 60);
    const ledger = await Ledger.open(join(world.data, "ledger.db"));
    onTestFinished(() => ledger.close());
    const { command, heldAt } = holdable(world, "undo");
    const trip = await heldAt("checkpoint");
    const { name: session, key, epoch } = (await ledger.session("s")) as SessionRecord;
    await ledger.renew({ session, key, epoch }, 0);
    trip.release();
    expect(await command.done).toMatchObject({ code: 2, stderr: expect.stringContaining("is changing that folder") });
    user(`mv ${world.data}/sessions ../apart`);
    expect((await world.gangway("undo")).code).toBe(0);
    expect([(await wake()).code, state().n]).toEqual([1, before.n]);
  });

  test("in its last checkpoint leaves the run undoable", async () => {
    // Its first step only takes the lock.
    let steps = 0;
    const { world, user, state, before, wake } = await replaced("checkpoint", () => ++steps > 1);
    user(ageLock(world));
    await expect
      .poll(async () => (await world.gangway("log", "s", "--json")).stdout + (await world.gangway("diff")).stdout)
      .toContain("indeterminate");
    await wake();
    expect([(await world.gangway("undo")).stderr, state()]).toEqual(["", before]);
  });
});

test("a command that is frozen as it clears up a lost run holds up no other", async () => {
  const { world, user } = developer({ sandbox: "namespace" });
  const lost = world.start("run", "fake", `${COMMIT}; say("done"); await hang()`, "--session", "s");
  await lost.shows("done");
  lost.child.kill("SIGKILL");
  await lost.done;
  const { command, heldAt } = holdable(world, "sessions");
  const trip = await heldAt("bringing back");
  const began = performance.now();
  expect([(await world.gangway("sessions")).code, performance.now() - began < 30_000]).toEqual([0, true]);
  trip.release();
  expect([(await command.done).code, user("git log -1 --format=%s")]).toEqual([0, "lost\n"]);
});

describe("a background holder that is lost before its prompt is sent", () => {
  test("does not leave its command waiting when it wakes", async () => {
    const { world } = developer();
    const { command, heldAt } = holdable(world, "run", "fake", 'say("a")', "--session", "s", "--keep-warm");
    const trip = await heldAt("checkpoint");
    // Another process takes the claim, and leaves the run as it is.
    const ledger = await Ledger.open(join(world.data, "ledger.db"));
    onTestFinished(() => ledger.close());
    const claim = await ledger.claim((await ledger.session("s")) as SessionRecord, "{}", 1000);
    await ledger.append(claim as Claim, [], { release: true });
    trip.release();
    expect(await command.done).toMatchObject({ code: 1, stderr: expect.stringContaining("has taken over") });
  });

  test("does not leave attach waiting", async () => {
    const { world } = developer();
    const { heldAt } = holdable(world, "run", "fake", 'say("a")', "--session", "s", "--detach");
    process.kill((await heldAt("checkpoint")).pid, "SIGKILL");
    const attached = await world.gangway("attach", "s");
    expect(attached).toMatchObject({ code: 1, stderr: expect.stringContaining("Run: gangway resume s") });
  });
});

test("a kill just as the sandbox starts leaves no process", async () => {
  const { world } = developer({ sandbox: "namespace" });
  // It takes the options, kills Gangway, and only then starts the real one.
  const real = `"$(PATH='${world.env.PATH}' command -v bwrap)"`;
  const killing = `[ "$1" != --args ] || { cat <&3 >${world.root}/options; kill -9 $PPID; exec 3<${world.root}/options
    while kill -0 $PPID 2>/dev/null; do :; done; }`;
  world.write(
    "bin/bwrap",
    `#!/bin/sh\n${killing}\nWORLD=${world.root} ${real} "$@"; exec touch ${world.home}/"over$1"`,
    0o755,
  );
  world.env.PATH = `${world.home}/bin:${world.env.PATH}`;
  world.start("run", "fake", 'say("a")').child.stdin.end();
  await expect.poll(() => world.read("over--args")).toBe("");
  await expect.poll(() => world.processes()).toEqual([]);
});

test("a sandbox whose doors nobody takes ends, and starts no agent", async () => {
  const [program = "", ...args] = withDoors(["echo", "started"], [{ port: 0 } as Door], 3);
  const child = spawn(program, args, { env: {}, stdio: ["ignore", "pipe", "ignore", "pipe"] });
  onTestFinished(() => void child.kill());
  child.stdio[3]?.once("data", () => child.stdio[3]?.destroy());
  const [said, [code]] = await Promise.all([text(child.stdout as Readable), once(child, "exit")]);
  expect([said, code]).toEqual(["", 1]);
});

test("a door that arrives after its sandbox has ended is closed", async () => {
  const doors = [{ port: 0 } as Door];
  const [program = "", ...args] = withDoors(["true"], doors, 3);
  const child = spawn(program, args, { env: {}, stdio: ["ignore", "ignore", "ignore", "ipc"] });
  onTestFinished(() => void (child.connected && child.disconnect()));
  receiveDoors(child, doors)();
  const [, server] = await once(child, "message");
  expect(server.listening).toBe(false);
});
