import {
  cpSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { stringify } from "smol-toml";
import which from "which";
import type { LedgerEvent } from "../src/core/events.ts";
import { Ledger } from "../src/ledger/ledger.ts";
import { Postgres } from "../test/support/postgres.ts";
import { Outages } from "./outages.ts";

const ROOT = resolve(import.meta.dirname, "..");
const EPOCH_CHECK = /,\s*row\("epoch", "=", epoch[$\d]*\)/;

export const DATABASES = ["sqlite", "postgres"] as const;
export type Database = (typeof DATABASES)[number];
export const LEASE_MS = 1000;

/** What all rounds share: a copy of the build, one Gangway folder and one ledger. */
export interface Testbed {
  folder: string;
  cli: string;
  /** The arguments that start a program which uses the library. */
  host: string[];
  env: Record<string, string>;
  /** Has the agents' logs. Every sandbox can write there. */
  logs: string;
  /** For reading only. */
  ledger: Ledger;
  outages: Outages;
  close(): Promise<void>;
}

export async function openTestbed(database: Database, withoutFence: boolean): Promise<Testbed> {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "gangway-chaos-")));
  const [build, home, logs] = [join(folder, "dist"), join(folder, "gangway"), join(folder, "logs")];
  cpSync(join(ROOT, "dist"), build, { recursive: true });
  for (const name of ["node_modules", "package.json"]) symlinkSync(join(ROOT, name), join(folder, name));
  if (withoutFence) removeFence(build);

  const postgres = database === "postgres" ? await Postgres.create() : undefined;
  const address = await postgres?.database();
  const agent = (kind: string) => ({
    command: [process.execPath, join(ROOT, "chaos/agent.mjs"), kind, logs],
    mounts: [`${logs}:rw`],
  });
  const agents = { steers: agent("steers"), queues: agent("queues") };
  const [userHome, scratch] = [join(folder, "home"), join(folder, "tmp")];
  for (const path of [home, logs, userHome, scratch]) mkdirSync(path);
  const settings = { sandbox: "namespace", lease_seconds: LEASE_MS / 1000, idle_seconds: 3, database: address, agents };
  writeFileSync(join(home, "config.toml"), stringify(settings));
  const ledger = await Ledger.open(address ?? join(home, "ledger.db"));
  return {
    folder,
    cli: join(build, "cli.js"),
    host: [join(ROOT, "chaos/host.mjs"), join(build, "index.js")],
    env: {
      PATH: `${dirname(which.sync("bwrap"))}:/usr/bin:/bin`,
      HOME: userHome,
      // A process that is killed leaves its scratch folders.
      TMPDIR: scratch,
      GANGWAY_HOME: home,
      NODE_OPTIONS: `--require ${JSON.stringify(join(ROOT, "chaos/tripwire.cjs"))}`,
    },
    logs,
    ledger,
    outages: new Outages(postgres ?? join(home, "ledger.db")),
    async close() {
      await ledger.close();
      await postgres?.destroy();
      rmSync(folder, { recursive: true, force: true });
    },
  };
}

export async function historyOf(ledger: Ledger, session: string): Promise<LedgerEvent[]> {
  const history: LedgerEvent[] = [];
  for (;;) {
    const page = await ledger.persist(() => ledger.history.events(session, history.at(-1)?.seq ?? 0));
    if (page.length === 0) return history;
    history.push(...page);
  }
}

/** Where a session's draft has its copy of the workspace, once there is one. */
export async function draftFolderOf({ ledger }: Testbed, session: string, drafts: string): Promise<string | undefined> {
  const { workspace = "", selection } = (await ledger.persist(() => ledger.session(session))) ?? {};
  return selection?.draft && join(drafts, selection.draft.id, "files", workspace);
}

/** Cuts the epoch check out of the copy, to show that the test notices. */
function removeFence(build: string): void {
  const files = readdirSync(build)
    .filter((name) => name.endsWith(".js"))
    .map((name) => join(build, name));
  const [file, ...more] = files.filter((path) => EPOCH_CHECK.test(readFileSync(path, "utf8")));
  if (!file || more.length > 0) throw new Error(`Expected ${EPOCH_CHECK} in one file of the build.`);
  writeFileSync(file, readFileSync(file, "utf8").replace(EPOCH_CHECK, ""));
}
