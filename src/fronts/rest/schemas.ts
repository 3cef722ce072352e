import * as z from "zod";
import { ERROR_TYPES } from "../../core/api-error.ts";
import { NETWORKS } from "../../core/selection.ts";
import { pageSize, position } from "../http/call.ts";

const LONGEST_INSTRUCTIONS = 100_000;

export const nothing = z.object({});
export const error = z.object({
  type: z.literal("error"),
  error: z.object({ type: z.enum(Object.values(ERROR_TYPES)), message: z.string() }),
});

export function listOf<T extends z.ZodType>(item: T): z.ZodObject<{ data: z.ZodArray<T> }> {
  return z.object({ data: z.array(item) });
}

export const page = z.object({ limit: pageSize, offset: position.default(0) });
export const cursor = z.object({
  after: position.default(0).describe("The seq of the last event that you have"),
  limit: pageSize,
});
export const inSession = z.object({ session: z.string().optional() });

export const agent = z.object({
  id: z.string(),
  title: z.string(),
  provider: z.string().nullable(),
  models: z.array(z.object({ id: z.string(), name: z.string(), efforts: z.array(z.string()).optional() })),
});

export const newSession = z.strictObject({
  agent: z.string().optional().describe("A selector, an agent's id, or a published agent's id"),
  instructions: z
    .string()
    .max(LONGEST_INSTRUCTIONS)
    .regex(/^[^\0]*$/)
    .optional(),
  approve: z.enum(["ask", "all"]).optional(),
  repository: z.strictObject({ url: z.string(), ref: z.string().optional() }).optional(),
});

export const session = z.object({
  id: z.string(),
  title: z.string().nullable(),
  state: z.string().describe("new, running, waiting, pending, or the last run's outcome"),
  run: z.string().nullable().describe("The open run"),
  runtime: z.string(),
  selector: z.string(),
  model: z.string().nullable(),
  provider: z.string().nullable(),
  credential: z.enum(["own", "managed"]),
  sandbox: z.string(),
  network: z.enum(NETWORKS),
  lastSeq: z.int(),
  createdAt: z.iso.datetime(),
  updatedAt: z.iso.datetime(),
});

export const newMessage = z.strictObject({
  text: z.string(),
  files: z
    .array(z.strictObject({ name: z.string().optional(), mimeType: z.string(), data: z.string().describe("base64") }))
    .default([]),
  mode: z.enum(["queue", "steer"]).default("queue").describe("For a message that comes during a turn"),
});

export const accepted = z.object({
  id: z.string(),
  run: z.string(),
  afterSeq: z.int().describe("What it causes comes after this position"),
  isRepeat: z.boolean(),
});

export const run = z.object({ id: z.string(), session: z.string(), firstSeq: z.int(), outcome: z.string().nullable() });

const event = z.object({
  seq: z.int(),
  session: z.string(),
  run: z.string().nullable(),
  at: z.iso.datetime(),
  type: z.string(),
});
export const events = z.object({ data: z.array(event), after: z.int(), hasMore: z.boolean() });

export const ticket = z.object({
  ticket: z.string(),
  session: z.string(),
  run: z.string(),
  call: z.object({ toolCallId: z.string(), title: z.string().optional() }).describe("The ACP tool call"),
  host: z.string().optional(),
  askedAt: z.iso.datetime(),
  expiresAt: z.iso.datetime(),
  decision: z.enum(["allow", "deny", "cancelled"]).nullable(),
});

export const answer = z.strictObject({ approved: z.boolean(), reason: z.string().optional() });
