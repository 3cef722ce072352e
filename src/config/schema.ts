import * as z from "zod/mini";
import { isHidePattern } from "../core/hide-patterns.ts";
import { HOST_FORMS, isHostPattern } from "../core/hosts.ts";
import { LOGIN_MODES, ROUTE_FORM } from "../core/masking.ts";
import { APPROVALS } from "../core/permissions.ts";
import { ACTIONS, RULE_FIELDS, TOOL_KINDS } from "../core/rules.ts";
import { IMAGE_NAME, MODEL_APIS, MODEL_INPUTS, NETWORKS, TIERS } from "../core/selection.ts";
import { INVISIBLE } from "../core/text.ts";

// `npm run generate` writes the descriptions into docs/configuration.md and config.schema.json.
function required<T extends z.ZodMiniType>(schema: T, description: string): T {
  return schema.check(z.describe(description));
}

/** `load.ts` applies the default. A test holds it to the one that is given here. */
function setting<T extends z.ZodMiniType>(schema: T, description: string, usual?: z.output<T>): z.ZodMiniOptional<T> {
  const optional = z.optional(schema);
  z.globalRegistry.add(optional, { description, ...(usual !== undefined && { default: usual }) });
  return optional;
}

// Each error text completes "KEY ...", and says what to write instead.
const verbatim = z.string("must be text in quotes").check(z.minLength(1, "must not be empty"));
const text = z.string("must be text in quotes").check(
  z.trim(),
  z.minLength(1, "must not be empty"),
  z.refine(
    (value) => !INVISIBLE.test(value),
    "has an invisible character. Type it again, and mind that a backslash in double quotes can make one",
  ),
);
const oneOf = <const T extends readonly string[]>(values: T): z.ZodMiniEnum<z.core.util.ToEnum<T[number]>> =>
  z.enum(values, `must be one of ${values.map((value) => `"${value}"`).join(", ")}`);
const listOf = (item: typeof text, example: string): z.ZodMiniArray<typeof text> =>
  z.array(item, `must be a list, such as ${example}`);
const flag = z.boolean("must be true or false, without quotes");
const TABLE = "must be a table, with a [header] of its own";

const variable = text.check(z.regex(/^[A-Za-z_]\w*$/, "must be the name of a variable, such as WORK_KEY"));
const name = text.check(z.regex(/^[A-Za-z0-9][\w.-]*$/, "must be a name of letters, digits, dots, - and _"));
const inHome = text.check(
  z.regex(/^(?!.*(^|\/)\.{0,2}(\/|$))[^~]/, "must be a path inside the agent's home, such as .mine/sessions"),
);
const command = z.tuple([text], z.string("must be text in quotes"), 'must be a list, such as ["program", "--flag"]');
const host = text.check(z.refine(isHostPattern, `must be a host, such as ${HOST_FORMS}`));
const route = text.check(
  z.refine((value) => {
    const name = ROUTE_FORM.exec(value)?.[3] ?? "*";
    return name !== "*" && isHostPattern(name);
  }, "must be a method in capitals, a space, a host and a path, such as GET api.example.com/v1/files/*"),
);
const variables = z.record(variable, z.string("must be text in quotes"), 'must be a table, such as { A = "b" }');
const keySources = {
  key_env: setting(variable, "The variable that holds its key."),
  key_file: setting(text, "The file that holds its key."),
  key_command: setting(command, "A program that prints its key."),
};
const seconds = z.number("must be a number of seconds, without quotes").check(z.gte(0, "must not be negative"));
const limit = seconds.check(z.gt(0, "must be more than 0"));
const url = text.check(
  z.refine((value) => {
    const parsed = URL.canParse(value) && new URL(value);
    return parsed && /^https?:$/.test(parsed.protocol) && !(parsed.username || parsed.password || parsed.search);
  }, "must be an http:// or https:// address with no password or query"),
);
const providerUrl = text.check(
  z.refine((value) => {
    const parsed = URL.canParse(value) && new URL(value);
    return parsed && /^https?:$/.test(parsed.protocol) && !(parsed.username || parsed.password || parsed.hash);
  }, "must be an http:// or https:// address with no password or #"),
);
const header = text.check(
  z.regex(/^[\w!#$%&'*+.^`|~-]+$/, "must be the name of a header, such as x-team"),
  z.refine(
    (name) => !/^(content-length|transfer-encoding|accept-encoding|connection)$/i.test(name),
    "is a header that the proxy sets itself. Remove it",
  ),
);
const headerValue = z.string("must be text in quotes").check(z.regex(/^[\t -~]*$/, "must be plain ASCII, on one line"));

const whole = (least: number): z.ZodMiniNumberFormat =>
  z.int("must be a whole number, without quotes").check(z.gte(least, `must be at least ${least}`));

export const modelLimitsSchema = z.strictObject(
  {
    context: setting(whole(1), "The model's context window in tokens."),
    output: setting(whole(1), "Its longest answer in tokens."),
    inputs: setting(z.array(oneOf(MODEL_INPUTS), 'must be a list, such as ["text", "image"]'), "What it can read."),
  },
  TABLE,
);

const dollars = z
  .number("must be a number of dollars for a million tokens, with no quotes and no $")
  .check(z.gte(0, "must not be negative"));

export const priceSchema = z.strictObject(
  {
    input: required(dollars, "Dollars for a million input tokens."),
    output: required(dollars, "Dollars for a million output tokens."),
    cached_read: setting(dollars, "The price of cache reads, by default `input`."),
    cached_write: setting(dollars, "The price of cache writes, by default `input`."),
  },
  TABLE,
);

export const providerSchema = z
  .strictObject(
    {
      api: required(oneOf(MODEL_APIS), "The API that it speaks, which must be the agent's."),
      base_url: required(
        providerUrl,
        "Its address, as that API's official client takes it: OpenAI's ends in `/v1`. A query goes with every request.",
      ),
      auth: setting(
        header.check(z.refine((name) => !name.endsWith("."), "must not end in a period")),
        '`"bearer"`, or the header that carries the key, if not the API\'s usual one.',
      ),
      headers: setting(
        z.record(header, headerValue, 'must be a table, such as { x-team = "web" }'),
        "More request headers. They replace the agent's, except that `anthropic-beta` adds to it.",
      ),
      model: setting(text, "The model of a run that names none."),
      models: setting(
        listOf(text, '["small", "large"]'),
        "Further models that a run may call. Editors list these in place of the agent's.",
      ),
      limits: setting(z.record(text, modelLimitsSchema, TABLE), "What a model can take, which OpenCode needs to know."),
      prices: setting(
        z.record(text, priceSchema, TABLE),
        "A model's price, in US dollars, in place of the list price.",
      ),
      ...keySources,
    },
    TABLE,
  )
  .check(
    z.refine(
      ({ key_env, key_file, key_command }) => [key_env, key_file, key_command].filter(Boolean).length === 1,
      "needs exactly one of key_env, key_file and key_command",
    ),
  );

export const agentSchema = z.strictObject(
  {
    command: setting(command, "The program and its arguments. Its version is not checked."),
    env: setting(variables, "Variables to set."),
    pass_env: setting(listOf(variable, '["MINE_TOKEN"]'), "Variables to pass on from your environment."),
    mounts: setting(listOf(text, '["/opt/mine"]'), "Paths to show in the sandbox: read-only, or writable with `:rw`."),
    state: setting(
      listOf(inHome, '[".mine/sessions"]'),
      "Paths in the agent's home that hold its conversation, to save after each run.",
    ),
    hosts: setting(
      listOf(host, '["api.example.com"]'),
      'More hosts that its own login needs. They pass even under `network = "none"`.',
    ),
    auth_method: setting(text, "The sign-in method to choose when the agent asks for one."),
    login: setting(
      oneOf(LOGIN_MODES),
      "Whether the sandbox gets a stand-in for your login (the default) or the real one.",
    ),
    login_routes: setting(
      listOf(route, '["GET api.example.com/v1/files/*"]'),
      "More requests that may use your login, such as `GET api.example.com/v1/files/*`.",
    ),
    speaks_late: setting(flag, "Set to `true` if the ends of its answers go missing."),
    replays_late: setting(flag, "Set to `true` if a follow-up repeats its old answers."),
    sandbox: setting(oneOf(TIERS), "A new session's sandbox."),
    provider: setting(text, "A new session's provider."),
    model: setting(text, "A new session's model."),
    effort: setting(text, "A new session's reasoning effort."),
    mode: setting(text, "A new session's mode."),
  },
  TABLE,
);

export const mcpSchema = z
  .strictObject(
    {
      command: setting(command, "The program and arguments of a server that runs in the sandbox."),
      env: setting(variables, "Variables to set for it."),
      pass_env: setting(listOf(variable, '["NOTES_TOKEN"]'), "Variables to pass on to it."),
      url: setting(
        text.check(
          z.refine((value) => URL.canParse(value) && /^https?:/.test(value), "must be an http:// or https:// address"),
        ),
        "The address of a Streamable HTTP server, in place of `command`.",
      ),
      ...keySources,
      agents: setting(listOf(text, '["claude"]'), "The agents that get this server, by default all."),
    },
    TABLE,
  )
  .check(
    z.refine(({ command, env, pass_env, url, key_env, key_file, key_command }) => {
      const keys = [key_env, key_file, key_command].filter(Boolean).length;
      return url ? keys <= 1 && !(command || env || pass_env) : command && keys === 0;
    }, "needs either command, with env or pass_env, or url, with at most one of key_env, key_file and key_command"),
  );

export const ruleSchema = z
  .strictObject(
    {
      action: required(oneOf(ACTIONS), "What to do with a tool call that matches every field below."),
      kind: setting(oneOf(TOOL_KINDS), "The kind of call."),
      // `readRules` reads these, as it does those of the flags.
      command: setting(verbatim, "A command, by its first words. `*` matches within a word."),
      path: setting(
        verbatim,
        "A file, folder or glob. A bare name matches at any depth, and other relative paths start at the workspace.",
      ),
      mcp: setting(verbatim, "`server` or `server/tool`, where `*` matches any text."),
      host: setting(host, "A host that the sandbox connects to. It combines only with `workspace`."),
      workspace: setting(verbatim, "Limits the rule to this folder and those below it."),
    },
    "must be a table, under a [[rules]] header of its own",
  )
  .check(
    z.refine((rule) => RULE_FIELDS.some((name) => rule[name]), `needs one of ${RULE_FIELDS.join(", ")}`),
    z.refine(
      (rule) => !rule.host || !(rule.kind || rule.command || rule.path || rule.mcp),
      "has host, which goes with no other field",
    ),
  );

const clusterName = text.check(
  z.regex(/^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$/, "must be a name of a-z, digits, dots and -"),
);

const hidePattern = verbatim.check(
  z.refine(
    isHidePattern,
    'must be one path or pattern below the workspace, with no .. and no variable, such as ".env" or "certs/*.pem"',
  ),
);

export const namespaceSchema = z.strictObject(
  {
    memory_mb: setting(whole(128), "Memory for each sandbox, by default three quarters of what Gangway may use."),
    processes: setting(whole(32), "Processes and threads for each sandbox.", 8192),
  },
  TABLE,
);

export const checkpointsSchema = z.strictObject(
  {
    enabled: setting(z.boolean("must be true or false, without quotes"), "Whether to keep them.", true),
    max_mb: setting(whole(1), "The most to store for one workspace.", 2048),
    ignored_mb: setting(whole(0), "The most to keep of one folder that git ignores.", 32),
  },
  TABLE,
);

export const containerSchema = z.strictObject(
  {
    image: setting(
      text.check(z.regex(IMAGE_NAME, "must be an image's name, such as example.com/agents:1")),
      "The image with the agents.",
      "localhost/gangway-agents:latest",
    ),
    memory_mb: setting(whole(128), "Memory for each container.", 4096),
    cpus: setting(
      z.number("must be a number, without quotes").check(z.gte(0.1, "must be at least 0.1")),
      "CPUs for each container.",
      2,
    ),
    processes: setting(whole(32), "Processes and threads for each container, except on `k8s`.", 1024),
  },
  TABLE,
);

export const k8sSchema = z.strictObject(
  {
    context: setting(text, "The kubectl context, by default the current one."),
    namespace: setting(clusterName, "The namespace, by default the context's."),
    storage_class: setting(clusterName, "The storage class, by default the cluster's."),
    storage_gb: setting(whole(1), "The size of a session's volume, and the limit of `/tmp`.", 10),
    accept_unenforced_network: setting(flag, "Run without proof that the cluster closes the network.", false),
  },
  TABLE,
);

const hostName = text.check(
  z.regex(/^[\w.-]+$/, "must be one name in ASCII, with no scheme, port or *, such as gangway.example.com"),
);

export const serveSchema = z.strictObject(
  {
    default: setting(
      text,
      "The agent, or `MODEL;executor=acp:AGENT`, for a request that names none. Unset, a lone installed agent serves.",
    ),
    agents: setting(listOf(text, '["claude"]'), "The agents on offer, by default all."),
    logins: setting(listOf(text, '["claude"]'), "The agents whose own login every token may use."),
    repositories: setting(
      listOf(url, '["https://git.example.com/team/"]'),
      "Addresses that callers may clone. One that ends in `/` covers all below it.",
    ),
    folders: setting(
      listOf(text, '["~/code/shop"]'),
      "Folders that an admin can start in. `DIR/*` means each folder in `DIR`.",
    ),
    host_names: setting(
      listOf(hostName, '["gangway.example.com"]'),
      "Names that the server answers to, besides `localhost` and IP addresses.",
    ),
    cors_origins: setting(listOf(url, '["https://app.example.com"]'), "Other sites whose pages may call it."),
    checks: setting(z.record(name, text, TABLE), "Named commands that a caller's race may use as its check."),
    max_agents: setting(whole(1), "Live agents in the server, or in each worker.", 16),
    max_queued: setting(whole(0), "Runs that may wait for an agent.", 64),
    max_streams: setting(whole(0), "Open streams, file transfers and MCP calls.", 2000),
    drain_seconds: setting(seconds, "How long runs may continue after SIGTERM.", 25),
  },
  TABLE,
);

export const configSchema = z.strictObject({
  sandbox: setting(oneOf(TIERS), "Where agents run. `local` is no sandbox.", "namespace"),
  approve: setting(
    oneOf(APPROVALS),
    "How to answer permission requests when no flag says. It never applies to HTTP callers or Raft.",
  ),
  network: setting(oneOf(NETWORKS), "What a sandbox may reach, by default `ask`."),
  allow_hosts: setting(listOf(host, '["*.example.com"]'), "Hosts that a sandbox may reach without asking."),
  hide: setting(listOf(hidePattern, '[".env", "secrets"]'), "Paths or patterns that no sandbox may read."),
  database: setting(
    text.check(z.regex(/^postgres(ql)?:\/\//, "must be an address that starts with postgres://")),
    "A `postgres://` address to store sessions at, in place of a SQLite file.",
  ),
  workspaces: setting(text, "Where the server creates its sessions' folders, by default in the data folder."),
  agent_registry: setting(url, "The address of another `registry.json` for `gangway agents install`."),
  idle_seconds: setting(seconds, "How long an idle agent keeps running. With 0, each run starts its own.", 300),
  notify: setting(command, "A program to run, with one line of text, when a run waits or ends."),
  lease_seconds: setting(limit, "How long a frozen or lost Gangway process keeps others from its session.", 30),
  retry_seconds: setting(seconds, "How long to retry a model service's temporary errors.", 300),
  silence_seconds: setting(limit, "How long an agent and its model may both be silent.", 900),
  timeout_seconds: setting(limit, "The time limit of a run.", 14400),
  ticket_seconds: setting(limit, "How long a ticket, which is a request that waits for you, can be answered.", 604800),
  ticket_hold_seconds: setting(limit, "How long an agent keeps running while its ticket waits.", 1800),
  retention_days: setting(
    z.number("must be a number of days, without quotes").check(z.gte(0, "must not be negative")),
    "How long `gangway gc` keeps an unused session. Nothing is deleted until you run it.",
  ),
  rules: setting(
    z.array(ruleSchema, "must be tables, each under a [[rules]] header"),
    "Each table is one permission rule.",
  ),
  providers: setting(
    z.record(name, providerSchema, TABLE),
    "A provider is a model API that you have a key for. Give exactly one of the three `key_` settings.",
  ),
  agents: setting(z.record(name, agentSchema, TABLE), "A built-in id changes that agent, and any other id adds one."),
  serve: setting(serveSchema, "These settings are for `gangway serve` and its workers."),
  mcp: setting(
    z.record(name, mcpSchema, TABLE),
    "Each table gives agents an MCP server, which offers them more tools.",
  ),
  checkpoints: setting(checkpointsSchema, "Checkpoints are the copies of your files that `diff` and `undo` use."),
  namespace: setting(namespaceSchema, "These are the limits of the default sandbox."),
  container: setting(containerSchema, "These settings are for the `docker`, `podman` and `k8s` sandboxes."),
  k8s: setting(k8sSchema, "These settings say where the `k8s` sandbox runs."),
});

export type ConfigFile = z.infer<typeof configSchema>;
