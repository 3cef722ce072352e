import { field, isObject, parseJson, textAt } from "../core/json.ts";
import type { Dialect } from "./apis.ts";

export interface ModelCall {
  path: string;
  body: Buffer;
  /** The model that the provider is asked for. */
  model: string | undefined;
  /** The model that the agent asked for. */
  requested: string | undefined;
  swapped: boolean;
  hasTools: boolean;
  streams: boolean;
}

/** Reads a call that runs a model, and puts the chosen model back if the agent named another. */
export function readModelCall(dialect: Dialect, path: string, body: Buffer, chosen?: string): ModelCall | undefined {
  const json = parseJson(body.toString());
  if (!isObject(json)) return undefined;
  const inPath = dialect.generates.exec(path)?.[1];
  const requested = inPath ? decodeURIComponent(inPath) : textAt(json, "model");
  const tools = field(json, "tools");
  const call: ModelCall = {
    path,
    body,
    model: chosen ?? requested,
    requested,
    swapped: chosen !== undefined && requested !== chosen,
    hasTools: Array.isArray(tools) && tools.length > 0,
    streams: json.stream === true || path.includes(":stream"),
  };
  if (!chosen || !call.swapped) return call;
  if (inPath) return { ...call, path: path.replace(`/${inPath}:`, `/${encodeURIComponent(chosen)}:`) };
  return { ...call, body: Buffer.from(JSON.stringify({ ...json, model: chosen })) };
}
