import type { BetaManagedAgentsSession } from "@anthropic-ai/sdk/resources/beta/sessions/sessions";
import * as z from "zod";
import { ApiError } from "../../core/api-error.ts";
import { type Content, checkedContent, textBlock } from "../../core/content.ts";
import type { Description, Published } from "../../service/hub/directory.ts";
import type { Found, Hub } from "../../service/hub/hub.ts";
import { attachment } from "../http/attachments.ts";
import { type App, type Call, parsed } from "../http/call.ts";
import { confirmationEventId, messageEventId, type Stored, TOOL_USE_PREFIX, userContent } from "./events.ts";
import { eventPage, eventStream } from "./history.ts";
import { agentFields, agentOf, type Environment, limitsOf, metadata, paged, planFrom, refuseAny } from "./published.ts";

const EVENTS_PER_REQUEST = 50;

const source = z.object({ type: z.string(), data: z.string().optional(), media_type: z.string().optional() });
const block = z.object({
  type: z.string(),
  text: z.string().optional(),
  source: source.optional(),
  title: z.string().nullish(),
});
const userEvent = z.discriminatedUnion(
  "type",
  [
    z.object({ type: z.literal("user.message"), content: z.array(block) }),
    z.object({ type: z.literal("user.interrupt") }),
    z.object({
      type: z.literal("user.tool_confirmation"),
      tool_use_id: z.string(),
      result: z.enum(["allow", "deny"]),
      deny_message: z.string().nullish(),
    }),
  ],
  "Gangway takes only user.message, user.interrupt and user.tool_confirmation.",
);
const userEvents = z.array(userEvent).max(EVENTS_PER_REQUEST);
const repository = z.looseObject({
  type: z.literal("github_repository", "Gangway takes only a repository. Put files in with its own API."),
  url: z.string(),
  checkout: z.object({ name: z.string().optional(), sha: z.string().optional() }).nullish(),
});
const newSession = z.looseObject({
  agent: z.union([
    z.string().transform((id) => ({ id })),
    z.looseObject({
      ...agentFields,
      model: agentFields.model.optional(),
      id: z.string(),
      version: z.literal(1).optional(),
    }),
  ]),
  environment_id: z.string(),
  title: z.string().max(256).nullable().default(null),
  metadata,
  resources: z.array(repository).max(1).default([]),
  initial_events: userEvents.default([]),
});

export function sessionRoutes(app: App, hub: Hub): void {
  const { directory } = hub;
  const named = async (call: Call): Promise<Found> => {
    const found = await directory.require(call.var.caller, call.req.param("id") ?? "");
    call.set("session", found.name);
    return found;
  };
  const show = async (found: Found): Promise<object> => sessionOf(found, await directory.describe(found));

  app.post("/v1/sessions", async (call) => {
    const { caller } = call.var;
    const body = parsed(newSession, call.var.body);
    const { agent, environment_id, title, metadata } = body;
    const [resource] = body.resources;
    refuseAny(body, ["vault_ids", "budget"]);
    refuseAny(resource ?? {}, ["authorization_token", "mount_path"], "resources.0.");
    const published = await directory.resource<Published>(caller, "agent", agent.id);
    const environment = await directory.resource<Environment>(caller, "env", environment_id);
    const first = await prepared(hub, call, undefined, body.initial_events);
    const found = await directory.create(caller, {
      plan: { ...planFrom(hub, caller, agent, published.data.plan), ...limitsOf(hub, environment.data) },
      field: "agent",
      repository: resource && {
        url: resource.url,
        ref: resource.checkout?.name ?? resource.checkout?.sha,
        field: "resources.0.url",
      },
      about: { agent: { id: agent.id, ...published.data.about }, environment_id, title, metadata },
      key: call.req.header("idempotency-key"),
    });
    for (const act of first) await act(found);
    return call.json(await show(await directory.require(caller, found.name)));
  });
  app.get("/v1/sessions", (call) =>
    paged(call, async (...page) => Promise.all((await directory.list(call.var.caller, ...page)).map(show))),
  );
  app.get("/v1/sessions/:id", async (call) => call.json(await show(await named(call))));
  app.delete("/v1/sessions/:id", async (call) => {
    const found = await named(call);
    await hub.remove(found);
    return call.json({ id: found.name, type: "session_deleted" });
  });

  app.post("/v1/sessions/:id/events", async (call) => {
    const found = await named(call);
    const { events } = parsed(z.object({ events: userEvents.min(1) }), call.var.body);
    const data: Stored[] = [];
    try {
      for (const act of await prepared(hub, call, found, events)) data.push(await act(found));
    } finally {
      // Its client repeats a request by itself, with no key, and would send the first events again.
      if (data.length > 0) call.header("x-should-retry", "false");
    }
    return call.json({ data });
  });
  app.get("/v1/sessions/:id/events", async (call) => eventPage(hub, call, await named(call)));
  app.get("/v1/sessions/:id/events/stream", async (call) => eventStream(hub, call, await named(call)));
}

/** Checks all of a request's events, before any of them is acted on. */
function prepared(
  hub: Hub,
  call: Call,
  within: Found | undefined,
  events: z.infer<typeof userEvents>,
): Promise<((found: Found) => Promise<Stored>)[]> {
  const { caller } = call.var;
  const key = call.req.header("idempotency-key");
  const now = (): { processed_at: string } => ({ processed_at: new Date().toISOString() });
  const prepare = async (event: (typeof events)[number], at: number): Promise<(found: Found) => Promise<Stored>> => {
    if (event.type === "user.message") {
      const content = checkedContent(contentOf(event.content, `events.${at}.content`));
      return async (found) => {
        const { id } = await hub.send(caller, found, content, key && `${key} ${at}`);
        return { type: event.type, id: messageEventId(id), content: userContent(content), ...now() };
      };
    }
    if (event.type === "user.interrupt") {
      return (found) =>
        hub.runner.cancel(found).then(() => ({ ...event, id: `sevt_${crypto.randomUUID()}`, ...now() }));
    }
    const id = event.tool_use_id.slice(TOOL_USE_PREFIX.length);
    const ticket = within && (await hub.ticket(caller, id, within).catch(() => undefined));
    if (!ticket)
      throw ApiError.badField(`events.${at}.tool_use_id`, "No tool call with this id has asked for a confirmation.");
    return async () => {
      await hub.answer(caller, ticket, event.result === "allow", event.deny_message ?? undefined);
      return { ...event, id: confirmationEventId(id), ...now() };
    };
  };
  return Promise.all(events.map(prepare));
}

function contentOf(blocks: z.infer<typeof block>[], field: string): Content {
  return blocks.map(({ type, text = "", source, title: name }) => {
    if (type === "text") return textBlock(text);
    if (source?.type !== "base64" && source?.type !== "text")
      throw ApiError.unsupported(field, "a block whose content is not in the request");
    return attachment({ name, mimeType: source.media_type, [source.type]: source.data }, field);
  });
}

/** A session that began elsewhere is shown too, with an agent that was never published. */
function sessionOf(
  { served, selection, createdAt }: Found,
  gangway: Description,
): BetaManagedAgentsSession & { gangway: Description } {
  const { agent: about = { id: gangway.runtime, name: selection.agent }, ...facts } = (served?.about ??
    {}) as Partial<BetaManagedAgentsSession>;
  const agent = agentOf({
    id: about.id,
    createdAt,
    data: { plan: { selection, approve: served?.approve ?? "ask" }, about: { ...about } },
  });
  const statuses = { running: "running", pending: "rescheduling" } as const;
  return {
    ...{ environment_id: "", metadata: {}, ...facts, title: facts.title ?? gangway.title },
    ...{
      id: gangway.id,
      type: "session",
      created_at: gangway.createdAt,
      updated_at: gangway.updatedAt,
      archived_at: null,
    },
    agent: { ...agent, multiagent: null },
    status: statuses[gangway.state as keyof typeof statuses] ?? "idle",
    usage: { input_tokens: served?.inputTokens, output_tokens: served?.outputTokens },
    ...{
      stats: {},
      resources: [],
      vault_ids: [],
      outcome_evaluations: [],
      budget: null,
      async_tools: { type: "disabled" },
    },
    gangway,
  };
}
