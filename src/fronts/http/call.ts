import { addAbortListener, once } from "node:events";
import type { HttpBindings } from "@hono/node-server";
import { RESPONSE_ALREADY_SENT } from "@hono/node-server/utils/response";
import type { Context, Hono } from "hono";
import * as z from "zod";
import { ApiError } from "../../core/api-error.ts";
import { Busy, Conflict, Refusal, SessionDeleted } from "../../core/failure.ts";
import { firstIssue, shortText } from "../../core/input-schemas.ts";
import { LIMITS } from "../../core/limits.ts";
import type { SessionApi } from "../../sessions/api.ts";
import type { Caller } from "../../setup/tokens.ts";

export interface HttpEnv {
  Bindings: HttpBindings;
  Variables: {
    caller: Caller;
    /** As that caller sees them. */
    sessions: SessionApi;
    /** Parsed, and within the limits. */
    body: unknown;
    /** Lets go of the body, which a stream may outlast by hours. */
    dropBody: (() => void) | undefined;
    /** For the log. */
    session: string | undefined;
    /** Counts the request as a stream, or refuses it. The signal fires when the reader has gone, or must. */
    openStream(): AbortSignal;
    /** Logs an error, and gives what its caller may be told. */
    explain(error: unknown): ApiError;
  };
}

export type App = Hono<HttpEnv>;
export type Call = Context<HttpEnv>;

export const pageSize = z.coerce.number().int().min(1).max(LIMITS.pageItems).default(100);
export const position = z.coerce
  .number()
  .int()
  .min(0)
  .max(2 ** 40);

/** Names the first field that is wrong. */
export function parsed<T>(schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const { field, why } = firstIssue(result.error);
  throw ApiError.badField(field || "body", why);
}

export function requireAdmin(call: Call): void {
  if (!call.var.caller.isAdmin) throw new ApiError(403, "This needs an admin token.");
}

export function knownError(error: unknown): ApiError | undefined {
  if (error instanceof Conflict || error instanceof Busy) return new ApiError(409, error.message);
  if (error instanceof SessionDeleted) return new ApiError(404, error.message);
  return error instanceof ApiError ? error : error instanceof Refusal ? new ApiError(400, error.message) : undefined;
}

/** The agent that a chat request asks for: in its body, or else in its address. */
export function agentChoice(call: Call, ...inBody: unknown[]): string | undefined {
  const choice = inBody.find((value) => value != null) ?? call.req.query("agent");
  const read = shortText.optional().safeParse(choice);
  if (read.success) return read.data;
  throw ApiError.badField("agent", "It must be a published agent's id, or a selector.");
}

export function frame(data: unknown, name?: string, id?: string | number): string {
  return `${id === undefined ? "" : `id: ${id}\n`}${name ? `event: ${name}\n` : ""}data: ${JSON.stringify(data)}\n\n`;
}

export interface Stream {
  signal: AbortSignal;
  frames: AsyncIterable<string>;
  /** The last frames of a stream that cannot go on. */
  broken(error: ApiError): string;
  heartbeat?: string;
  headers?: Record<string, string>;
}

/** Sends server-sent events. Frames are made only as fast as the reader takes them. */
export async function stream(call: Call, { signal, frames, broken, heartbeat, headers }: Stream): Promise<Response> {
  const { outgoing } = call.env;
  call.var.dropBody?.();
  const usual = { "content-type": "text/event-stream", "cache-control": "no-store", "x-accel-buffering": "no" };
  outgoing.writeHead(200, { ...usual, ...headers }).flushHeaders();
  const beat = setInterval(
    () => outgoing.writableNeedDrain || outgoing.write(heartbeat ?? ": ping\n\n"),
    LIMITS.heartbeatMs,
  );
  let isAborted = signal.aborted;
  const listener = addAbortListener(signal, () => {
    isAborted = true;
  });
  try {
    for await (const text of frames) {
      if (text && !outgoing.write(text)) await once(outgoing, "drain", { signal });
      if (isAborted) break;
    }
    signal.throwIfAborted();
    outgoing.end();
  } catch (error) {
    if (outgoing.destroyed || outgoing.writableNeedDrain) outgoing.destroy();
    else outgoing.end(broken(call.var.explain(signal.aborted ? signal.reason : error)));
  } finally {
    clearInterval(beat);
    listener[Symbol.dispose]();
  }
  return RESPONSE_ALREADY_SENT;
}
