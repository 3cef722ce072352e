import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "@photostructure/sqlite";
import { expect, onTestFinished, test } from "vitest";
import { EXIT } from "../../src/cli/exit-codes.ts";
import { developer, inShell } from "../support/folders.ts";
import { freePort } from "../support/postgres.ts";
import { Served } from "../support/server.ts";
import { conversationIn, terminal } from "../support/terminal.ts";
import { CLI, World } from "../support/world.ts";

const SANDBOXED = { sandbox: "namespace" };
/** Says how many prompts this process has had. */
const COUNT = "say(String(globalThis.count = (globalThis.count ?? 0) + 1))";
const UNTIL_GO = 'say("begun"); while (!fs.existsSync("go")) await delay(10); say(" done")';
const job = (script: string) =>
  `childProcess.spawn("sh", ["-c", ${JSON.stringify(script)}], { stdio: "ignore" }); say("started")`;
/** A job is named after its innermost command, so the turn lasts until that has started. */
const sleeper = (seconds: number, script: string) => `${job(script)};
  const lineOf = (pid) => { try { return fs.readFileSync("/proc/" + pid + "/cmdline", "utf8") } catch {} };
  while (!fs.readdirSync("/proc").some((pid) => lineOf(pid) === ["sleep", ${seconds}, ""].join("\\0"))) await delay(10)`;
const LISTEN = 'require("http").createServer((_, out) => out.end("inside")).listen(3000, "localhost")';
const SERVER = job(`exec ${process.execPath} -e '${LISTEN}'`);

const warm = (world: World, script: string, ...flags: string[]) =>
  world.play(script, "--session", "s", "--keep-warm", ...flags);
const page = (port: number) =>
  fetch(`http://127.0.0.1:${port}`).then(
    (answer) => answer.text(),
    () => "nothing",
  );

test("a warm agent serves the next command if all matches, with that command's rules", async () => {
  const world = new World().scripted({}, SANDBOXED);
  const asks = `${COUNT}; say(await ask({ kind: "execute", rawInput: { command: "make" } }))`;
  expect((await warm(world, asks, "--approve", "all")).text).toBe("1allow_once");
  expect((await warm(world, asks, "--approve", "all", "--deny", "command=make")).text).toBe("2reject_once");
  expect((await world.gangway("sessions")).stdout).toContain("completed, warm");

  const changes: [string, ...string[]][] = [
    ["the variables", "--env", "A=1"],
    ["the network", "--env", "A=1", "--network", "none"],
    ["the mounts", "--env", "A=1", "--network", "none", "--mount", "/opt"],
  ];
  for (const [what, ...flags] of changes) {
    const run = await warm(world, COUNT, ...flags);
    expect([run.text, run.notices]).toEqual(["1", expect.stringContaining(`for a change in ${what}.`)]);
  }
  world.scripted({}, { ...SANDBOXED, timeout_seconds: 99 });
  expect((await warm(world, COUNT)).notices).toContain("the config");
  // With neither flag and no terminal, the agent is used once more, and nothing stays.
  expect([(await world.play(COUNT, "--session", "s")).text, world.processes()]).toEqual(["2", []]);
});

test("a plain follow-up opens no ledger, and finds the folder's last session past other holders", async () => {
  const world = new World().scripted();
  for (const name of ["frozen", "other", "s"]) await world.play(COUNT, "--session", name, "--keep-warm");
  const { pid } = world.processes().find(({ command }) => command.includes("hold -- frozen")) as { pid: number };
  process.kill(pid, "SIGSTOP");
  onTestFinished(() => void process.kill(pid, "SIGCONT"));
  for (const [count, ...how] of [
    ["2", "fake", "--session", "s"],
    ["3", "-c"],
    ["4", "-c", "fake"],
  ]) {
    const command = world.start("run", ...how, `${COUNT}; ${UNTIL_GO}; fs.rmSync("go")`, "--keep-warm");
    await command.shows("begun");
    expect(readFileSync(`/proc/${command.child.pid}/maps`, "utf8")).not.toContain("ledger.db");
    writeFileSync(join(world.workspace, "go"), "");
    expect(await command.done).toMatchObject({ code: 0, stdout: `${count}begun done\n` });
  }
  // The last session now has no holder, and no other may take its prompt.
  await world.play(COUNT, "--session", "cold");
  expect((await world.gangway("run", "-c", COUNT)).stdout).toBe("1\n");
});

test("a follow-up in a draft stays in it, keeps a lasting answer, and says what ends with its agent", async () => {
  const world = new World().scripted({}, SANDBOXED);
  await warm(world, COUNT, "--draft");
  const asks = 'say(await ask({ kind: "execute", rawInput: { command: "make all" } }))';
  const tty = terminal(world, 'gangway run -c "$1" --approve ask', `${COUNT}; fs.writeFileSync("made", ""); ${asks}`);
  await tty.shows("Allow this?");
  tty.press("s", "Enter");
  await tty.shows("exit 0");
  const last = await world.play(
    `${COUNT}; ${asks}; ${sleeper(77, "sleep 77; :")}`,
    "--session",
    "s",
    "--approve",
    "ask",
  );
  expect([last.text, last.stderr]).toEqual(["3allow_oncestarted", expect.stringContaining("job: sleep 77")]);
  expect([existsSync(join(world.workspace, "made")), (await world.gangway("diff")).stdout]).toEqual([
    false,
    expect.stringContaining("b/made"),
  ]);
});

test("a command that is killed withdraws no queued message", async () => {
  const world = new World().scripted();
  const command = world.start("run", "fake", 'say("begun"); await hang()', "--session", "s", "--keep-warm");
  await command.shows("begun");
  expect((await world.gangway("steer", "s", "globalThis.queued = true")).stderr).toContain("queued");
  command.child.kill("SIGKILL");
  const log = () => world.gangway("log", "s", "--json");
  await expect.poll(async () => (await log()).of("run.ended")).toMatchObject([{ outcome: "cancelled" }]);
  await warm(world, COUNT);
  expect((await log()).of("input.delivered")).toMatchObject([{ text: "globalThis.queued = true" }]);
});

const MAKE = 'say(await ask({ kind: "execute", rawInput: { command: "make" } }))';

test.each([
  ["its question", MAKE, EXIT.waiting],
  ["its end", "", EXIT.completed],
])("a follow-up comes to %s though the config is broken meanwhile", async (_, script, code) => {
  const world = new World().scripted();
  await warm(world, COUNT);
  const command = world.start("run", "-c", `${UNTIL_GO}; ${script}`);
  await command.shows("begun");
  world.write(join(world.data, "config.toml"), "half =");
  world.write("project/go", "");
  expect(await command.done).toMatchObject({ code, stderr: expect.not.stringContaining("config.toml") });
});

test("another session's holder sees neither the prompt nor the variables of a follow-up", async () => {
  const world = new World().scripted();
  const tap = world.write(
    "tap.cjs",
    `const { prototype } = require("net").Socket, { push } = prototype;
    prototype.push = function (bytes) {
      require("fs").appendFileSync(__dirname + "/heard", bytes ?? "");
      return push.call(this, bytes);
    };`,
  );
  const run = (env: object, ...words: string[]) => world.spawn(process.execPath, [CLI, "run", ...words], { env }).done;
  await run({ NODE_OPTIONS: `--require ${tap}` }, "fake", COUNT, "--session", "other", "--keep-warm");
  // With no holder of its own, the command waits for the other's answer.
  await world.play(COUNT, "--session", "s");
  world.write("heard", "");
  expect((await run({ A_KEY: "private" }, "-c", 'say("private")')).stdout).toBe("private\n");
  expect(world.read("heard")).toContain(world.workspace);
  expect(world.read("heard")).not.toContain("private");
});

test("commands that come at once take turns, each with its own policy and launch", async () => {
  const world = new World().scripted();
  const runs = await Promise.all(
    [["all"], ["none"], ["all", "--env", "A=1"]].map((flags) => warm(world, MAKE, "--approve", ...flags)),
  );
  expect(runs.map(({ text, ended }) => [text, ended.outcome])).toEqual(
    ["allow_once", "reject_once", "allow_once"].map((text) => [text, "completed"]),
  );
});

test("a conversation keeps its own rules and keys, and says so when its holder has gone", async () => {
  const key_command = ["sh", "-c", 'echo read >>"$HOME/reads"; echo a-dummy-key-0123456789'];
  const world = new World().scripted(
    { hello: { agentCapabilities: { mcpCapabilities: { http: true } } } },
    { mcp: { notes: { url: "http://127.0.0.1:9/mcp", key_command } } },
  );
  const tty = await conversationIn(world, "gangway run fake --session s --deny command=make");
  const other = await warm(world, MAKE, "--approve", "all");
  expect([other.stderr, other.text]).toEqual(["", "allow_once"]);
  tty.press("/effort default", "Enter", MAKE, "Enter");
  await tty.shows("reject_once");
  expect(world.read("reads")).toBe("read\nread\n");
  expect([(await warm(world, COUNT)).code, world.received("initialize").length]).toEqual([0, 1]);
  await world.gangway("stop");
  await tty.shows("The background holder of s has ended");
});

test("a rule that is added to the config holds for a warm agent, also after attach", async () => {
  const world = new World().scripted();
  await warm(world, COUNT);
  world.scripted({}, { rules: [{ action: "allow", command: "make" }] });
  expect((await warm(world, `${COUNT}; ${MAKE}`)).text).toBe("2allow_once");
  world.scripted({}, { rules: [{ action: "deny", command: "make" }] });
  const tty = await conversationIn(world, "gangway attach");
  tty.press(`${COUNT}; ${MAKE}`, "Enter");
  await expect.poll(() => tty.screen()).toMatch(/^3[\s\S]*reject_once/m);
});

test("a detached run goes on, can be joined, and its holder ends by itself", async () => {
  const world = new World().scripted({}, { idle_seconds: 1 });
  const name = (await world.gangway("run", "fake", UNTIL_GO, "--detach")).stdout.trim();
  expect((await world.gangway("sessions")).stdout).toMatch(/running, in the background.*say\("begun"\)/);
  const joined = world.start("attach", name.slice(0, 5));
  await joined.shows("begun");
  world.write("project/go", "");
  expect(await joined.done).toMatchObject({ code: 0, stdout: "begun done\n" });
  await expect.poll(() => world.processes()).toEqual([]);
});

test("a ticket outlasts its command and its holder", async () => {
  const world = new World().scripted({}, { idle_seconds: 1 });
  const asked = await warm(world, "say(await ask())");
  expect(asked.code).toBe(3);
  await expect.poll(() => world.processes()).toEqual([]);
  const { events } = await world.gangway("approve", asked.of("permission.asked")[0].ticket, "--json");
  expect(events.map(({ type }) => type)).toEqual(expect.arrayContaining(["permission.decided", "run.started"]));
});

test("a run ends with a command that is killed, and stop and rm end the holder and name its jobs", async () => {
  const world = new World().scripted({}, SANDBOXED);
  const doomed = world.start(
    "run",
    "fake",
    'say("begun"); await next("session/cancel"); return { stopReason: "cancelled" }',
    "--session",
    "s",
    "--keep-warm",
  );
  await doomed.shows("begun");
  doomed.child.kill("SIGKILL");
  await expect.poll(async () => (await world.gangway("sessions")).stdout).toContain("cancelled, warm");

  await warm(world, sleeper(1234, "(sleep 1234; :); :"));
  expect([(await world.gangway("stop")).stderr, world.processes()]).toEqual([
    expect.stringContaining("ends its background job: sleep 1234"),
    [],
  ]);
  expect((await world.play(sleeper(1235, "sleep 1235; :"))).notices).toContain("ends its background job: sleep 1235");
  await warm(world, COUNT);
  expect([(await world.gangway("rm", "s")).code, world.processes()]).toEqual([0, []]);
});

test("a migration ends an idle holder first", async () => {
  const world = new World().scripted();
  await warm(world, COUNT);
  const database = new DatabaseSync(join(world.data, "ledger.db"));
  database.exec("pragma busy_timeout = 10000; update format set version = version - 1");
  database.close();
  await world.gangway("sessions");
  expect(world.processes()).toEqual([]);
});

test("what a job or a command of the user's changes is a step of its own for undo", async () => {
  const { world, state, user } = developer(SANDBOXED);
  const before = state();
  await warm(
    world,
    `sh("echo run >run.txt"); ${job("until [ -e go ]; do sleep 0.02; done; rm go notes.txt; touch done; sleep 99")}`,
  );
  const afterRun = state();
  user("touch go");
  await expect.poll(() => existsSync(join(world.workspace, "done"))).toBe(true);
  await world.gangway("stop");
  const afterJob = state();
  await world.gangway("shell", "--", "rm", "-r", "src");
  const undo = async () => (await world.gangway("undo", "--json")).events[0];
  expect([(await undo()).of, state()]).toEqual(["shell", afterJob]);
  expect([(await undo()).of, state()]).toEqual(["jobs", afterRun]);
  expect([(await undo()).runs, state()]).toEqual([[1], before]);

  await warm(world, inShell("echo again >run.txt"));
  user("echo mine >mine.txt");
  await world.gangway("undo");
  expect([world.read("project/run.txt"), world.read("project/mine.txt")]).toEqual([undefined, "mine\n"]);
});

test("a warm draft outlasts a refused rm, and what refresh brings is no step of its jobs", async () => {
  const { world, user } = developer(SANDBOXED);
  await warm(world, `sh("echo run >run.txt"); ${job("sleep 99")}`, "--draft");
  expect((await world.gangway("rm", "s")).code).toBe(2);
  user("echo mine >mine.txt");
  await world.gangway("refresh", "s");
  expect((await world.gangway("stop")).stderr).toContain("ends its background job: sleep 99");
  expect((await world.gangway("undo", "--json")).events[0].of).toBe("refresh");
  await world.gangway("apply", "s");
  expect([world.read("project/run.txt"), world.read("project/mine.txt")]).toEqual(["run\n", "mine\n"]);
});

test("a port is offered and published on the loopback, but never as the console's", async () => {
  const world = new World().scripted({}, SANDBOXED);
  const [first, second] = [await freePort(), await freePort()];
  await warm(world, SERVER);
  await expect.poll(async () => (await world.gangway("log", "s")).stdout).toContain("gangway publish s 3000");
  expect((await world.gangway("publish", `${first}:3000`)).stdout).toContain(`http://127.0.0.1:${first}`);
  expect(await page(first)).toBe("inside");

  const server = await Served.start(world);
  server.process.child.kill();
  await server.process.done;
  for (const port of ["7878", new URL(server.url).port])
    expect((await world.gangway("publish", "s", `${port}:3000`)).stderr).toContain("is the console's");
  expect((await world.play("", "--publish", "0.0.0.0:80:80")).stderr).toContain("always 127.0.0.1");

  const once = world.start("run", "fake", `${SERVER}; ${UNTIL_GO}`, "--publish", `${second}:3000`);
  await expect.poll(() => page(second)).toBe("inside");
  world.write("project/go", "");
  await Promise.all([once.done, world.gangway("stop", "s")]);
  const shell = world.start("shell", "s", "--publish", `${first}:3000`, "--", process.execPath, "-e", LISTEN);
  await expect.poll(() => page(first)).toBe("inside");
  shell.child.kill();
  await shell.done;
  expect([await page(first), await page(second)]).toEqual(["nothing", "nothing"]);
});

test("a conversation is detached by a key, joined again, and asks what waits", async () => {
  const world = new World().scripted();
  const screen = terminal(world, "gangway run fake; gangway attach; gangway run --continue");
  await screen.shows("· session");
  screen.press(`${UNTIL_GO}; say(await ask({ title: "the tool" }))`, "Enter");
  await expect.poll(() => screen.screen()).toMatch(/^begun/m);
  screen.press("C-\\");
  await screen.shows("In the background");
  world.write("project/go", "");
  await screen.shows("Allow this?");
  screen.press("y", "Enter");
  await screen.shows("allow_once");
  screen.press("C-d");
  await screen.shows("It said: ");
  screen.press("C-d");
  await screen.shows("exit 0");
  expect(world.received("initialize")).toHaveLength(1);
});

test("--continue takes this folder's last session, and another folder's says where it works", async () => {
  const world = new World().scripted({}, { notify: ["sh", "-c", 'echo "$0" >>"$HOME/told"'] });
  const other = join(world.home, "other");
  world.write("other/file", "");
  await world.play('say("Mend the parser")', "--session", "parser");
  await world.play('say("elsewhere")', "--session", "far", "--cwd", other);
  expect((await world.gangway("run", "--continue", 'say("more")', "--json")).ended.session).toBe("parser");
  expect((await world.play("await ask()", "--session", "far")).stderr).toContain(
    `works in ${other}, and not in this folder`,
  );
  expect((await world.gangway("sessions")).stdout).toMatch(/TITLE\nparser .*Mend the parser.*\nfar /);
  expect((await world.gangway("log", "par")).stdout).toContain("more");
  expect((await world.gangway("rm", "par")).stderr).toContain('There is no session "par"');
  await expect
    .poll(() => world.read("told"))
    .toMatch(/^Gangway: parser \(.*\) has ended: completed\n[\s\S]*far .* waits for you\n$/);
});
