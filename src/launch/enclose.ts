import { existsSync, mkdirSync, statSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import type { Duplex } from "node:stream";
import type { AgentListener } from "../agent/agent.ts";
import type { Recipe } from "../catalog/row.ts";
import { present } from "../core/json.ts";
import { isInside } from "../core/paths.ts";
import type { Rule } from "../core/rules.ts";
import type { Environment, Mount } from "../core/selection.ts";
import type { LaunchRecord } from "../ledger/ledger.ts";
import { tiers } from "../sandbox/index.ts";
import { connectToLoopback } from "../sandbox/loopback.ts";
import type { Tree } from "../sandbox/tier.ts";
import { baseEnvironment, withDirectLoopback } from "../workspace/environment.ts";
import { inodeOf, realPath } from "../workspace/files.ts";
import { GIT_ATTRIBUTES, GIT_IGNORE } from "../workspace/git.ts";
import { SessionHome } from "../workspace/home.ts";
import { storeVariables, toolchainRoots } from "../workspace/toolchains.ts";
import type { Tools } from "../workspace/tools/index.ts";
import { trustBroker } from "../workspace/trust.ts";
import { viewFor } from "../workspace/view.ts";
import { type Admission, withNode } from "./admission/admission.ts";
import { ownSecrets } from "./admission/carried.ts";
import { placeLogin } from "./admission/login-in-use.ts";
import { toolsFor } from "./admission/tools.ts";
import { isFirstMention, leftOutNotices, showCarried } from "./admission/user-setup.ts";
import { type Broker, startBroker } from "./broker/broker.ts";
import type { BrokerListener } from "./broker/listener.ts";
import { type Context, hostFor } from "./context.ts";
import { Hiding } from "./hiding.ts";
import { GIT_TRACE } from "./homes.ts";
import { LaunchGit } from "./launch-git.ts";
import { recipeFor } from "./recipe.ts";
import { thisProcess } from "./this-process.ts";

export interface SandboxListener extends Pick<AgentListener, "record">, BrokerListener {
  /** The config's, and those of the current run. */
  rules(): Rule[];
  /** Stores the launch, so that it can be reaped. Rejects if the session is no longer ours. */
  launching(launch: LaunchRecord): Promise<unknown>;
}

/** A row's program, started in its sandbox, with its broker and its git. */
export interface Enclosed {
  tree: Tree;
  /** With a stand-in where the login is masked. */
  admission: Admission;
  recipe: Recipe;
  broker: Broker;
  hiding: Hiding;
  git: LaunchGit;
  home: string;
  mounts: Mount[];
  env: Environment;
  mountedLogin: number | undefined;
  /** Connects to a port of the sandbox, unless that is one of the broker's. */
  dial(port: number): Duplex | undefined;
  /** Once the tree has stopped. `drain` comes before its git work is brought back. */
  end(drain?: () => Promise<void>): Promise<void>;
}

export async function enclose(
  context: Context,
  admitted: Admission,
  { id, session, folder, signal }: { id: string; session: string; folder: string; signal?: AbortSignal },
  listener: SandboxListener,
): Promise<Enclosed> {
  const { row, selection, workspace, loginFile, hostPath } = admitted;
  const tier = tiers[selection.sandbox];
  const notice = (text: string): void => listener.record({ type: "notice", text });
  const hiding = new Hiding(context, admitted, notice);
  const git = new LaunchGit(
    context,
    admitted,
    { id, folder, hidden: hiding.paths, isCurrent: () => listener.isCurrent() },
    notice,
  );
  await listener.launching({ id, session, holder: thisProcess(), tier: selection.sandbox });
  const broker = await startBroker(context, admitted, listener);
  // Nothing that makes the sandbox is given a real token.
  const admission = broker.standIn ? { ...admitted, env: broker.standIn.env } : admitted;
  const end = async (drain?: () => Promise<void>): Promise<void> => {
    await broker.close();
    hiding.end();
    await drain?.();
    // A row that stays is swept by the next start.
    if (await git.end()) await context.ledger.removeLaunch(id).catch(() => {});
  };
  try {
    const home = new SessionHome(join(folder, row.id), tier.isolated);
    const recipe = await recipeFor(context, admission, home.folder, broker, listener.rules(), hiding.paths);
    furnish(admission, home, recipe);
    placeLogin(admission, home, broker.standIn?.file);
    const given = environmentFor(context, admission, home, recipe);
    const tools = await toolsFor(admission, home, recipe, given, broker, hiding.paths.map(admission.files.inside));
    const trust = broker.authority ? await trustBroker(home, broker.authority, given, tools.certificates) : {};
    // So that `undo` can tell its commits from the user's.
    const trace =
      !tier.isolated && session && context.config.checkpoints.isOn ? { GIT_TRACE2_EVENT: join(folder, GIT_TRACE) } : {};
    const env = broker.connect({ ...trace, ...tools.env, ...given, ...trust });
    await git.prepare(home.folder);
    const mounts = tier.isolated ? mountsFor(context, admission, home, env, git, tools, hiding.paths) : [];
    hiding.prepare(home);
    const mountedLogin = inodeOf(loginFile);

    const command: [string, ...string[]] = [admission.executable, ...row.args, ...(recipe.args ?? [])];
    if (recipe.runner) command.unshift(recipe.runner);
    for (const text of session ? leftOutNotices(admission, recipe) : [])
      if (isFirstMention(context, text)) notice(text);
    const host = hostFor(context, hostPath);
    const spawned = await tier.spawn({
      id,
      command,
      cwd: workspace,
      env,
      mounts,
      network: admission.reach.network,
      doors: broker.doors,
      host,
      session: { folder: realPath(folder) ?? folder, lasts: session !== "" },
      nodeAliases: admission.image?.nodeAliases,
      signal,
      notice,
      beforeCopy: () => git.follow(),
      takesCalls: admission.wanted.takesCalls,
      sparesDaemons: row.service !== undefined,
    });
    // What is written to copies comes back only through this process.
    const fence = session && !tier.copiesFiles ? context.fence : undefined;
    const tree = fence?.guard({ id, session, tier: selection.sandbox, host }, spawned) ?? spawned;
    hiding.guard(tree);
    hiding.warnOfTracked(git.tracked);
    const dial = (port: number): Duplex | undefined => {
      if (broker.doors.some((door) => door.port === port)) return undefined;
      try {
        return tier.sharesLoopback(admission.reach.network) ? connectToLoopback(port) : tree.dial?.(port);
      } catch {
        // Its helper has gone.
        return undefined;
      }
    };
    return { tree, dial, admission, recipe, broker, hiding, git, home: home.folder, mounts, env, mountedLogin, end };
  } catch (error) {
    await end();
    throw error;
  }
}

function furnish(admission: Admission, home: SessionHome, recipe: Recipe): void {
  const { row, realHome, personal, userHome } = admission;
  // The user may have removed a file since the last launch.
  for (const file of row.settings?.files ?? []) home.clear(file);
  home.write(recipe.files ?? {});
  home.write(recipe.scripts ?? {}, 0o700);
  if (realHome) return;
  for (const path of personal ? [...(row.userFiles ?? []), GIT_IGNORE, GIT_ATTRIBUTES] : [])
    home.showEach(path, userHome.path(path));
  home.mounts.push(...showCarried(admission, home, Object.keys(recipe.files ?? {})));
}

function environmentFor(
  { env, folders }: Context,
  admission: Admission,
  home: SessionHome,
  recipe: Recipe,
): Environment {
  const { realHome, userHome, row, image } = admission;
  // In a home of its own, the agent must not be pointed back at the user's folders.
  const moved = Object.keys(row.relocations ?? {}).map((name) => [name, undefined]);
  return withDirectLoopback({
    ...baseEnvironment(env),
    ...(image ? {} : toolchainRoots(env, folders.userHome)),
    ...(image || !admission.personal ? {} : storeVariables(env)),
    PATH: image ? [...mountedOnPath(env, admission), image.path].join(":") : withNode(env.PATH),
    TMPDIR: env.TMPDIR,
    ...admission.env,
    ...(realHome ? userHome.relocations() : Object.fromEntries(moved)),
    HOME: realHome ? folders.userHome : home.folder,
    ...present(recipe.env ?? {}),
  });
}

/** The folders on the user's PATH that an image's agent is shown, such as the one with a client's command. */
function mountedOnPath(env: Environment, { mounts, workspace }: Admission): string[] {
  const shown = [workspace, ...mounts.map(({ path }) => path)];
  return (env.PATH ?? "").split(":").filter((folder) => shown.some((path) => isInside(folder, path)));
}

function mountsFor(
  context: Context,
  admission: Admission,
  home: SessionHome,
  agentEnv: Environment,
  git: LaunchGit,
  tools: Tools,
  hidden: string[],
): Mount[] {
  const { env, folders } = context;
  // If it were absent, an agent with the folder above it could write Gangway's next config.
  if (isInside(folders.config, admission.workspace)) mkdirSync(folders.config, { recursive: true, mode: 0o700 });
  const words = [...admission.row.args, ...admission.mcp.stdio.flatMap(({ command, args }) => [command, args].flat())];
  const scripts = words.map(String).filter((word) => isAbsolute(word) && existsSync(word) && statSync(word).isFile());
  const { clientMounts } = admission.wanted;
  const lent = (clientMounts?.folders ?? []).filter(existsSync).map((path) => ({ path, source: realPath(path) }));
  const { image } = admission;
  const own = image ? image.fromHost : [process.execPath, ...Object.values(admission.programs)];
  const aliases = image ? image.nodes : [];
  return viewFor({
    onImage: image !== undefined,
    workspace: admission.workspace,
    files: admission.files,
    home,
    userHome: folders.userHome,
    hostEnv: env,
    agentEnv,
    programs: [...own, ...scripts, ...admission.carried.shown, ...(clientMounts?.programs ?? [])].filter(
      (path) => !aliases.includes(path),
    ),
    mounts: [...admission.mounts, ...lent],
    git: git.mounts,
    guarded: git.layout?.guarded ?? [],
    hidden,
    onCopies: tiers[admission.selection.sandbox].copiesFiles === true,
    tools: { ...tools, shown: [...tools.shown, ...(git.layout?.shown ?? [])] },
    secrets: [...ownSecrets(context), ...(clientMounts?.hidden ?? [])],
  });
}
