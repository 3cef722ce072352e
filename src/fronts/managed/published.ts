import type { BetaManagedAgentsAgent } from "@anthropic-ai/sdk/resources/beta/agents/agents";
import type { BetaEnvironment } from "@anthropic-ai/sdk/resources/beta/environments/environments";
import * as z from "zod";
import { ApiError } from "../../core/api-error.ts";
import { isObject } from "../../core/json.ts";
import type { Published } from "../../service/hub/directory.ts";
import type { Caller, Hub, Resource } from "../../service/hub/hub.ts";
import { narrowedHosts, type Plan, select, selectorOf } from "../../service/hub/offers.ts";
import { type App, type Call, pageSize, parsed, position } from "../http/call.ts";

const TOOLSET = "agent_toolset_20260401";
const LONGEST_SYSTEM = 100_000;

export const metadata = z
  .record(z.string().max(64), z.string().max(512))
  .refine((pairs) => Object.keys(pairs).length <= 16, "At most 16 pairs")
  .default({});
const name = z.string().min(1).max(256);
const description = z.string().max(2048).nullable().default(null);
const typed = z.looseObject({ type: z.string() });
const tool = typed.extend({
  configs: z.array(z.unknown()).nullish(),
  default_config: z.object({ enabled: z.boolean().nullish(), permission_policy: typed.nullish() }).nullish(),
});
export const agentFields = {
  model: z.union([z.string(), z.looseObject({ id: z.string(), effort: z.union([z.string(), typed]).nullish() })]),
  system: z.string().max(LONGEST_SYSTEM).nullish(),
  tools: z.array(tool).optional(),
};
const newAgent = z.looseObject({ ...agentFields, name, description, metadata });
const networking = z.object({
  type: z.enum(["unrestricted", "limited"]),
  allowed_hosts: z.array(z.string()).max(100).nullish(),
  allow_package_managers: z.boolean().nullish(),
  allow_mcp_servers: z.boolean().nullish(),
});
const newEnvironment = z.object({
  name,
  description,
  metadata,
  config: typed.extend({ networking: networking.nullish(), packages: z.looseObject({}).nullish() }).nullish(),
});

export interface Environment extends Pick<z.infer<typeof newEnvironment>, "name" | "description" | "metadata"> {
  networking: z.infer<typeof networking> | undefined;
}

export function refuseAny(body: Record<string, unknown>, fields: string[], prefix: string = ""): void {
  const isSet = (value: unknown): boolean => value != null && !(Array.isArray(value) && value.length === 0);
  const given = fields.find((field) => isSet(body[field]));
  if (given) throw ApiError.unsupported(prefix + given, "this field");
}

/** A plan from an agent's fields, or from a session's overrides of `base`. */
export function planFrom(
  hub: Hub,
  caller: Caller,
  fields: Partial<z.infer<z.ZodObject<typeof agentFields>>> & Record<string, unknown>,
  base?: Plan,
): Plan {
  const prefix = base ? "agent." : "";
  const { model, system, tools } = fields;
  refuseAny(fields, ["mcp_servers", "skills", "multiagent", "execution_identity"], prefix);
  const { id, effort } = typeof model === "object" ? model : { id: model, effort: undefined };
  const selector = effort ? `${id};effort=${isObject(effort) ? effort.type : effort}` : id;
  const selection =
    base && selector === undefined
      ? base.selection
      : select(hub.engine.context, caller, selector ?? "", `${prefix}model`, base?.selection);
  const isPlain = ({ type, configs, default_config }: z.infer<typeof tool>): boolean =>
    type === TOOLSET && !configs?.length && default_config?.enabled !== false;
  if (tools && !tools.every(isPlain))
    throw ApiError.unsupported(`${prefix}tools`, "custom tools, or turning off the agent's own");
  if (system?.includes("\0")) throw ApiError.badField(`${prefix}system`, "It holds a NUL character.");
  const allowsAll = tools?.[0]?.default_config?.permission_policy?.type === "always_allow";
  const instructions = system === undefined ? selection.instructions : (system ?? undefined);
  return {
    selection: { ...selection, instructions },
    approve: tools || !base ? (allowsAll ? "all" : "ask") : base.approve,
  };
}

/** What an environment takes away. It is judged again for each session, because the config can change. */
export function limitsOf(
  hub: Hub,
  { networking }: Pick<Environment, "networking">,
): Pick<Plan, "onlyHosts" | "withoutMcp"> {
  const { context } = hub.engine;
  if (networking?.type === "unrestricted" && context.config.network !== "open") {
    throw ApiError.badField(
      "config.networking",
      'This server does not offer an open network. Leave it out, or choose "limited".',
    );
  }
  if (networking?.type !== "limited") return {};
  const { allowed_hosts: hosts, allow_package_managers: registries, allow_mcp_servers: mcp } = networking;
  return {
    onlyHosts: narrowedHosts(context, hosts ?? [], registries === true, "config.networking.allowed_hosts"),
    withoutMcp: !mcp,
  };
}

export function agentOf({
  id,
  createdAt,
  data: { plan, about },
}: Omit<Resource<Published>, "owner">): BetaManagedAgentsAgent {
  const at = new Date(createdAt).toISOString();
  const permission_policy = { type: plan.approve === "all" ? "always_allow" : "always_ask" } as const;
  return {
    ...{ name: "", description: null, metadata: {}, ...about },
    ...{ id, type: "agent", version: 1, created_at: at, updated_at: at, archived_at: null },
    model: { id: selectorOf(plan.selection) },
    system: plan.selection.instructions ?? null,
    tools: [{ type: TOOLSET, configs: [], default_config: { enabled: true, permission_policy } }],
    ...{ mcp_servers: [], skills: [], multiagent: null, execution_identity: { type: "service_account" } },
  };
}

function environmentOf(
  { config }: Hub["engine"]["context"],
  { id, createdAt, data }: Resource<Environment>,
): BetaEnvironment {
  const { networking: asked, ...about } = data;
  const at = new Date(createdAt).toISOString();
  const asks = config.network !== "none";
  const limited = {
    type: "limited" as const,
    allowed_hosts: asked ? (asked.allowed_hosts ?? []) : asks ? config.allowHosts : [],
    allow_package_managers: asked ? asked.allow_package_managers === true : asks,
    allow_mcp_servers: asked ? asked.allow_mcp_servers === true : asks,
  };
  const networking =
    asked?.type !== "limited" && config.network === "open" ? { type: "unrestricted" as const } : limited;
  const packages = { apt: [], cargo: [], gem: [], go: [], npm: [], pip: [] };
  return {
    id,
    type: "environment",
    ...about,
    created_at: at,
    updated_at: at,
    archived_at: null,
    config: { type: "cloud", networking, packages },
  };
}

/** One page, for a reader that takes an offset. */
export async function paged<T>(call: Call, read: (limit: number, offset: number) => Promise<T[]>): Promise<Response> {
  const { limit, page } = parsed(z.object({ limit: pageSize, page: position.default(0) }), call.req.query());
  const data = await read(limit + 1, page);
  return call.json({ data: data.slice(0, limit), next_page: data.length > limit ? String(page + limit) : null });
}

export function publishingRoutes(app: App, hub: Hub): void {
  const { directory } = hub;
  const showEnvironment = (one: Resource<Environment>): BetaEnvironment => environmentOf(hub.engine.context, one);
  app.post("/v1/agents", async (call) => {
    const { name, description, metadata, ...fields } = parsed(newAgent, call.var.body);
    const plan = planFrom(hub, call.var.caller, fields);
    await directory.prove(plan, "model");
    return call.json(
      agentOf(await directory.publish(call.var.caller, "agent", { plan, about: { name, description, metadata } })),
    );
  });
  app.get("/v1/agents", (call) =>
    paged(call, async (...page) =>
      (await directory.resources<Published>(call.var.caller, "agent", ...page)).map(agentOf),
    ),
  );
  app.get("/v1/agents/:id", async (call) =>
    call.json(agentOf(await directory.resource(call.var.caller, "agent", call.req.param("id")))),
  );
  app.post("/v1/agents/:id", () => {
    throw ApiError.unsupported("agent", "changing a published agent. Publish another");
  });

  app.post("/v1/environments", async (call) => {
    const { config, ...about } = parsed(newEnvironment, call.var.body);
    if (config && config.type !== "cloud") throw ApiError.unsupported("config.type", `"${config.type}"`);
    refuseAny(config?.packages ?? {}, ["apt", "cargo", "gem", "go", "npm", "pip"], "config.packages.");
    const environment: Environment = { ...about, networking: config?.networking ?? undefined };
    limitsOf(hub, environment);
    return call.json(showEnvironment(await directory.publish(call.var.caller, "env", environment)));
  });
  app.get("/v1/environments", (call) =>
    paged(call, async (...page) =>
      (await directory.resources<Environment>(call.var.caller, "env", ...page)).map(showEnvironment),
    ),
  );
  app.get("/v1/environments/:id", async (call) =>
    call.json(showEnvironment(await directory.resource(call.var.caller, "env", call.req.param("id")))),
  );
}
