import { createRequire } from "node:module";
import type * as PriceList from "@pydantic/genai-prices";
import { roundCost } from "../core/cost.ts";
import { allInput, NO_TOKENS, type Tokens } from "../core/events.ts";
import type { Price, Provider } from "../core/selection.ts";
import type { Admission } from "../launch/admission/admission.ts";

/** By then a sandbox is up, and only the agent has work to do. */
const IDLE_AFTER_MS = 250;
const PER = 1_000_000;
/** Fewer tokens than any higher tier begins at. */
const SMALL_CALL = 1000;
/** An agent chooses the name, and the list has regular expressions. */
const MODEL_CHARS = 200;

export type Seller = Pick<Provider, "baseUrl" | "prices"> | undefined;

let list: typeof PriceList | undefined;

/**
 * It is large, so it is read late, and stays out of the bundle and its code cache.
 * It has only its own data, and fetches nothing.
 */
function priceList(): typeof PriceList {
  list ??= createRequire(import.meta.filename)("@pydantic/genai-prices") as typeof PriceList;
  return list;
}

/** Reads the list during an agent's start, if that is slow enough that nobody waits for this thread. */
export function readingPrices<T>({ managed, masked }: Admission, starting: Promise<T>): Promise<T> {
  const timer = managed || masked ? setTimeout(priceList, IDLE_AFTER_MS) : undefined;
  return starting.finally(() => clearTimeout(timer));
}

/** What one call to a model costs in US dollars, if its price is known. */
export function costOfCall(seller: Seller, model: string, tokens: Tokens): number | undefined {
  const own = seller?.prices && Object.hasOwn(seller.prices, model) ? seller.prices[model] : undefined;
  const cost = own ? atPrice(own, tokens) : listed(seller?.baseUrl, model, tokens);
  return cost === undefined ? undefined : roundCost(cost);
}

/** For a sum of many calls, which must not be taken for one long prompt at that one's higher price. */
export function costOfTurn(model: string, tokens: Tokens): number | undefined {
  let sum = 0;
  for (const kind of Object.keys(NO_TOKENS) as (keyof Tokens)[]) {
    const cost = listed(undefined, model, { ...NO_TOKENS, [kind]: SMALL_CALL });
    if (cost === undefined) return undefined;
    sum += (cost * tokens[kind]) / SMALL_CALL;
  }
  return roundCost(sum);
}

export function hasPrice(seller: Seller, model: string): boolean {
  return costOfCall(seller, model, NO_TOKENS) !== undefined;
}

function atPrice({ input, output, cached_read = input, cached_write = input }: Price, tokens: Tokens): number {
  const cached = cached_read * tokens.cachedReadTokens + cached_write * tokens.cachedWriteTokens;
  return (input * tokens.inputTokens + cached + output * tokens.outputTokens) / PER;
}

function listed(providerApiUrl: string | undefined, model: string, tokens: Tokens): number | undefined {
  if (model.length > MODEL_CHARS) return undefined;
  const { calcPrice, findProvider } = priceList();
  const usage = {
    input_tokens: allInput(tokens),
    cache_read_tokens: tokens.cachedReadTokens,
    cache_write_tokens: tokens.cachedWriteTokens,
    output_tokens: tokens.outputTokens,
  };
  // A seller that the list knows has prices of its own. Any other is taken to pass on the maker's.
  const isKnown = providerApiUrl !== undefined && findProvider({ providerApiUrl }) !== undefined;
  try {
    const found = isKnown
      ? calcPrice(usage, model, { providerApiUrl })
      : calcPrice(usage, model.slice(model.lastIndexOf("/") + 1));
    return found?.total_price;
  } catch {
    // It throws where a model is priced by units that are not counted here.
    return undefined;
  }
}
