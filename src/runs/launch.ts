import { existsSync, statSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { Agent, type AgentListener } from "../agent/agent.ts";
import type { ModelProxy } from "../broker/model-proxy.ts";
import type { Recipe, Route } from "../catalog/row.ts";
import type { Fault } from "../core/failure.ts";
import { present, textAt } from "../core/json.ts";
import { LIMITS } from "../core/limits.ts";
import { isSecretName } from "../core/redact.ts";
import type { Environment, Mount } from "../core/selection.ts";
import type { LaunchRecord } from "../ledger/ledger.ts";
import { tiers } from "../sandbox/index.ts";
import { pollUntil } from "../sandbox/processes.ts";
import { baseEnvironment, withDirectLoopback } from "../workspace/environment.ts";
import { gitConfigFor } from "../workspace/git.ts";
import { SessionHome } from "../workspace/home.ts";
import { toolchainRoots } from "../workspace/toolchains.ts";
import { viewFor } from "../workspace/view.ts";
import { type Admission, withNode } from "./admission.ts";
import type { Context } from "./context.ts";
import { thisProcess } from "./holder.ts";
import type { AgentMemory } from "./memory.ts";

const GIT_IGNORE = ".config/git/ignore";

export interface LaunchListener extends AgentListener {
  /** A model call that the turn needs has failed. Returns whether that ends a run. */
  modelFailed(fault: Fault): boolean;
  /** Stores the launch, so that it can be reaped. Rejects if the session is no longer ours. */
  launching(launch: LaunchRecord): Promise<unknown>;
}

export interface Place {
  session: string;
  /** Holds the session's homes, one for each agent. */
  folder: string;
  /** The agent's own id of a conversation that the session takes over. */
  adopts?: string;
}

/** One agent process, with its sandbox and its model proxy. */
export interface Launch {
  id: string;
  agent: Agent;
  admission: Admission;
  memory: AgentMemory;
  /** Waits for an agent that saves its turn late. Returns false if it has not. */
  saved(lastWords: string): Promise<boolean>;
  /** Values that must not appear in the agent's logs or errors. */
  secrets: string[];
  /** Whether the login was replaced outside, which a mount does not follow. */
  loginIsStale(): boolean;
  stop(): Promise<void>;
}

export async function launch(
  context: Context,
  admission: Admission,
  { session, folder, memory }: Place & { memory: AgentMemory },
  listener: LaunchListener,
): Promise<Launch> {
  const { row, selection, workspace, credential, loginFile, hostPath } = admission;
  const tier = tiers[selection.sandbox];
  const id = crypto.randomUUID();
  await listener.launching({ id, session, holder: thisProcess(), tier: selection.sandbox });
  const model = await startProxy(admission, listener);
  try {
    const home = new SessionHome(join(folder, row.id), tier.isolated);
    const recipe = recipeFor(admission, home, model?.route);
    await furnish(context, admission, home, recipe);
    const env = environmentFor(context, admission, home, recipe);
    const mounts = tier.isolated ? mountsFor(context, admission, home, env) : [];
    const mountedLogin = inodeOf(loginFile);

    const command: [string, ...string[]] = [admission.executable, ...row.args, ...(recipe.args ?? [])];
    const tree = tier.spawn({
      id,
      command,
      cwd: workspace,
      env,
      mounts,
      hostPath,
      sparesDaemons: row.service !== undefined,
    });
    const {
      authMethod,
      wanted: { mcpServers = [] },
    } = admission;
    const { sessionMeta } = recipe;
    const setup = { row, credential, authMethod, workspace, mcpServers, launched: selection, sessionMeta };
    const agent = new Agent(tree, setup, listener);
    const stop = async (): Promise<void> => {
      await tree.stop(row.quirks?.exitGraceMs ?? LIMITS.exitGraceMs);
      model?.proxy.close();
      await agent.drain();
      // A row that stays is swept by the next start.
      await context.ledger.removeLaunch(id).catch(() => {});
    };
    let stopping: Promise<void> | undefined;
    return {
      id,
      agent,
      admission,
      memory,
      async saved(lastWords): Promise<boolean> {
        const hasSaved = (): boolean => memory.hasSaved(agent.sessionId, lastWords);
        await pollUntil(() => hasSaved() || !agent.isAlive, LIMITS.saveLagMs);
        return hasSaved();
      },
      secrets: secretsOf(admission, model?.route),
      loginIsStale: () => tier.isolated && inodeOf(loginFile) !== mountedLogin,
      stop: () => (stopping ??= stop()),
    };
  } catch (error) {
    model?.proxy.close();
    await context.ledger.removeLaunch(id).catch(() => {});
    throw error;
  }
}

async function startProxy(
  { managed, selection, row }: Admission,
  listener: LaunchListener,
): Promise<{ proxy: ModelProxy; route: Route } | undefined> {
  if (!managed) return undefined;
  const { ModelProxy } = await import("../broker/model-proxy.ts");
  const proxy = new ModelProxy({
    ...managed,
    model: row.quirks?.modelAliases?.test(selection.model ?? "") ? undefined : selection.model,
    isSideCall: row.quirks?.isSideCall,
    record: listener.record,
    alive: listener.alive,
    fail: listener.modelFailed,
  });
  return { proxy, route: { baseUrl: await proxy.listen(), token: proxy.token } };
}

function recipeFor(admission: Admission, home: SessionHome, route: Route | undefined): Recipe {
  const { row, selection, realHome, programs, env, userHome } = admission;
  const sandboxedRoot = tiers[selection.sandbox].isolated && process.getuid?.() === 0;
  const shellNeedsNetwork = admission.wanted.loan !== undefined;
  const readUserFile = (path: string): string => userHome.read(path);
  return (
    row.launch?.({
      ...selection,
      route,
      home: home.folder,
      realHome,
      sandboxedRoot,
      shellNeedsNetwork,
      programs,
      env,
      readUserFile,
    }) ?? {}
  );
}

async function furnish(
  context: Context,
  { row, realHome, loginFile, userHome, workspace, hostPath }: Admission,
  home: SessionHome,
  recipe: Recipe,
): Promise<void> {
  home.write(recipe.files ?? {});
  home.write(recipe.scripts ?? {}, 0o700);
  if (realHome) return;
  home.write({ ".gitconfig": await gitConfigFor(workspace, { ...context.env, PATH: hostPath }) });
  for (const path of [...(row.userFiles ?? []), GIT_IGNORE]) home.showEach(path, userHome.path(path));
  // Writable: an agent that cannot save a refreshed token has already spent the old one.
  if (row.login?.file) home.show(row.login.file, loginFile, true);
}

function environmentFor(
  { env, folders }: Context,
  admission: Admission,
  home: SessionHome,
  recipe: Recipe,
): Environment {
  const { realHome, userHome, row } = admission;
  // In a home of its own, the agent must not be pointed back at the user's folders.
  const moved = Object.keys(row.relocations ?? {}).map((name) => [name, undefined]);
  return withDirectLoopback({
    ...baseEnvironment(env),
    ...toolchainRoots(env, folders.userHome),
    PATH: withNode(env.PATH),
    TMPDIR: env.TMPDIR,
    ...admission.env,
    ...(realHome ? userHome.relocations() : Object.fromEntries(moved)),
    HOME: realHome ? folders.userHome : home.folder,
    ...present(recipe.env ?? {}),
  });
}

function mountsFor(
  { env, folders, config }: Context,
  admission: Admission,
  home: SessionHome,
  agentEnv: Environment,
): Mount[] {
  const scripts = admission.row.args.filter((arg) => isAbsolute(arg) && existsSync(arg) && statSync(arg).isFile());
  const { loan, mcpServers = [] } = admission.wanted;
  const servers = mcpServers.flatMap((server) => textAt(server, "command") ?? []).filter((path) => isAbsolute(path));
  const keyFiles = [...config.providers.values()].flatMap(({ key }) => ("file" in key ? key.file : []));
  return viewFor({
    workspace: admission.workspace,
    home,
    userHome: folders.userHome,
    hostEnv: env,
    agentEnv,
    programs: [
      process.execPath,
      ...Object.values(admission.programs),
      ...scripts,
      ...servers,
      ...(loan?.programs ?? []),
    ],
    mounts: admission.mounts,
    secrets: [folders.config, folders.data, ...keyFiles, ...(loan?.hidden ?? [])],
  });
}

function secretsOf({ managed, env, row }: Admission, route: Route | undefined): string[] {
  const named = Object.keys(env).filter((name) => isSecretName(name));
  const values = [...named, ...(row.passEnv ?? [])].map((name) => env[name]);
  return [managed?.key, route?.token, ...values].filter((value) => value !== undefined);
}

function inodeOf(file: string | undefined): number | undefined {
  return file ? statSync(file, { throwIfNoEntry: false })?.ino : undefined;
}
