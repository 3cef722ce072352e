// The fleet that deploy/compose.yaml describes, and the Dockerfile.
import { chmodSync, cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { parse } from "smol-toml";
import { expect, onTestFinished, test } from "vitest";
import { AGENT, serveAt, serveRepository, shippedConfig } from "../support/deployment.ts";
import { loadImage, withLibraries } from "../support/images.ts";
import { MockModel } from "../support/mock-model.ts";
import { KEY } from "../support/real-agents.ts";
import { ADMIN, Served } from "../support/server.ts";
import { loadKubectl, loadNode, loadPostgres } from "../support/stand-ins.ts";
import { ask, describeTiers, onTestbeds, testUnless } from "../support/tiers.ts";
import { type Json, ROOT, World } from "../support/world.ts";

const NO_COMPOSE = !existsSync(join(ROOT, ".cache/compose")) && "it needs micromamba, to install Compose";

/** A copy of deploy/, with the two files that a user adds. */
async function project() {
  const world = onTestbeds(new World());
  for (const name of ["compose.yaml", "config.toml"]) cpSync(join(ROOT, "deploy", name), join(world.workspace, name));
  world.write("project/.env", `POSTGRES_PASSWORD=p@ss/word\nGANGWAY_TOKEN=${ADMIN}\n`);
  world.write("project/keys.env", `MOCK_KEY=${KEY}\n`);
  const run = async (program: string, ...args: string[]) => {
    const { code, stdout, stderr } = await world.spawn(program, args).done;
    expect(code, stdout + stderr).toBe(0);
    return stdout;
  };
  const compose = (...args: string[]) => run("docker-compose", ...args);
  const { services } = JSON.parse(await compose("config", "--format=json"));
  return { world, run, compose, services };
}

describeTiers(["docker"], () => {
  testUnless(NO_COMPOSE, "the Compose file is valid, and bubblewrap needs what it lifts", async () => {
    const { world, services } = await project();
    const holdsKey = (name: string) => JSON.stringify(services[name]).includes(KEY);
    expect(Object.keys(services).filter(holdsKey)).toEqual(["worker"]);
    const { serve } = parse(world.read("project/config.toml") ?? "") as Json;
    expect(60 * Number(/^(\d+)m0s$/.exec(services.worker.stop_grace_period)?.[1])).toBeGreaterThan(serve.drain_seconds);

    const image = "localhost/bubblewrap:test";
    await loadImage(world, "docker", image, { files: withLibraries("/usr/bin/bwrap") });
    const sandbox = "bwrap --unshare-all --ro-bind / / --proc /proc true".split(" ");
    const startsWithout = async (left: string) => {
      const options = services.worker.security_opt.filter((one: string) => one !== `${left}=unconfined`);
      const flags = ["--rm", "--user=1000", "--cap-drop=ALL", ...options.map((one: string) => `--security-opt=${one}`)];
      const { code, stderr } = await world.spawn("docker", ["run", "--network=none", ...flags, image, ...sandbox]).done;
      return code === 0 || stderr;
    };
    expect(await Promise.all(["nothing", "seccomp", "systempaths"].map(startsWithout))).toEqual([
      true,
      expect.stringContaining("namespace"),
      expect.stringContaining("proc"),
    ]);
  });

  const name = "the Dockerfile builds, and the Compose file runs a real agent in the namespace sandbox";
  if (!process.env.NPM_CACHE) return void test.skip(`${name}: skipped, because it needs scripts/testbeds/compose.sh`);
  test(name, { timeout: 1_200_000 }, async () => {
    const { world, run, compose, services } = await project();
    await Promise.all([loadNode(world), loadKubectl(world), loadPostgres(world, services.postgres.image)]);
    const { image } = services.server;
    await run("docker", "build", "--network=none", `--build-arg=AGENTS=${AGENT.id}`, `--tag=${image}`, ROOT);
    const tools = `id -u; kubectl version --client; /opt/gangway/agents/*/node_modules/.bin/${AGENT.id} --version`;
    const asInPod = ["--rm", "--network=none", "--user=59999", "--read-only", "--tmpfs=/tmp", "--env=HOME=/tmp"];
    expect(await run("docker", "run", ...asInPod, "--entrypoint=sh", image, "-ec", tools)).toMatch(
      /^59999\nClient Version.*\nKustomize[^\n]*\n[^\n]*\d+\.\d+\.\d+[^\n]*\n$/s,
    );

    onTestFinished(async ({ task }) => {
      if (task.result?.state === "fail") console.log(await compose("logs"));
      await compose("down", "--volumes", "--timeout=5");
    });
    await compose("up", "--wait", "postgres");
    const host = JSON.parse(ask("docker", "network", "inspect", "gangway_default"))[0].IPAM.Config[0].Gateway;
    const [model, repository] = await Promise.all([MockModel.start(), serveRepository(world, host)]);
    const config = shippedConfig("deploy/config.toml", await serveAt(host, model.listener), repository);
    chmodSync(world.write("project/config.toml", config), 0o644);
    await compose("up", "--wait", "--no-build", "--scale", "worker=3");
    const workers = await compose("exec", "-T", "server", "gangway", "workers");
    expect(workers.match(/in namespace \(mock\)/g), workers).toHaveLength(3);

    const served = new Served(world, world.spawn("docker-compose", ["logs", "--follow"]), "http://127.0.0.1:7878");
    const session = await served.session({ approve: "all", repository: { url: repository } });
    const variables = "cat /proc/[0-9]*/environ | tr '\\0' '\\n'";
    model.answers(AGENT.shell(`(id -u; ls -A /workspaces | wc -l; ${variables}) > a.txt`), "Done.");
    expect(await served.turn(session, "Look around.")).toBe("Done.");
    const diff = await (await served.fetch(`GET /api/sessions/${session}/diff`)).text();
    expect(diff).toMatch(/-old\n\+1000\n\+1\n.*\+HOME=/s);
    expect(diff).not.toMatch(/PGPASSWORD|MOCK_KEY/);

    await compose("stop", "worker");
    const stopped = await compose("ps", "--all", "--format={{.ExitCode}}", "worker");
    expect(stopped).toBe("0\n0\n0\n");
  });
});
