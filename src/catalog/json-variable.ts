import { Refusal } from "../core/failure.ts";
import { isObject, type JsonObject, parseJson } from "../core/json.ts";
import type { Environment } from "../core/selection.ts";

/** The user's value of a variable that holds an agent's settings, for a recipe to build on. */
export function jsonVariable(env: Environment, name: string): JsonObject {
  const value = parseJson(env[name] ?? "{}");
  if (!isObject(value)) throw new Refusal(`${name} must hold a JSON object. Mend it, or do not pass it.`);
  return value;
}
