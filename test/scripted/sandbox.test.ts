import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { World } from "../support/world.ts";

function sandboxed(): World {
  return new World().scripted({}, { sandbox: "namespace" });
}

/** Runs a shell command as the agent, and gives what it printed. */
async function inside(world: World, command: string, ...flags: string[]): Promise<string> {
  const run = await world.play(`say("[" + sh(${JSON.stringify(command)}) + "]")`, ...flags);
  expect(run.code, run.stdout + run.stderr).toBe(0);
  return run.text.slice(1, -1).trim();
}

const writable = (...paths: string[]) =>
  `for p in ${paths.join(" ")}; do touch $p/probe 2>/dev/null && echo yes || echo no; done | xargs`;

describe("namespace", () => {
  test("is the default: only the workspace, the session's home and /tmp are writable, and the home is absent", async () => {
    const world = new World().scripted({}, { sandbox: undefined });
    world.write(".ssh/id", "private");
    expect(await inside(world, writable(".", "$HOME", "/tmp", "..", "/", "/usr", "/etc"))).toBe(
      "yes yes yes no no no no",
    );
    expect(
      await inside(
        world,
        `ls -A ${world.home} ${world.data} | xargs; cat /etc/shadow 2>/dev/null; grep CapEff /proc/self/status`,
      ),
    ).toBe(`${world.home}: .gangway project ${world.data}: sessions\nCapEff:\t0000000000000000`);
  });

  test("hides Gangway's folder and key files although the workspace holds them", async () => {
    const providers = { p: { api: "gemini", base_url: "http://127.0.0.1", key_file: "~/key" } };
    const world = new World().scripted({}, { sandbox: "namespace", providers });
    world.write("key", "the-key");
    expect(
      await inside(world, "cat key 2>/dev/null; ls .gangway; ls project", "--cwd", world.home, "--any-workspace"),
    ).toBe("sessions");
  });

  test("shows the toolchains on PATH read-only, and not the logins beside them", async () => {
    const world = sandboxed();
    const tool = (path: string, body: string) => world.write(path, `#!/bin/sh\n${body}\n`, 0o755);
    tool(".nvm/versions/node/v1/lib/node_modules/a/cli", "echo nvm");
    mkdirSync(join(world.home, ".nvm/versions/node/v1/bin"));
    symlinkSync("../lib/node_modules/a/cli", join(world.home, ".nvm/versions/node/v1/bin/from-nvm"));
    tool(".pyenv/shims/from-pyenv", 'exec "$PYENV_ROOT/versions/3/python"');
    tool(".pyenv/versions/3/python", "echo pyenv");
    tool(".cargo/bin/from-cargo", 'exec "$RUSTUP_HOME/toolchains/cargo"');
    tool(".rustup/toolchains/cargo", "echo cargo");
    tool(".local/share/pipx/venvs/t/bin/t", `cat ${world.write(".local/share/pipx/venvs/t/lib/word", "pipx")}`);
    mkdirSync(join(world.home, ".local/bin"));
    symlinkSync(join(world.home, ".local/share/pipx/venvs/t/bin/t"), join(world.home, ".local/bin/from-pipx"));
    const secrets = [".cargo/credentials.toml", ".local/share/other/auth.json"].map((path) =>
      world.write(path, "secret"),
    );
    const folders = [".nvm/versions/node/v1/bin", ".pyenv/shims", ".cargo/bin", ".local/bin"].map((path) =>
      join(world.home, path),
    );
    world.env.PATH = [...folders, world.home, world.env.PATH].join(":");

    const command = `from-nvm; from-pyenv; bash -lc from-cargo; from-pipx; cat ${secrets.join(" ")} 2>/dev/null; echo; ${writable(...folders)}`;
    expect(await inside(world, command)).toBe("nvm\npyenv\ncargo\npipx\nno no no no");
  });

  test("adds --mount paths, read-only unless marked", async () => {
    const world = sandboxed();
    for (const path of ["a/file", "b/file"]) world.write(path, path);
    const flags = ["--mount", "../a", "--mount", `${world.home}/b:rw`];
    expect(await inside(world, `cat ../a/file; echo; ${writable("../a", "../b")}`, ...flags)).toBe("a/file\nno yes");
    expect(await world.play("1", "--mount", "../c")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("does not exist"),
    });
  });

  test("mounts in the config take :rw and :ro, and those from the home are in the session's home too", async () => {
    const world = sandboxed();
    for (const path of [".cache/mine/file", "b/file", "c/file"]) world.write(path, path);
    await inside(world, "mkdir -p ~/.cache/mine; echo own > ~/.cache/mine/file", "--session", "s");
    const mounts = ["~/.cache/mine:rw", "~/b:ro", "../c"];
    world.scripted({}, { sandbox: "namespace", agents: { fake: { mounts } } });
    const command = `cat ~/.cache/mine/file; echo; ${writable("../.cache/mine", "../b", "../c", "~/.cache/mine", "~/b")}`;
    expect(await inside(world, command, "--session", "s")).toBe(".cache/mine/file\nyes no no yes no");
    world.scripted({}, { sandbox: "namespace" });
    expect(await inside(world, "cat ~/.cache/mine/file; ls ~", "--session", "s")).toBe("own");
  });

  test("mounts a workspace that is named through a link at its resolved path", async () => {
    const world = sandboxed();
    symlinkSync(world.workspace, join(world.home, "link"));
    expect(await inside(world, "pwd", "--cwd", "../link")).toBe(world.workspace);
  });
});

describe("git commit in namespace", () => {
  function repository(world: World) {
    world.write(
      ".gitconfig",
      '[user]\nname = "Tést \\"T\\" User"\nemail = test@example.com\n[commit]\ngpgsign = false\n[credential]\nhelper = secret-helper\n',
    );
    const git = (...args: string[]) =>
      execFileSync("git", args, { cwd: world.workspace, env: world.env, encoding: "utf8", stdio: "pipe" }).trim();
    for (const path of ["top.txt", "sub/inner.txt"]) world.write(`project/${path}`, path);
    for (const args of [["init"], ["add", "."], ["commit", "-m", "first"]]) git(...args);
    return git;
  }

  test.each([".", "sub", "../tree", "../tree/sub"])(
    "works in %s with the user's name, and commits only the change",
    async (cwd) => {
      const world = sandboxed();
      const git = repository(world);
      git("worktree", "add", "../tree");
      expect(
        await inside(
          world,
          "echo new > new.txt; git add new.txt; git commit -qam second; git config credential.helper",
          "--cwd",
          cwd,
        ),
      ).toBe("");
      expect(git("-C", cwd, "show", "--name-status", "--format=%an <%ae>")).toMatch(
        /^Tést "T" User <test@example.com>\n\nA\t(sub\/)?new.txt$/,
      );
    },
  );

  test("cannot write to the rest of the repository from a subfolder", async () => {
    const world = sandboxed();
    repository(world);
    expect(await inside(world, writable(".", "..", "../.git"), "--cwd", "sub")).toBe("yes no yes");
  });
});

describe("what an agent leaves behind opens nothing in its next run", () => {
  test("a .git file that names another folder, or a link in a PATH folder of the workspace", async () => {
    const world = sandboxed();
    const secret = world.write("other/.git/bin/secret", "secret", 0o755);
    world.env.PATH = `${world.workspace}/bin:${world.env.PATH}`;
    const plantedBwrap = "printf '#!/bin/sh\\nexit 9' > bin/bwrap; chmod +x bin/bwrap";
    await inside(
      world,
      `echo "gitdir: ${world.home}/other/.git" > .git; mkdir bin; ln -s ${secret} bin/tool; ${plantedBwrap}`,
    );
    expect(await inside(world, `cat ${secret}`)).toContain("No such file");
  });

  test("a link in its home where Gangway writes", async () => {
    const world = sandboxed();
    const victim = world.write("victim/git/ignore", "untouched");
    world.write(".config/git/ignore", "*.log");
    const plant = `rm $HOME/.gitconfig; ln -s ${victim} $HOME/.gitconfig; mv $HOME/.config $HOME/old; ln -s ${world.home}/victim $HOME/.config`;
    await inside(world, plant, "--session", "s");
    expect(await inside(world, "cat $HOME/.config/git/ignore", "--session", "s")).toBe("*.log");
    expect([world.read(victim), readdirSync(join(world.home, "victim"))]).toEqual(["untouched", ["git"]]);
  });
});

test.each(["namespace", "local"])("in %s, only related and named variables reach the agent", async (sandbox) => {
  const world = new World().scripted({}, { sandbox, agents: { fake: { env: { SET: "1" }, pass_env: ["PASSED"] } } });
  Object.assign(world.env, {
    ANTHROPIC_API_KEY: "x",
    AWS_SECRET_ACCESS_KEY: "x",
    SSH_AUTH_SOCK: "x",
    PASSED: "2",
    NAMED: "3",
  });
  const env = JSON.parse(
    (await world.play("say(JSON.stringify(process.env))", "--env", "NAMED", "--env", "GIVEN=a=b")).text,
  );
  expect(env).toMatchObject({ SET: "1", PASSED: "2", NAMED: "3", GIVEN: "a=b" });
  const ours = [
    "GANGWAY_LAUNCH",
    ...(sandbox === "local" ? ["GIT_TRACE2_EVENT"] : []),
    "HOME",
    "LANG",
    "PATH",
    "PWD",
    "TMPDIR",
  ];
  expect(
    Object.keys(env)
      .filter(
        (name) =>
          !ours.includes(name) &&
          !(sandbox === "namespace" && /\/\.gangway\/ca-\w+\.pem$/.test(env[name])) &&
          !(sandbox === "namespace" && /^((yarn_)?(https?|no)_proxy|GRADLE_(OPTS|USER_HOME))$/i.test(name)),
      )
      .sort(),
  ).toEqual(["GIVEN", "NAMED", "PASSED", "SET"]);
});

describe("without a working bubblewrap", () => {
  test("that cannot make a user namespace, the run is refused with cause and remedy", async () => {
    const world = sandboxed();
    world.write("bin/bwrap", '#!/bin/sh\necho "bwrap: setting up uid map: Permission denied" >&2; exit 1', 0o755);
    world.env.PATH = `${world.home}/bin:${world.env.PATH}`;
    const run = await world.play('say("ran")');
    expect([run.code, world.received()]).toEqual([2, []]);
    expect(run.stderr).toMatch(/setting up uid map: Permission denied\n.*user namespace.*\n.*--sandbox local/);
    expect(await world.gangway("doctor")).toMatchObject({
      code: 2,
      stdout: expect.stringContaining("✗ sandbox namespace"),
    });
  });

  test("since its last check, which later starts do not repeat, the cause and the remedy are still given", async () => {
    const world = sandboxed();
    const real = execFileSync("sh", ["-c", "command -v bwrap"], { encoding: "utf8" }).trim();
    const [log, broken] = [join(world.home, "starts"), join(world.home, "broken")];
    const fail = `[ ! -e ${broken} ] || { echo "bwrap: No permissions" >&2; exit 1; }`;
    world.write("bin/bwrap", `#!/bin/sh\necho "$1" >>${log}\n${fail}\nexec ${real} "$@"`, 0o755);
    world.env.PATH = `${world.home}/bin:${world.env.PATH}`;
    for (const _ of [1, 2]) expect((await world.play('say("ran")')).text).toBe("ran");
    expect(readFileSync(log, "utf8")).toBe("--unshare-all\n--args\n--args\n");

    world.write("broken", "");
    for (const _ of [1, 2]) {
      const run = await world.play('say("ran")');
      expect(run.code).toBe(2);
      expect(run.stderr).toMatch(/No permissions\n.*user namespace.*\n.*--sandbox local/);
    }
  });

  test("because it is missing, the refusal says how to install it", async () => {
    const world = sandboxed();
    world.env.PATH = world.root;
    expect(await world.play('say("ran")')).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("apt install bubblewrap"),
    });
  });
});
