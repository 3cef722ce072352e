import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { parse, TomlError } from "smol-toml";
import type * as z from "zod/mini";
import { BUILT_IN, buildCatalog, type Catalog, type RowSettings } from "../catalog/index.ts";
import { messageOf, Refusal } from "../core/failure.ts";
import { field, present } from "../core/json.ts";
import { parseMount } from "../core/mounts.ts";
import { expandHome } from "../core/paths.ts";
import type { Approval } from "../core/permissions.ts";
import type { Rule } from "../core/rules.ts";
import {
  agentId,
  type KeySource,
  type Mount,
  type Network,
  OWN_LOGIN,
  type Provider,
  type TierId,
  type TierSettings,
} from "../core/selection.ts";
import { decodeText } from "../core/text.ts";
import { configFile, type Folders } from "./folders.ts";
import {
  agentSchema,
  type ConfigFile,
  checkpointsSchema,
  configSchema,
  containerSchema,
  k8sSchema,
  mcpSchema,
  modelLimitsSchema,
  namespaceSchema,
  priceSchema,
  providerSchema,
  ruleSchema,
  serveSchema,
} from "./schema.ts";
import { syntaxProblem } from "./syntax.ts";

const DAY_SECONDS = 24 * 60 * 60;

type KeyTable = { key_env?: string; key_file?: string; key_command?: [string, ...string[]] };

/** An `[mcp.NAME]` table. Without `agents`, it is for all. */
export type McpSetting = { name: string; agents: string[] | undefined } & (
  | { command: [string, ...string[]]; env: Record<string, string>; passEnv: string[] }
  | { url: string; key: KeySource | undefined }
);

export interface ServeSettings {
  default: string | undefined;
  agents: string[] | undefined;
  /** The agents whose own login every token may use. */
  logins: string[];
  repositories: string[];
  /** The folders of this machine that an admin can start in. */
  folders: string[];
  hostNames: string[];
  corsOrigins: string[];
  /** The command lines that a caller's race can name. */
  checks: ReadonlyMap<string, string>;
  maxAgents: number;
  maxQueued: number;
  maxStreams: number;
  drainMs: number;
}

export interface Config extends TierSettings {
  file: string;
  sandbox: TierId;
  /** Absent unless the user has chosen one. */
  network: Network | undefined;
  approve: Approval | undefined;
  allowHosts: string[];
  /** Patterns of the paths that no sandbox shows. */
  hide: string[];
  /** The cap on one folder's checkpoints, and the most that they keep of one ignored file or folder. */
  checkpoints: { isOn: boolean; maxBytes: number; ignoredBytes: number };
  mcpServers: McpSetting[];
  idleMs: number;
  notify: [string, ...string[]] | undefined;
  /** What the file sets, to tell whether it has changed. An answer can add an `allow` rule, so those are left out. */
  text: string;
  leaseMs: number;
  retryMs: number;
  silenceMs: number;
  timeoutMs: number;
  ticketMs: number;
  ticketHoldMs: number;
  retentionMs: number | undefined;
  /** A SQLite file or a PostgreSQL address. */
  database: string;
  rules: Rule[];
  /** Where the server makes its sessions' folders. */
  workspaces: string;
  /** The address of the ACP registry's `registry.json`. */
  agentRegistry: string;
  serve: ServeSettings;
  providers: ReadonlyMap<string, Provider>;
  catalog: Catalog;
}

export function loadConfig(folders: Folders, settings: ConfigFile = readSettings(configFile(folders))): Config {
  const file = configFile(folders);
  const problems = crossCheck(settings);
  if (problems.length > 0) throw refusal(file, problems);

  // Relative paths start at the config's folder: the current one may be a workspace that an agent controls.
  const path = (written: string): string => resolve(folders.config, expandHome(written, folders.userHome));
  const command = ([program, ...args]: [string, ...string[]]): [string, ...string[]] => [
    program.includes("/") ? path(program) : program,
    ...args,
  ];
  const mount = (spec: string): Mount => {
    const written = parseMount(spec);
    return { ...written, path: path(written.path) };
  };
  const keyIn = ({ key_env, key_file, key_command }: KeyTable): KeySource | undefined => {
    if (key_file) return { file: path(key_file) };
    return key_command ? { command: command(key_command) } : key_env ? { env: key_env } : undefined;
  };
  const providers = Object.entries(settings.providers ?? {}).map(([name, table]): [string, Provider] => {
    const { api, base_url, model, models, limits, prices } = table;
    const key = keyIn(table) as KeySource;
    const { origin, pathname, search } = new URL(base_url);
    const address = { baseUrl: origin + pathname.replace(/\/+$/, ""), query: search.slice(1) };
    const named = Object.entries(table.headers ?? {}).map(([header, value]) => [header.toLowerCase(), value.trim()]);
    const auth = table.auth?.toLowerCase();
    const headers = Object.fromEntries(named);
    return [name, { name, api, ...address, auth, headers, model, models, limits, prices, key }];
  });
  const mcpServers = Object.entries(settings.mcp ?? {}).map(([name, table]): McpSetting => {
    const { command: written, env = {}, pass_env: passEnv = [], url = "", agents } = table;
    return { name, agents, ...(written ? { command: command(written), env, passEnv } : { url, key: keyIn(table) }) };
  });
  const rows = Object.entries(settings.agents ?? {}).map(([id, table]): [string, RowSettings] => {
    const {
      command: written,
      env,
      pass_env,
      mounts,
      state,
      hosts,
      auth_method,
      login,
      login_routes,
      speaks_late,
      replays_late,
      ...defaults
    } = table;
    const row = {
      env,
      passEnv: pass_env,
      mounts: mounts?.map(mount),
      state,
      usersHosts: hosts,
      speaksLate: speaks_late,
      replaysLate: replays_late,
    };
    const signIn = { authMethod: auth_method, loginMode: login, loginRoutes: login_routes };
    return [id, { ...row, ...signIn, command: written && command(written), defaults: present(defaults) }];
  });
  const { checkpoints = {}, namespace = {}, container = {}, k8s = {} } = settings;
  return {
    file,
    sandbox: settings.sandbox ?? "namespace",
    namespace: { memoryMb: namespace.memory_mb, processes: namespace.processes ?? 8192 },
    container: {
      image: container.image ?? "localhost/gangway-agents:latest",
      memoryMb: container.memory_mb ?? 4096,
      cpus: container.cpus ?? 2,
      processes: container.processes ?? 1024,
    },
    k8s: {
      context: k8s.context,
      namespace: k8s.namespace,
      storageClass: k8s.storage_class,
      storageGb: k8s.storage_gb ?? 10,
      acceptsUnenforcedNetwork: k8s.accept_unenforced_network ?? false,
    },
    checkpoints: {
      isOn: checkpoints.enabled ?? true,
      maxBytes: (checkpoints.max_mb ?? 2048) * 2 ** 20,
      ignoredBytes: (checkpoints.ignored_mb ?? 32) * 2 ** 20,
    },
    network: settings.network,
    allowHosts: settings.allow_hosts ?? [],
    hide: settings.hide ?? [],
    mcpServers,
    notify: settings.notify && command(settings.notify),
    text: JSON.stringify([
      { ...settings, rules: undefined },
      (settings.rules ?? []).filter(({ action }) => action !== "allow"),
    ]),
    idleMs: (settings.idle_seconds ?? 300) * 1000,
    leaseMs: (settings.lease_seconds ?? 30) * 1000,
    approve: settings.approve,
    retryMs: (settings.retry_seconds ?? 300) * 1000,
    silenceMs: (settings.silence_seconds ?? 15 * 60) * 1000,
    timeoutMs: (settings.timeout_seconds ?? 4 * 60 * 60) * 1000,
    ticketMs: (settings.ticket_seconds ?? 7 * DAY_SECONDS) * 1000,
    ticketHoldMs: (settings.ticket_hold_seconds ?? 30 * 60) * 1000,
    retentionMs: settings.retention_days === undefined ? undefined : settings.retention_days * DAY_SECONDS * 1000,
    database: settings.database ?? join(folders.data, "ledger.db"),
    rules: (settings.rules ?? []).map((rule) => ({
      ...rule,
      workspace: rule.workspace && path(rule.workspace.trim()),
    })),
    workspaces: settings.workspaces ? path(settings.workspaces) : join(folders.data, "workspaces"),
    agentRegistry: settings.agent_registry ?? "https://cdn.agentclientprotocol.com/registry/v1/latest/registry.json",
    serve: serveSettings(path, settings.serve),
    providers: new Map(providers),
    catalog: buildCatalog(new Map(rows)),
  };
}

function serveSettings(path: (written: string) => string, table: ConfigFile["serve"] = {}): ServeSettings {
  return {
    default: table.default,
    agents: table.agents?.map(agentId),
    logins: (table.logins ?? []).map(agentId),
    repositories: (table.repositories ?? []).map((address) => new URL(address).href),
    folders: (table.folders ?? []).map(path),
    hostNames: (table.host_names ?? []).map((name) => name.toLowerCase()),
    corsOrigins: (table.cors_origins ?? []).map((address) => new URL(address).origin),
    checks: new Map(Object.entries(table.checks ?? {})),
    maxAgents: table.max_agents ?? 16,
    maxQueued: table.max_queued ?? 64,
    maxStreams: table.max_streams ?? 2000,
    drainMs: (table.drain_seconds ?? 25) * 1000,
  };
}

export function readSettings(file: string): ConfigFile {
  let text = "";
  let table: unknown;
  try {
    text = decodeText(readFileSync(file), file);
    table = parse(text);
  } catch (error) {
    if (field(error, "code") === "ENOENT") return {};
    if (error instanceof Refusal) throw error;
    if (!(error instanceof TomlError)) throw new Refusal(`${file} cannot be read: ${messageOf(error)}`);
    throw refusal(file, [syntaxProblem(text, error)]);
  }
  const result = configSchema.safeParse(table);
  if (result.success) return result.data;
  throw refusal(
    file,
    result.error.issues.flatMap((issue) => describe(issue, table)),
  );
}

function describe(issue: z.core.$ZodIssue, table: unknown): string[] {
  const path = issue.path.map(String);
  if (issue.code === "unrecognized_keys") {
    const tables = {
      providers: path[2] === "limits" ? modelLimitsSchema : path[2] === "prices" ? priceSchema : providerSchema,
      agents: agentSchema,
      rules: ruleSchema,
      mcp: mcpSchema,
      serve: serveSchema,
      namespace: namespaceSchema,
      checkpoints: checkpointsSchema,
      container: containerSchema,
      k8s: k8sSchema,
    };
    const schema = tables[path[0] as keyof typeof tables] ?? configSchema;
    const known = Object.keys(schema.shape).join(", ");
    return issue.keys.map((key) => {
      const fix = key in configSchema.shape ? "Move it above the first [table]" : `Use one of ${known}`;
      return `${[...path, key].join(".")} is not a setting here. ${fix}`;
    });
  }
  const message = issue.code === "invalid_key" ? issue.issues[0]?.message : issue.message;
  const missing = issue.path.every((key) => typeof key === "string") && field(table, ...path) === undefined;
  return [`${path.join(".")} ${missing ? "is missing, and " : ""}${message}`];
}

function crossCheck({ providers = {}, agents = {}, mcp = {}, serve = {} }: ConfigFile): string[] {
  const problems: string[] = [];
  if (OWN_LOGIN in providers) problems.push(`providers.${OWN_LOGIN} has the name of an agent's own login. Rename it`);
  for (const [id, { command, provider }] of Object.entries(agents)) {
    if (!command && !BUILT_IN.some((row) => row.id === id)) {
      problems.push(`agents.${id}.command is missing. Add command = ["program", "--flag"]`);
    }
    if (provider && provider !== OWN_LOGIN && !Object.hasOwn(providers, provider)) {
      problems.push(`agents.${id}.provider names "${provider}". Add [providers.${provider}], or remove the line`);
    }
  }
  const lists: [key: string, ids: string[] | undefined][] = [
    ...Object.entries(mcp).map(([name, server]): (typeof lists)[number] => [`mcp.${name}.agents`, server.agents]),
    ["serve.agents", serve.agents?.map(agentId)],
    ["serve.default", serve.default ? [agentOfSelector(serve.default)] : []],
    ["serve.logins", serve.logins?.map(agentId)],
  ];
  for (const [key, ids] of lists) {
    const stranger = ids?.find((id) => !Object.hasOwn(agents, id) && !BUILT_IN.some((row) => row.id === id));
    if (stranger) problems.push(`${key} names "${stranger}", which is no agent. Mend the name, or remove it`);
  }
  return problems;
}

function agentOfSelector(selector: string): string {
  return agentId(/(?:^|;)\s*executor=([^;]*)/.exec(selector)?.[1]?.trim() ?? selector);
}

function refusal(file: string, problems: string[]): Refusal {
  return new Refusal(problems.map((problem) => `${file}: ${problem}.`).join("\n"));
}
