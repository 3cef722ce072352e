import type { MiddlewareHandler } from "hono";
import { ApiError } from "../core/api-error.ts";
import { messageOf } from "../core/failure.ts";
import { formatBytes, LIMITS } from "../core/limits.ts";
import type { HttpEnv } from "../fronts/http/call.ts";

/** Reads the JSON body of a POST, within the limits on size and nesting. */
export const readBody: MiddlewareHandler<HttpEnv> = async (call, next) => {
  if (call.req.method !== "POST") return next();
  const { incoming } = call.env;
  const tooLarge = (): ApiError => new ApiError(413, `A body may have ${formatBytes(LIMITS.bodyBytes)}.`);
  if (Number(incoming.headers["content-length"]) > LIMITS.bodyBytes) throw tooLarge();
  const pieces: Buffer[] = [];
  let body: unknown;
  try {
    let bytes = 0;
    for await (const piece of incoming.iterator({ destroyOnReturn: false })) {
      bytes += piece.length;
      if (bytes > LIMITS.bodyBytes) throw tooLarge();
      pieces.push(piece);
    }
    body = bytes > 0 ? JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(Buffer.concat(pieces))) : undefined;
  } catch (error) {
    throw error instanceof ApiError
      ? error
      : ApiError.badField("body", `It must be JSON, in UTF-8: ${messageOf(error)}`);
  }
  let level = [body];
  for (let depth = 0; level.length > 0; depth++) {
    if (depth > LIMITS.nesting) throw ApiError.badField("body", `It may be nested ${LIMITS.nesting} deep.`);
    level = level.flatMap((value) => (typeof value === "object" && value ? Object.values(value) : []));
  }
  call.set("body", body);
  return next();
};
