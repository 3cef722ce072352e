// Local stand-ins for the public images that the Dockerfile and the Compose file start from.
import { existsSync, readFileSync, realpathSync } from "node:fs";
import { dirname, join } from "node:path";
import { loadImage, withLibraries } from "./images.ts";
import { postgresProgram } from "./postgres.ts";
import { ask } from "./tiers.ts";
import { ROOT, type World } from "./world.ts";

const defaultOf = (name: string): string =>
  new RegExp(`^ARG ${name}=(.+)$`, "m").exec(readFileSync(join(ROOT, "Dockerfile"), "utf8"))?.[1] ?? "";

/** Its npm installs from a cache. Its apt-get does nothing: the programs are there already. */
export function loadNode(world: World): Promise<void> {
  const npm = join(realpathSync(ask("which", "npm")), "../..");
  const libc = dirname(Object.keys(withLibraries("/usr/bin/bwrap")).find((path) => path.includes("/libc.so")) ?? "");
  return loadImage(world, "docker", defaultOf("BASE"), {
    files: {
      ...withLibraries("/usr/bin/bwrap", "/usr/lib/git-core/git-remote-http"),
      "/usr/bin/catatonit": "/usr/bin/catatonit",
      "/usr/bin/ldd": "/usr/bin/ldd",
      ...Object.fromEntries(["libdl.so.2", "libpthread.so.0"].map((name) => [join(libc, name), join(libc, name)])),
      "/usr/local/bin/node": process.execPath,
      "/usr/local/lib/node_modules/npm": npm,
      "/var/cache/npm/_cacache": join(process.env.NPM_CACHE ?? "", "_cacache"),
    },
    script: `ln -s ../lib/node_modules/npm/bin/npm-cli.js usr/local/bin/npm
      echo '#!/bin/sh' > usr/bin/apt-get; chmod +x usr/bin/apt-get
      mkdir etc root; printf 'root:x:0:0::/root:/bin/sh\\nnode:x:1000:1000::/home/node:/bin/sh\\n' > etc/passwd`,
    config: {
      Env: [
        "npm_config_offline=true",
        "npm_config_cache=/var/cache/npm",
        `npm_config_registry=${process.env.NPM_REGISTRY}`,
      ],
    },
  });
}

export function loadKubectl(world: World): Promise<void> {
  const kubectl = join(ROOT, ".cache/kubernetes/bin/kubectl");
  if (!existsSync(kubectl)) throw new Error("There is no kubectl. Run: scripts/testbeds/setup.sh");
  return loadImage(world, "docker", defaultOf("KUBECTL"), { files: { "/bin/kubectl": kubectl } });
}

/** This machine's PostgreSQL, set up from the public image's two variables. */
export function loadPostgres(world: World, name: string): Promise<void> {
  const bin = dirname(postgresProgram("postgres"));
  const [lib, share] = [join(bin, "../lib"), dirname(bin).replace("/lib/", "/share/")];
  const start = `cd /tmp; echo "$POSTGRES_PASSWORD" > password
    ${bin}/initdb -D data -U "$POSTGRES_USER" --pwfile=password --auth=scram-sha-256 -E UTF8 --no-locale --no-sync
    echo "create database $POSTGRES_USER" | ${bin}/postgres --single -D data postgres
    echo "host all all all scram-sha-256" >> data/pg_hba.conf
    exec ${bin}/postgres -D data -h '*' -k ''`;
  return loadImage(world, "docker", name, {
    files: {
      ...withLibraries(...["postgres", "initdb", "pg_isready"].map((one) => join(bin, one))),
      ...Object.fromEntries([lib, share, "/usr/share/zoneinfo"].map((path) => [path, path])),
    },
    script: `mkdir -p etc usr/bin; ln -s ${bin}/pg_isready usr/bin; echo postgres:x:999:999::/tmp:/bin/sh > etc/passwd`,
    config: { User: "999", Cmd: ["sh", "-ec", start], StopSignal: "SIGINT" },
  });
}
