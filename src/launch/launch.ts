import { Agent, type AgentListener } from "../agent/agent.ts";
import type { Leeway } from "../core/leeway.ts";
import { LIMITS } from "../core/limits.ts";
import { isSecretName } from "../core/redact.ts";
import { tiers } from "../sandbox/index.ts";
import { pollUntil } from "../sandbox/processes.ts";
import { inodeOf } from "../workspace/files.ts";
import type { Admission } from "./admission/admission.ts";
import { bearersOf } from "./admission/mcp-servers.ts";
import type { Broker } from "./broker/broker.ts";
import { watchingCalls } from "./call-watch.ts";
import { type Context, siteOf } from "./context.ts";
import { type Enclosed, enclose, type SandboxListener } from "./enclose.ts";
import { JobWatch } from "./jobs.ts";
import type { AgentMemory } from "./memory.ts";

export interface LaunchListener extends AgentListener, Omit<SandboxListener, "record"> {}

export interface LaunchPlace {
  session: string;
  /** Holds the session's homes, one for each agent. */
  folder: string;
  /** The agent's own id of a conversation that the session takes over. */
  adopts?: string;
}

/** One agent process, with its sandbox and its broker. */
export interface Launch extends Pick<Broker, "beginTurn">, Pick<Enclosed, "dial"> {
  id: string;
  agent: Agent;
  admission: Admission;
  memory: AgentMemory;
  exited: Promise<unknown>;
  jobs: JobWatch;
  /** False if it must stop after each run. */
  staysWarm: boolean;
  /** Waits for an agent that saves its turn late. Returns false if it has not. */
  saved(lastWords: string): Promise<boolean>;
  /** Values that must not appear in the agent's logs or errors. */
  secrets: string[];
  networkEnforced: boolean;
  leeway: Leeway | undefined;
  /** Why git in this folder may run a command of the agent's. */
  gitDoubt(folder: string): string | undefined;
  /** Says what has changed outside, which a mount does not follow. */
  stale(): string | undefined;
  /** Before a prompt: brings the agent's git up to the user's. */
  follow(): Promise<void>;
  /** After a run: brings its git work back. Returns false if that needs it to stop. */
  bringBack(): Promise<boolean>;
  setIdle(isIdle: boolean): void;
  stop(): Promise<void>;
}

export async function launch(
  context: Context,
  admitted: Admission,
  { session, folder, memory, signal }: LaunchPlace & { memory: AgentMemory; signal?: AbortSignal },
  listener: LaunchListener,
): Promise<Launch> {
  const { row, selection, workspace, credential, loginFile } = admitted;
  const tier = tiers[selection.sandbox];
  const id = crypto.randomUUID();
  // Before the sandbox is made, which nothing would stop if this failed.
  const explaining = tier.isolated ? await import("./explanations.ts") : undefined;
  const enclosed = await enclose(context, admitted, { id, session, folder, signal }, listener);
  const { tree, admission, recipe, broker, hiding, git, home, mounts, env, mountedLogin, end } = enclosed;
  const { authMethod } = admission;
  const mcpServers = row.delivers?.includes("mcp") ? [] : broker.mcpServers;
  const { sessionMeta } = recipe;
  const setup = { row, credential, authMethod, workspace, mcpServers, launched: selection, sessionMeta };
  const inside = { admission, home, mounts, env, doors: broker.doors };
  const explained = explaining?.withExplanations(listener, context, inside) ?? listener;
  const agent = new Agent(
    tree,
    setup,
    watchingCalls(row, siteOf(context, workspace, admission.files), listener.rules, explained),
  );
  const stop = async (): Promise<void> => {
    await tree.stop(row.quirks?.exitGraceMs ?? LIMITS.exitGraceMs);
    await end(() => agent.drain());
  };
  let stopping: Promise<void> | undefined;
  return {
    id,
    agent,
    admission: admitted,
    memory,
    exited: tree.exited,
    jobs: new JobWatch(tree),
    dial: enclosed.dial,
    staysWarm: !tier.copiesFiles,
    async saved(lastWords): Promise<boolean> {
      const hasSaved = (): boolean => memory.hasSaved(agent.sessionId, lastWords);
      await pollUntil(() => hasSaved() || !agent.isAlive, LIMITS.saveLagMs);
      return hasSaved();
    },
    get secrets(): string[] {
      return secretsOf(admission, broker);
    },
    beginTurn: broker.beginTurn,
    networkEnforced: tier.isolated && !tree.mayReachOut,
    leeway: recipe.leeway,
    gitDoubt: (place) => git.addedCommand(place),
    stale(): string | undefined {
      if (context.fence?.hasLapsed(id)) return "its worker had stalled";
      const isRenewed = broker.isLoginStale?.() || (tier.isolated && inodeOf(loginFile) !== mountedLogin);
      return isRenewed ? "its login was renewed outside the sandbox" : (hiding.stale() ?? git.stale());
    },
    // A copy was brought up to date as it was made.
    follow: async () => (tier.copiesFiles ? undefined : git.follow()),
    async bringBack(): Promise<boolean> {
      if (!git.needsStop) await git.bringBack();
      return !git.needsStop;
    },
    setIdle(isIdle): void {
      hiding.isIdle = isIdle;
    },
    stop: () => (stopping ??= stop()),
  };
}

function secretsOf({ managed, env, row, mcp }: Admission, { secrets }: Broker): string[] {
  const named = Object.keys(env).filter((name) => isSecretName(name));
  const values = [...named, ...(row.passEnv ?? [])].map((name) => env[name]);
  return [managed?.key, ...secrets, ...bearersOf(mcp), ...values].filter((value) => value !== undefined);
}
