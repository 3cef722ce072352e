import type { Tokens } from "../core/events.ts";
import { field, numberAt, present } from "../core/json.ts";
import type { ModelApi } from "../core/selection.ts";

/** What the proxy needs to know of one model API. */
export interface Dialect {
  /** What the API's official clients expect at the end of a base URL. */
  basePath: string;
  keyHeaders(key: string): Record<string, string>;
  /** Routes that run a model. Where the path names the model, the first group is that name. */
  generates: RegExp;
  /** The other routes that the token opens. */
  reads: RegExp;
  /** The counts in one streamed event or whole answer. Later ones replace earlier ones. */
  tokens(event: unknown): Partial<Tokens>;
}

function bearer(key: string): Record<string, string> {
  return { authorization: `Bearer ${key}` };
}

/** For the APIs whose input count includes what came from the cache. */
function splitCached(input: number | undefined, cached = 0, outputTokens?: number): Partial<Tokens> {
  return input === undefined ? {} : present({ inputTokens: input - cached, cachedReadTokens: cached, outputTokens });
}

export const dialects: Record<ModelApi, Dialect> = {
  anthropic_messages: {
    basePath: "",
    keyHeaders: (key) => ({ "x-api-key": key }),
    generates: /^\/v1\/messages$/,
    reads: /^\/v1\/(messages\/count_tokens|models(\/[\w.:-]+)?)$/,
    tokens(event: unknown): Partial<Tokens> {
      const usage = field(event, "usage") ?? field(event, "message", "usage");
      const input = numberAt(usage, "input_tokens");
      return present({
        inputTokens: input === undefined ? input : input + (numberAt(usage, "cache_creation_input_tokens") ?? 0),
        outputTokens: numberAt(usage, "output_tokens"),
        cachedReadTokens: numberAt(usage, "cache_read_input_tokens"),
      });
    },
  },
  open_ai_responses: {
    basePath: "/v1",
    keyHeaders: bearer,
    generates: /^\/responses(?:\/compact)?$/,
    reads: /^\/models$/,
    tokens(event: unknown): Partial<Tokens> {
      const usage = field(event, "response", "usage") ?? field(event, "usage");
      const cached = numberAt(usage, "input_tokens_details", "cached_tokens");
      return splitCached(numberAt(usage, "input_tokens"), cached, numberAt(usage, "output_tokens"));
    },
  },
  open_ai_chat: {
    basePath: "/v1",
    keyHeaders: bearer,
    generates: /^\/chat\/completions$/,
    reads: /^\/models$/,
    tokens(event: unknown): Partial<Tokens> {
      const usage = field(event, "usage");
      const cached = numberAt(usage, "prompt_tokens_details", "cached_tokens");
      return splitCached(numberAt(usage, "prompt_tokens"), cached, numberAt(usage, "completion_tokens"));
    },
  },
  gemini: {
    basePath: "",
    keyHeaders: (key) => ({ "x-goog-api-key": key }),
    generates: /^\/v1\w*\/models\/([^/:]+):(?:streamG|g)enerateContent$/,
    reads: /^\/v1\w*\/models(\/[\w.-]+(:countTokens)?)?$/,
    tokens(event: unknown): Partial<Tokens> {
      const usage = field(event, "usageMetadata");
      const output = (numberAt(usage, "candidatesTokenCount") ?? 0) + (numberAt(usage, "thoughtsTokenCount") ?? 0);
      return splitCached(numberAt(usage, "promptTokenCount"), numberAt(usage, "cachedContentTokenCount"), output);
    },
  },
};
