// An `id` names a schema in the OpenAPI document, and its type in the console. `npm run generate` writes those types.
import * as z from "zod";
import { ERROR_TYPES } from "../../core/api-error.ts";
import { answers, instructions, longText, only, shortText } from "../../core/input-schemas.ts";
import { LIMITS } from "../../core/limits.ts";
import { NETWORKS } from "../../core/selection.ts";
import { files } from "../http/attachments.ts";
import { pageSize, position } from "../http/call.ts";
import { cursorOf, rowKey } from "../http/cursor.ts";
import {
  contact,
  credential,
  decision,
  event,
  jsonObject,
  outcome,
  permissionRequest,
  runEnded,
  runStarted,
  tokens,
} from "./event-schemas.ts";

const STATES = ["new", "running", "waiting", ...outcome.options] as const;

export const nothing = z.object({});
export const error = z
  .object({
    type: z.literal("error"),
    error: z.object({
      type: z.enum(Object.values(ERROR_TYPES)),
      message: z.string(),
      conflicts: z.array(z.string()).optional().describe("The files, where changes conflict"),
    }),
  })
  .meta({ id: "ErrorBody" });

export function listOf<T extends z.ZodType>(item: T): z.ZodObject<{ data: z.ZodArray<T> }> {
  return z.object({ data: z.array(item) });
}

export function pageOf<T extends z.ZodType>(
  item: T,
): z.ZodObject<{ data: z.ZodArray<T>; next: z.ZodNullable<z.ZodString> }> {
  return listOf(item).extend({ next: z.string().nullable().describe("Pass it as `from` for the next page") });
}

const FROM = "The `next` of the page before";
const page = z.object({
  limit: pageSize,
  offset: position.default(0).describe("How many to leave out. To page, use `from`"),
});
export const runPage = page.extend({
  from: cursorOf(z.object({ seq: z.int() }))
    .optional()
    .describe(FROM),
});
export const cursor = z.object({
  after: position.default(0).describe("The seq of the last event that you have"),
  limit: pageSize,
});
export const eventPage = cursor.extend({
  before: position.optional().describe("Gives the last events before this seq, and not the first after `after`"),
});
const filter = {
  state: z.enum(STATES).optional().describe("`running` includes `pending`"),
  agent: z
    .string()
    .regex(/^[^\0]{1,200}$/)
    .optional(),
  origin: z
    .string()
    .regex(/^[\w:.-]{1,100}$/)
    .optional()
    .describe("`acp` includes `acp:zed`"),
};
export const sessionPage = page.extend({
  from: cursorOf(z.object({ at: z.int(), key: rowKey, waits: z.boolean().optional() }))
    .optional()
    .describe(FROM),
  order: z.enum(["created", "activity"]).default("created").describe("With `activity`, those that wait come first"),
  ...filter,
});
export const deletion = z.object({
  force: z.enum(["true", "false"]).optional().describe("Also a draft with changes that have not been applied"),
});
export const inSession = z.object({ session: z.string().optional() });

const models = z.array(z.object({ id: z.string(), name: z.string(), efforts: z.array(z.string()).optional() }));
const route = z
  .object({
    provider: z.string().nullable().describe("Null for the agent's own login"),
    models,
    defaultModel: z.string(),
    trouble: z.string().optional().describe("Why it is known not to work"),
  })
  .meta({ id: "Route" });
export const agent = z
  .object({
    id: z.string(),
    title: z.string(),
    provider: z.string().nullable(),
    models,
    routes: z.array(route).describe("Each way to a model that the caller may choose, the likeliest to work first"),
  })
  .meta({ id: "Agent" });

export const offers = z
  .object({
    default: z.string().nullable().describe("The selector of `[serve] default`, in full, if the caller may use it"),
    folders: z.array(z.string()).describe("For an admin on the server's machine"),
    repositories: z.array(z.string()).describe("What may be cloned: these, and all under one that ends in `/`"),
    holdsDrafts: z.boolean().describe("Whether the config's sandbox can"),
    configFile: z.string().nullable().describe("For an admin token"),
  })
  .meta({ id: "Offers" });

export const newSession = only({
  agent: shortText.optional().describe("A selector, an agent's id, or a published agent's id"),
  instructions: instructions.optional(),
  approve: z.enum(["ask", "all", "auto"]).optional().describe("`auto` needs a sandbox, and is the default in a draft"),
  draft: z.boolean().optional().describe("It works on a private copy, whose changes `apply` brings to the workspace"),
  draftOf: shortText.optional().describe("A session: the draft is of its workspace, with its files as they are now"),
  folder: shortText.optional().describe("One of the `folders` of `/offers`, to work in or to make a draft of"),
  repository: only({ url: shortText, ref: shortText.optional() }).optional(),
}).meta({ id: "NewSessionBody" });

const costUsd = z.number().nullable().describe("An estimate. Null unless each of its model calls has a price");

export const session = z
  .object({
    id: z.string(),
    title: z.string().nullable(),
    state: z.enum([...STATES, "pending"]).describe("Unless a run is open, the last one's outcome"),
    run: z.string().nullable().describe("The open run"),
    runtime: z.string(),
    selector: z.string(),
    model: z.string().nullable(),
    provider: z.string().nullable(),
    credential,
    sandbox: z.string(),
    network: z.enum(NETWORKS),
    isDraft: z.boolean(),
    race: z.string().nullable().describe("The race that it is an entrant of"),
    lastSeq: z.int(),
    createdAt: z.iso.datetime(),
    updatedAt: z.iso.datetime(),
    origin: z.string().nullable().describe("Where it was begun: terminal, library, raft, http, acp or acp:CLIENT"),
    lastModel: z.string().nullable().describe("The model of the last run that started"),
    workspace: z.string().nullable().describe("For an admin token"),
    isOnHost: z.boolean().describe("Its workspace is a folder of the host's, and not one that the server has made"),
    tokens,
    costUsd,
  })
  .meta({ id: "Session" });

export const search = z.object({
  q: z.string().trim().min(1).max(LIMITS.searchedPhraseChars),
  from: z.string().optional(),
  ...filter,
});
const hit = z
  .object({
    session,
    seq: z.int().nullable().describe("Null where the name or title matches"),
    excerpt: z.array(z.string()).length(3).describe("Before the match, the match, and after it"),
  })
  .meta({ id: "Hit" });
export const hits = z
  .object({ data: z.array(hit), next: z.string().nullable().describe("Pass it as `from` to search on") })
  .meta({ id: "HitPage" });

export const newMessage = only({
  text: z.string(),
  files,
  mode: z.enum(["queue", "steer"]).default("queue").describe("For a message that comes during a turn"),
  agent: shortText.optional().describe("A selector: hands the session over, from this message on"),
}).meta({ id: "NewMessageBody" });

export const retry = only({ agent: newMessage.shape.agent });

export const queued = z
  .object({ id: z.string(), text: z.string(), mode: z.enum(["queue", "steer"]) })
  .meta({ id: "QueuedMessage" });

export const accepted = z
  .object({
    id: z.string(),
    run: z.string(),
    afterSeq: z.int().describe("What it causes comes after this position"),
    isRepeat: z.boolean(),
  })
  .meta({ id: "Accepted" });

export const run = z
  .object({ id: z.string(), session: z.string(), firstSeq: z.int(), outcome: outcome.nullable() })
  .meta({ id: "Run" });

export const events = z
  .object({ data: z.array(event), after: z.int(), hasMore: z.boolean() })
  .meta({ id: "EventPage" });

const phase = z.enum(["starting", "model", "tool", "waiting"]).meta({ id: "Phase" });
export const timeline = z
  .object({
    began: z.iso.datetime(),
    started: runStarted.nullable(),
    ended: runEnded.nullable(),
    spans: z.array(z.object({ phase, ms: z.number() })),
    totalMs: z.object({ starting: z.number(), model: z.number(), tool: z.number(), waiting: z.number() }),
    plan: z.array(jsonObject),
    hosts: z.array(contact),
  })
  .meta({ id: "Timeline" });

export const period = z.object({
  days: z.coerce.number().int().min(1).max(366).default(30),
  timeZone: z.string().max(100).default("UTC").describe("An IANA name"),
});
const totals = tokens.extend({
  runs: z.int(),
  failures: z.int(),
  costUsd,
  knownCostUsd: z.number().describe("Of the calls that have a price"),
  unpricedCalls: z.int(),
});
export const usage = z
  .object({
    days: z.array(z.iso.date()),
    data: z.array(totals.extend({ day: z.iso.date(), agent: z.string() })),
    total: totals,
  })
  .meta({ id: "Usage" });

export const caller = z.object({ name: z.string(), isAdmin: z.boolean(), version: z.string() }).meta({ id: "Caller" });

export const finding = z
  .object({ subject: z.string(), status: z.enum(["ok", "skipped", "failed"]), detail: z.string() })
  .meta({ id: "Finding" });
export const checkup = z
  .object({
    isRunning: z.boolean(),
    endedAt: z.iso.datetime().nullable(),
    findings: z.array(finding),
  })
  .meta({ id: "Checkup" });

export const worker = z
  .object({
    id: z.string(),
    host: z.string(),
    pid: z.int(),
    startedAt: z.iso.datetime(),
    capacity: z.int(),
    free: z.int(),
    isDraining: z.boolean(),
    agents: z.array(
      z.object({
        agent: z.string(),
        tier: z.string(),
        versions: z.record(z.string(), z.string()),
        providers: z.array(z.string()),
      }),
    ),
    unproved: z.array(z.object({ agent: z.string(), provider: z.string(), why: z.string() })),
  })
  .meta({ id: "Worker" });

export const ticket = z
  .object({
    ...permissionRequest,
    session: z.string(),
    run: z.string(),
    askedAt: z.iso.datetime(),
    expiresAt: z.iso.datetime(),
    decision: decision.nullable(),
  })
  .meta({ id: "Ticket" });

export const waitingTicket = ticket
  .extend({
    grants: z.array(z.string()).describe("What `forSession` would allow. With none, that is not on offer"),
  })
  .meta({ id: "WaitingTicket" });

export const realChange = z
  .object({
    path: z.string(),
    oldText: z.string(),
    newText: z.string(),
    note: z.string().optional().describe("A move, a deletion, or why the texts are only the agent's own account"),
  })
  .meta({ id: "RealChange" });

export const answer = only({
  approved: z.boolean(),
  reason: longText.optional(),
  forSession: z.boolean().optional().describe("Also allows calls like it for the rest of the session"),
  answers: answers.optional().describe("To a ticket's `question`, by the names of its fields"),
}).meta({ id: "Answer" });
