import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { type KeyCommand, pasteRemedy, resolveKey } from "../../broker/keys.ts";
import { rowFor } from "../../catalog/index.ts";
import type { AgentRow, LaunchContext } from "../../catalog/row.ts";
import { Refusal } from "../../core/failure.ts";
import { present } from "../../core/json.ts";
import { LIMITS } from "../../core/limits.ts";
import { isInside } from "../../core/paths.ts";
import { hideSecrets, isSecretName } from "../../core/redact.ts";
import {
  type Credential,
  type Environment,
  extrasOf,
  type Mount,
  type Provider,
  type Selection,
} from "../../core/selection.ts";
import { capture } from "../../sandbox/capture.ts";
import { tiers } from "../../sandbox/index.ts";
import type { FileMap } from "../../workspace/file-map.ts";
import { realPath } from "../../workspace/files.ts";
import { hiddenPaths } from "../../workspace/hidden.ts";
import { UserHome } from "../../workspace/home.ts";
import { ProjectServers } from "../../workspace/project-servers.ts";
import type { ToolSettings } from "../../workspace/tools/settings.ts";
import { type Carried, NOTHING_CARRIED } from "../../workspace/user-settings.ts";
import { trustedPath } from "../../workspace/view.ts";
import { type Context, hostFor } from "../context.ts";
import { checkHoldsDrafts, filesOf } from "../draft-place.ts";
import { carriedFor } from "./carried.ts";
import { hideScopeFor } from "./hide-scope.ts";
import { type InImage, locateInImage, serverInImage } from "./image.ts";
import { isPresent, type Located, locate } from "./locate.ts";
import { bearersOf, type McpServers, mcpServersFor } from "./mcp-servers.ts";
import { modelFactsFor } from "./model-facts.ts";
import { type MaskedLogin, ownLoginFor } from "./own-login.ts";
import { checkLogin, checkService, checkVersions, type ProbeSetting } from "./probes.ts";
import { type Reach, reachFor } from "./reach.ts";
import { type LaunchRequest, mountsFor } from "./request.ts";
import { checkSandbox } from "./sandbox-check.ts";
import { otherWaysIn } from "./sign-in-advice.ts";
import { toolSettingsFor } from "./tool-settings.ts";

/** Proof that a selection can run here, with all that its launch needs. */
export interface Admission extends Located {
  wanted: LaunchRequest;
  authMethod: string | undefined;
  selection: Selection;
  workspace: string;
  files: FileMap;
  row: AgentRow;
  credential: Credential;
  reach: Reach;
  tools: ToolSettings | undefined;
  mcp: McpServers;
  versions: Record<string, string>;
  notices: string[];
  managed?: { provider: Provider; key: string };
  /** Present if the sandbox gets a stand-in of the user's login. */
  masked?: MaskedLogin;
  /** The user's login file, where the agent gets it as it is, in a home of its own. */
  loginFile?: string;
  personal: boolean;
  carried: Carried;
  project: ProjectServers | undefined;
  modelFacts?: LaunchContext["modelFacts"];
  realHome: boolean;
  userHome: UserHome;
  /** The variables that the user configured or passed. */
  env: Record<string, string>;
  mounts: Mount[];
  hostPath: string;
  /** Present where the agent comes from an image. */
  image?: InImage;
}

/** Checks exactly what was asked for, cheapest first, and refuses at the first thing that is missing. */
export async function admit(context: Context, wanted: LaunchRequest, signal?: AbortSignal): Promise<Admission> {
  const { config, folders } = context;
  const { selection, workspace } = wanted;
  const { furtherFolders = [] } = wanted;
  const hostPath = hostPathFor(context, wanted);
  const probing: ProbeSetting = { folders, env: { ...context.env, PATH: withNode(hostPath) }, signal };
  const tier = tiers[selection.sandbox];
  const host = hostFor(context, hostPath);
  const imaged = tier.images && { tier: selection.sandbox, images: tier.images, host, folders, signal };
  const listed = rowFor(config.catalog, selection.agent);
  const row = await (imaged ? serverInImage(imaged, listed) : serverFor(probing, listed, hostPath));
  const credential = selection.provider ? "managed" : "own";
  checkFit(context, row, wanted);
  for (const folder of furtherFolders) checkFit(context, row, { ...wanted, workspace: folder });
  const provider = selection.provider ? providerFor(context, row, selection) : undefined;
  const mounts = mountsFor(context, [...(row.mounts ?? []), ...(wanted.mounts ?? [])]);
  const files = filesOf(context, selection);
  // A draft has no copy of them.
  mounts.push(...furtherFolders.map((path) => ({ path, source: path, writable: !selection.draft })));
  const tools = await toolSettingsFor(context, row, wanted, mounts);
  const reach = reachFor(config, row, wanted, tools?.registries);
  const named = credential === "own" && row.authMethodVariable && context.env[row.authMethodVariable];
  const authMethod = named || row.authMethod?.[credential];
  const env = userVariables(context, row, wanted, authMethod);

  const onHost = imaged ? undefined : locate(folders, row, hostPath);
  await checkSandbox(context, { sandbox: selection.sandbox, hostPath, isScript: wanted.isScript });
  // An image's programs cannot be probed from here. Their handshake is their proof.
  const { versions, notices } = await checkVersions(probing, row, onHost?.programs ?? {});

  if (reach.notice) notices.push(reach.notice);
  if (selection.draft && reach.network === "open" && tier.sharesLoopback("open"))
    notices.push("With an open network, this draft shares this machine's ports with all others.");
  if (tier.isolated) notices.push(...(tools?.notices ?? []));
  const personal = wanted.personal === true;
  const userHome = new UserHome(folders.userHome, row, { ...context.env, ...env });
  const file = row.login?.file && userHome.path(row.login.file);
  const hasVariable = row.login?.variables?.some((name) => env[name]);
  // In the real home, a caller's agent would read the operator's settings.
  const keepsApart =
    row.quirks?.needsSessionHome || (!personal && row.settings && (hasVariable || (file && existsSync(file))));
  const realHome = credential === "own" && !tier.isolated && !keepsApart;
  // These settings are read from the real folder, where no draft's agent has been.
  const real = { ...wanted, selection: { ...selection, draft: undefined } };
  const hidden = personal ? hiddenPaths(hideScopeFor(context, real, mounts), folders.data) : [];
  const carried = personal ? carriedFor(context, row, userHome, workspace, realHome, hidden) : NOTHING_CARRIED;
  const project = personal && !wanted.withoutMcp ? new ProjectServers(folders.data, workspace, hidden) : undefined;
  // With no network, a server that only a file names is left out, and does not refuse the run.
  const trusted = project?.trusted(env).filter(({ url }) => !url || reach.network !== "none") ?? [];
  const mcp = await mcpServersFor(context, row, wanted, [...trusted, ...carried.mcpServers], (name, key) =>
    keyFor(context, { name, key }, hostPath, signal, "The MCP server"),
  );
  if (reach.network === "none" && mcp.remote[0]) {
    throw new Refusal(`The network "none" leaves no way to the MCP server "${mcp.remote[0].name}". Pass --no-mcp.`);
  }

  const started = [...mcp.stdio.map(({ command }) => String(command)), ...(wanted.clientMounts?.programs ?? [])];
  const located: Located & { image?: InImage } = imaged
    ? await locateInImage(imaged, row, started)
    : (onHost as Located);
  notices.push(...(located.image?.notices ?? []));

  const admitted = {
    ...located,
    wanted,
    personal,
    carried,
    project,
    authMethod,
    selection,
    workspace,
    files,
    row,
    reach,
    tools,
    mcp,
    versions,
    notices,
    userHome,
    env,
    mounts,
    hostPath,
  };
  if (provider) {
    const managed = { provider, key: await keyFor(context, provider, hostPath, signal) };
    const leak = Object.keys(env).find((name) => hideSecrets(env[name] ?? "", [managed.key]) !== env[name]);
    if (leak)
      throw new Refusal(
        `${leak} holds the key of provider "${provider.name}", which the agent must not get. Do not pass it.`,
      );
    const modelFacts = await modelFactsFor(probing, row, onHost?.executable, provider, selection.model);
    return { ...admitted, credential, realHome, managed, modelFacts };
  }

  // A caller is not told what the operator's environment holds.
  const otherWays = otherWaysIn(personal ? context : { ...context, env: {} }, row);
  const own = await ownLoginFor(
    { row, selection, userHome, workspace, env, realHome, otherWays },
    hasVariable ? undefined : file,
  );
  notices.push(...own.notices);
  const signedIn = { ...admitted, credential, realHome, env: own.env } as const;
  if (own.masked) {
    const model = [...own.masked.hosts, ...(row.usersHosts ?? [])];
    return { ...signedIn, masked: own.masked, reach: { ...reach, model } };
  }
  if (hasVariable || row.login?.asVariable) return signedIn;
  const realHomeEnv = realHome
    ? { ...userHome.relocations(), HOME: folders.userHome, USER: context.env.USER }
    : undefined;
  if (onHost) await checkService(probing, row, onHost.executable, { ...realHomeEnv, ...env });
  await checkLogin(probing, row, onHost?.programs ?? {}, { file, realHomeEnv, otherWays });
  return { ...signedIn, loginFile: realHome ? undefined : file };
}

/** For an agent with two servers: the first, unless it is absent or too old and the other is there. */
async function serverFor(probing: ProbeSetting, row: AgentRow, hostPath: string): Promise<AgentRow> {
  const other = row.alternative?.row;
  if (!other || !isPresent(probing.folders, other, hostPath)) return row;
  try {
    await checkVersions(probing, row, locate(probing.folders, row, hostPath).programs);
    return row;
  } catch (error) {
    if (error instanceof Refusal) return other;
    throw error;
  }
}

/** The user's PATH, without the folders that the agent can write to. */
export function hostPathFor(
  { env, folders }: Context,
  { workspace, furtherFolders = [] }: Pick<LaunchRequest, "workspace" | "furtherFolders">,
): string {
  const without = (PATH: string, folder: string): string => trustedPath({ PATH }, folder, folders.userHome);
  return [workspace, ...furtherFolders].reduce(without, env.PATH ?? "");
}

/** The keys that only the broker may hold. */
export function secretsOutside({ managed, mcp }: Admission): string[] {
  return [managed ? [managed.key, ...secretExtrasOf(managed.provider)] : [], bearersOf(mcp)].flat();
}

export function secretExtrasOf(provider: Provider): string[] {
  // Other values, such as an API's version, would blank the same words in the user's own text.
  const isSecret = (name: string): boolean => isSecretName(name) || /auth|cookie|^(sig(nature)?|code)$/i.test(name);
  return extrasOf(provider).flatMap(([name, value]) => (isSecret(name) ? value : []));
}

/** The agents are Node scripts, and a desktop program's PATH often lacks Node. */
export function withNode(path: string | undefined): string {
  const folders = path?.split(":").filter(Boolean) ?? [];
  return [...new Set([...folders, dirname(process.execPath)])].join(":");
}

export async function keyFor(
  context: Context,
  owner: Pick<Provider, "name" | "key">,
  hostPath: string,
  signal?: AbortSignal,
  kind: string = "Provider",
): Promise<string> {
  const { env, folders, commandKeys, isServing } = context;
  // A password manager needs the user's whole environment, and must not be found in the workspace.
  const options = { cwd: folders.config, env: { ...env, PATH: hostPath }, limitMs: LIMITS.probeMs, signal };
  const source = JSON.stringify(owner.key);
  const run: KeyCommand = ([program = "", ...args]) => capture([program, ...args], options);
  const ifUnset = isServing ? keyRemedy(context, owner) : undefined;
  const key = commandKeys?.get(source) ?? (await resolveKey(`${kind} "${owner.name}"`, owner.key, env, run, ifUnset));
  if ("command" in owner.key) commandKeys?.set(source, key);
  return key;
}

/** How to give Gangway another key. A process that is running cannot get a new variable. */
export function keyRemedy({ config, isServing }: Context, { key }: Pick<Provider, "key">): string {
  if ("file" in key) return `Put the right key into ${key.file}.`;
  if ("command" in key) return `Have key_command, in ${config.file}, print the right key.`;
  if (!isServing) return `Its key is in ${key.env}. ${pasteRemedy(key.env)}`;
  return `Save the right key in a file, and in ${config.file} write key_file = "FILE" in place of its key_env.`;
}

/** What can be refused from the config alone, for a run that another process is to admit. */
export function checkChoices(context: Context, wanted: LaunchRequest): void {
  const row = rowFor(context.config.catalog, wanted.selection.agent);
  checkFit(context, row, wanted);
  if (wanted.selection.provider) providerFor(context, row, wanted.selection);
}

function checkFit(
  { config, folders }: Context,
  row: AgentRow,
  { selection, workspace, clientMounts, anyWorkspace }: LaunchRequest,
): void {
  if (!row.tiers.includes(selection.sandbox)) {
    throw new Refusal(
      `${row.title} cannot run in ${selection.sandbox}. Pass --sandbox, or set sandbox under [agents.${row.id}] in ${config.file}, to one of: ${row.tiers.join(", ")}`,
    );
  }
  if (selection.draft) checkHoldsDrafts(selection.sandbox);
  if (clientMounts?.trouble && tiers[selection.sandbox].isolated) throw new Refusal(clientMounts.trouble);
  if (clientMounts && tiers[selection.sandbox].copiesFiles) {
    throw new Refusal(
      `The client's command stays on this machine, so an agent in ${selection.sandbox} could not reply. Choose another sandbox.`,
    );
  }
  if (!anyWorkspace && isInside(realPath(folders.userHome) ?? folders.userHome, workspace)) {
    throw new Refusal(
      `${workspace} holds your whole home, with your keys and the files that your shell runs. Name a project's folder with --cwd, or insist with --any-workspace.`,
    );
  }
  if (selection.effort && row.efforts && !row.efforts.includes(selection.effort)) {
    throw new Refusal(
      `${row.title} has no effort "${selection.effort}". Pass --effort with one of: ${row.efforts.join(", ")}`,
    );
  }
  if (tiers[selection.sandbox].isolated && [folders.data, folders.config].some((own) => realPath(own) === workspace)) {
    throw new Refusal(
      `${workspace} holds Gangway's own settings or records, so it cannot be a workspace. Name another with --cwd.`,
    );
  }
}

function providerFor({ config }: Context, row: AgentRow, selection: Selection): Provider {
  const provider = config.providers.get(selection.provider ?? "");
  if (!provider) {
    const known = config.providers.size > 0 ? ` It has ${[...config.providers.keys()].join(", ")}.` : "";
    throw new Refusal(
      `There is no provider "${selection.provider}". Add [providers.${selection.provider}] to ${config.file}.${known}`,
    );
  }
  if (!row.credentials.includes("managed")) {
    throw new Refusal(`${row.title} runs only on its own login. Leave out --provider, or pass --provider own.`);
  }
  if (provider.api !== row.api) {
    throw new Refusal(
      `${row.title} speaks ${row.api}, and provider "${provider.name}" speaks ${provider.api}. Pass a --provider whose api is "${row.api}".`,
    );
  }
  if (!selection.model && row.quirks?.managedNeedsModel) {
    throw new Refusal(
      `${row.title} needs a model with a provider. Pass --model, or set model under [providers.${provider.name}].`,
    );
  }
  return provider;
}

function userVariables(
  context: Context,
  row: AgentRow,
  wanted: LaunchRequest,
  authMethod: string | undefined,
): Record<string, string> {
  const names = [...(row.passEnv ?? []), ...(row.signInVariables?.(authMethod) ?? [])];
  const passed: Environment = Object.fromEntries(names.map((name) => [name, context.env[name]]));
  const env = { ...row.env, ...present(passed), ...wanted.env } as Record<string, string>;
  const bad = Object.keys(env).find((name) => !/^[A-Za-z_]\w*$/.test(name) || env[name]?.includes("\0"));
  if (bad !== undefined) throw new Refusal(`"${bad}" cannot be passed as a variable.`);
  // A run is managed or on the agent's own login, never a mix.
  if (!wanted.selection.provider) return env;
  // The user may pass a key for their project's sake, but it is the operator's login that a caller would get.
  const { variables = [], masking } = row.login ?? {};
  const keys = wanted.personal ? [] : Object.keys(masking?.keys?.({ env, hosts: [] }) ?? {});
  for (const name of [...variables, ...keys]) delete env[name];
  return env;
}
