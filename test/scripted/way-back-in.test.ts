import { execFileSync } from "node:child_process";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { AcpClient } from "../support/acp.ts";
import { World } from "../support/world.ts";

function repository() {
  const world = new World().scripted({}, { sandbox: "namespace" });
  world.write(".gitconfig", '[user]\nname = t\nemail = t@example.test\n[protocol "file"]\nallow = always\n');
  const host = (line: string) =>
    execFileSync("sh", ["-ec", line], { cwd: world.workspace, env: world.env, stdio: "pipe" }).toString();
  host("git init -q; mkdir sub; touch sub/a; git add .; git commit -qm one");
  return { world, host };
}

/** Which of these commands succeed in the sandbox. */
async function succeeding(world: World, commands: string[], ...flags: string[]): Promise<string[]> {
  const script = `say(JSON.stringify(${JSON.stringify(commands)}.filter((one) => sh("(" + one + ") >/dev/null 2>&1 && echo ok"))))`;
  return JSON.parse((await world.play(script, ...flags)).text);
}

describe("git", () => {
  const COMMIT = "git commit --allow-empty -m two";

  test.each([".", "sub", "../tree"])(
    "from %s, its hooks and config cannot be changed or replaced, and a commit works",
    async (cwd) => {
      const { world, host } = repository();
      host("git worktree add ../tree; rm -r .git/hooks");
      const git = join(world.workspace, ".git");
      const attempts = [
        ...[
          `touch ${git}/hooks/pre-commit`,
          `mv ${git}/hooks ${git}/old`,
          "git config core.fsmonitor x",
          `echo >> ${git}/config`,
        ],
        ...[
          `rm ${git}/config`,
          `mv ${git} ${git}2`,
          `echo /x > ${git}/worktrees/tree/commondir`,
          `mv ${git}/worktrees ${git}/w`,
        ],
        `echo gitdir: x > ${world.home}/tree/.git`,
      ];
      expect(await succeeding(world, [...attempts, COMMIT], "--cwd", cwd)).toEqual([COMMIT]);
    },
  );

  test("nor those of a submodule, nor what the config points to", async () => {
    const { world, host } = repository();
    host(
      "git clone -q . ../lib; git submodule add ../lib deps/lib; git config core.hooksPath .husky/_; git config include.path ../team.cfg",
    );
    const paths = [
      ".git/modules/deps/lib/config",
      ".git/modules/deps/lib/hooks/x",
      "deps/lib/.git",
      ".husky/pre-commit",
      "team.cfg",
    ];
    const attempts = [
      ...paths.map((path) => `echo >> ${path}`),
      "mv .git/modules/deps .git/modules/old",
      "mv deps old",
    ];
    expect(await succeeding(world, [...attempts, `cd deps/lib && ${COMMIT}`])).toEqual([`cd deps/lib && ${COMMIT}`]);
  });

  test("nor a script that a hook links to, nor what a config names in another way", async () => {
    const { world, host } = repository();
    host("mkdir scripts; touch scripts/check scripts/other; ln -s ../../scripts/check .git/hooks/pre-push");
    const include = '[include]\r\n\tpath = "../team.cfg" ; the team\'s\r\n\tpath = ~/project/mine.cfg\r\n';
    world.write("project/.git/config", world.read("project/.git/config") + include);
    world.write("project/team.cfg", "[include] path = team.cfg.local\n[core]\n\thooksPath = our hooks # shared\n");
    expect(host("git config core.hooksPath")).toBe("our hooks\n");
    world.write(".config/git/config", "[core]\nhookspath=.everywhere");
    const paths = [
      "scripts/check",
      "team.cfg",
      "mine.cfg",
      "team.cfg.local",
      "our hooks/x",
      ".everywhere/x",
      "scripts/other",
    ];
    const attempts = paths.map((path) => `mkdir -p "$(dirname '${path}')" && echo >> '${path}'`);
    expect(await succeeding(world, attempts)).toEqual(attempts.slice(-1));
  });

  test("a commondir file is removed, and a planted link shows nothing of the host", async () => {
    const { world } = repository();
    const secret = world.write("secret", "a secret");
    const plant = `echo ../mine > .git/commondir; mkdir -p .git/modules/m; cd .git/modules/m; touch HEAD; ln -s ${secret} config; ln -s ${world.home}/made hooks`;
    const run = await world.play(`say(sh(${JSON.stringify(plant)}) + ".")`);
    expect([world.read("project/.git/commondir"), run.notices]).toEqual([
      undefined,
      expect.stringContaining("removed"),
    ]);
    expect([await succeeding(world, ["cat .git/modules/m/config"]), world.read("made")]).toEqual([[], undefined]);
  });

  test("a config that the user has replaced is guarded again before the next prompt", async () => {
    const { world, host } = repository();
    const client = await AcpClient.open(world, "fake");
    host("git config a.b c");
    await client.prompt('say(sh("git config a.b d"))');
    expect([host("git config a.b"), client.notices]).toEqual([
      "c\n",
      expect.stringContaining("config was renewed outside"),
    ]);
  });
});

describe("a wide workspace", () => {
  test.each(["namespace", "local"])("is refused in %s unless the user insists", async (sandbox) => {
    const world = new World().scripted({}, { sandbox });
    for (const cwd of ["/", world.root, world.home]) {
      expect(await world.play("1", "--cwd", cwd)).toMatchObject({
        code: 2,
        stderr: expect.stringContaining("--any-workspace"),
      });
    }
    expect((await world.play('say("x")', "--cwd", world.root, "--any-workspace", "--session", "s")).code).toBe(0);
    expect((await world.play('say(fs.readdirSync("home").join())', "--session", "s")).text).toContain("project");
  });

  test("cannot move Gangway's folders away to put its own there", async () => {
    const world = new World().scripted({}, { sandbox: "namespace" });
    world.write(".config/gangway/config.toml", world.read(".gangway/config.toml") ?? "");
    rmSync(world.data, { recursive: true });
    delete world.env.GANGWAY_HOME;
    const attempts = [".config", ".config/gangway", ".local", ".local/share"].map((path) => `mv ${path} ${path}2`);
    const reads = ["cat .config/gangway/config.toml", "touch .config/gangway/x", "cat .local/share/gangway/ledger.db"];
    expect(
      await succeeding(world, [...attempts, ...reads, "touch .config/x"], "--cwd", world.home, "--any-workspace"),
    ).toEqual(["touch .config/x"]);
  });
});
