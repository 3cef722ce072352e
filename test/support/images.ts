// Images made of this machine's files, because the testbeds reach no registry.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { type Json, ROOT, type World } from "./world.ts";

const PATH = "/usr/local/bin:/image/bin:/usr/bin:/bin";
const LOADERS = { k8s: "ctr images import -", docker: "docker load" };

/** By its path in the image, each file or folder of this machine's. */
export type Files = Record<string, string>;

/** Programs at their own paths, with their libraries. */
export function withLibraries(...programs: string[]): Files {
  const libraries = execFileSync("ldd", programs, { encoding: "utf8" }).match(/(?<=\s)\/\S+(?= \()/g) ?? [];
  return Object.fromEntries([...programs, ...libraries].map((path) => [path, path]));
}

/** Gives an engine an image: the testbeds' base, with `files` on it and after `script` has run in their root. */
export async function loadImage(
  world: World,
  engine: keyof typeof LOADERS,
  name: string,
  { files, script = "", config = {} }: { files: Files; script?: string; config?: Json },
): Promise<void> {
  const cwd = mkdtempSync(join(tmpdir(), "gangway-image-"));
  const shell = async (text: string, ...args: string[]) => {
    const env = { ...process.env };
    const run = await world.spawn("bash", ["-ec", `set -o pipefail; ${text}`, "bash", ...args], { cwd, env }).done;
    if (run.code !== 0) throw new Error(`${name} could not be made: ${run.stderr}`);
  };
  try {
    const copy = 'while [ $# -gt 0 ]; do mkdir -p ".$(dirname "$1")"; cp -RH "$2" ".$1"; shift 2; done';
    const pack = "tar --mode=a+rX -cf ../top.tar .; cp $TESTBED_LAYER ../base.tar";
    await shell(`mkdir root; cd root; ${copy}; ${script}\n${pack}`, ...Object.entries(files).flat());
    const layers = ["base.tar", "top.tar"];
    const digest = (layer: string) => createHash("sha256").update(readFileSync(join(cwd, layer)));
    const description = {
      os: "linux",
      architecture: process.arch.replace("x64", "amd64"),
      config: { ...config, Env: [`PATH=${PATH}`, ...(config.Env ?? [])] },
      rootfs: { type: "layers", diff_ids: layers.map((layer) => `sha256:${digest(layer).digest("hex")}`) },
    };
    world.write(join(cwd, "config.json"), JSON.stringify(description));
    world.write(
      join(cwd, "manifest.json"),
      JSON.stringify([{ RepoTags: [name], Config: "config.json", Layers: layers }]),
    );
    await shell(`tar -c *.json *.tar | ${LOADERS[engine]}`);
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}

/** What the Dockerfile makes, from this checkout's build and installs, and with the Dockerfile's own settings. */
export function likeDockerfile(agent: string): Parameters<typeof loadImage>[3] {
  const dockerfile = readFileSync(join(ROOT, "Dockerfile"), "utf8");
  const said = (instruction: string) => new RegExp(`^${instruction} (.+)$`, "m").exec(dockerfile)?.[1] ?? "";
  const { packages } = JSON.parse(readFileSync(join(ROOT, "package-lock.json"), "utf8"));
  const needed = readdirSync(join(ROOT, "node_modules"))
    .flatMap((name) =>
      name[0] === "@" ? readdirSync(join(ROOT, "node_modules", name)).map((one) => `${name}/${one}`) : name,
    )
    .map((name) => `node_modules/${name}`)
    .filter((path) => packages[path] && !packages[path].dev && !packages[path].devOptional);
  const installs = join(ROOT, ".cache/gangway/agents");
  const install = join(installs, readdirSync(installs).findLast((name) => name.startsWith(`${agent}-`)) ?? agent);
  const own = ["package.json", "dist", ...needed].map((path) => [`/usr/local/lib/gangway/${path}`, join(ROOT, path)]);
  return {
    files: {
      ...Object.fromEntries(own),
      ...withLibraries("/usr/lib/git-core/git-remote-http"),
      "/usr/bin/catatonit": "/usr/bin/catatonit",
      "/usr/local/bin/kubectl": execFileSync("which", ["kubectl"], { encoding: "utf8" }).trim(),
      [`/opt/gangway/agents/${basename(install)}`]: install,
    },
    script: "ln -s ../lib/gangway/dist/cli.js usr/local/bin/gangway",
    config: { Env: said("ENV").split(" "), User: said("USER"), Entrypoint: JSON.parse(said("ENTRYPOINT")) },
  };
}
