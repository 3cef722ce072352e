import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { rowFor } from "../catalog/index.ts";
import type { AgentRow } from "../catalog/row.ts";
import { Refusal } from "../core/failure.ts";
import { LIMITS } from "../core/limits.ts";
import { redact } from "../core/redact.ts";
import type { Environment } from "../core/selection.ts";
import { withNode } from "../runs/admission.ts";
import type { Context } from "../runs/context.ts";
import { agentsFolder, installFolder, locate } from "../runs/locate.ts";
import { checkVersions, type ProbeSetting, probeVersion } from "../runs/probes.ts";
import { capture } from "../sandbox/capture.ts";
import { processInfo } from "../sandbox/processes.ts";
import { baseEnvironment } from "../workspace/environment.ts";
import { namesIn } from "../workspace/files.ts";
import { toolchainRoots } from "../workspace/toolchains.ts";

const DRAFT = /^\.installing-(\d+)-/;
const ERROR_LINES = 8;

export interface InstallOptions {
  progress(step: string): void;
  signal?: AbortSignal;
}

/** Installs a row's pins into a draft folder, proves them there, and only then gives the folder its name. */
export async function install(
  context: Context,
  agent: string,
  { progress, signal }: InstallOptions,
): Promise<{ folder: string; isNew: boolean }> {
  const { folders, config, env } = context;
  const row = rowFor(config.catalog, agent);
  const folder = installFolder(folders, row);
  if (!folder) {
    const remedy = row.installHint ? `Run: ${row.installHint}` : `Its command is set in ${config.file}.`;
    throw new Refusal(`Gangway cannot install ${row.title}. ${remedy}`);
  }
  const probing: ProbeSetting = { folders, env: { ...env, PATH: withNode(env.PATH) }, signal };
  const verify = async (): Promise<unknown> => checkVersions(probing, row, locate(folders, row, "").programs);
  const parent = agentsFolder(folders);
  mkdirSync(parent, { recursive: true, mode: 0o700 });
  removeDeadDrafts(parent);
  const damaged = statSync(folder, { throwIfNoEntry: false })?.ino;
  if (damaged && (await verify().catch(() => false))) return { folder, isNew: false };

  const draft = mkdtempSync(join(parent, `.installing-${process.pid}-`));
  try {
    await fetchPackages(context, row, draft, { progress, signal });
    for (const program of row.programs) {
      progress(`Checking ${program.name}`);
      const version = await probeVersion(probing, row, program, join(draft, "node_modules/.bin", program.name));
      if (version !== program.pin)
        throw new Error(`npm installed ${program.name} ${version} instead of ${program.pin}.`);
    }
    if (damaged && statSync(folder, { throwIfNoEntry: false })?.ino === damaged) rmSync(folder, { recursive: true });
    // Another process may have finished the same install meanwhile.
    if (!existsSync(folder)) renameSync(draft, folder);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
  await verify();
  return { folder, isNew: true };
}

async function fetchPackages(
  context: Context,
  row: AgentRow,
  draft: string,
  { progress, signal }: InstallOptions,
): Promise<void> {
  const pins = Object.fromEntries(row.programs.map(({ npmPackage, pin }) => [npmPackage, pin]));
  const allowScripts = Object.fromEntries(Object.keys(pins).map((name) => [name, true]));
  // The override keeps a wrapper from bringing a second copy of its agent.
  writeFileSync(
    join(draft, "package.json"),
    JSON.stringify({ private: true, dependencies: pins, overrides: pins, allowScripts }),
  );
  const step = `Fetching ${Object.entries(pins)
    .map((pin) => pin.join("@"))
    .join(" and ")}`;
  progress(step);
  let fetched = 0;
  const { exitCode, ending, stderr } = await capture(
    ["npm", "install", `--prefix=${draft}`, "--global=false", "--no-audit", "--no-fund", "--loglevel=http"],
    {
      cwd: draft,
      env: npmEnvironment(context),
      limitMs: LIMITS.installMs,
      signal,
      onOutput: (text) => {
        fetched += text.match(/\.tgz/g)?.length ?? 0;
        if (fetched > 0) progress(`${step}: ${fetched} packages`);
      },
    },
  );
  if (exitCode === 0) return;
  const errors = stderr.split("\n").filter((line) => /^npm (error|ERR!)/.test(line));
  throw new Error(redact([`npm ${ending}, so nothing was installed.`, ...errors.slice(0, ERROR_LINES)].join("\n")));
}

/** npm gets its own settings, and install scripts get none of the user's keys. */
function npmEnvironment({ env, folders }: Context): Environment {
  const settings = Object.entries(env).filter(([name]) => /^npm_/i.test(name) && /config|token/i.test(name));
  const base = { ...baseEnvironment(env), ...toolchainRoots(env, folders.userHome), ...Object.fromEntries(settings) };
  return { ...base, PATH: withNode(env.PATH), HOME: folders.userHome, TMPDIR: env.TMPDIR };
}

function removeDeadDrafts(parent: string): void {
  for (const name of namesIn(parent)) {
    const pid = DRAFT.exec(name)?.[1];
    if (pid && !processInfo(Number(pid))) rmSync(join(parent, name), { recursive: true, force: true });
  }
}
