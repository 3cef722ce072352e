import { addTokens, allInput, NO_TOKENS, type Tokens } from "./events.ts";
import { withCommas } from "./text.ts";

/** Costs are added up in billionths of a dollar, so that every sum of the same calls is the same number. */
const NANOS = 1e9;
const MOST_TOKENS = 2 ** 31;
const MOST_USD = 100_000;

/** What a `usage` event says. */
export type CountedCall = Tokens & { model?: string; costUsd?: number };

/** A sum of `usage` events. Runs, sessions and days are all counted as this. */
export interface Spending extends Tokens {
  costNanos: number;
  /** How many calls have a cost, and how many have none. */
  priced: number;
  unpriced: number;
}

export const NOTHING_SPENT: Readonly<Spending> = { ...NO_TOKENS, costNanos: 0, priced: 0, unpriced: 0 };

/** An agent or a provider reports these, so they may be anything. */
export function saneTokens(tokens: Tokens): Tokens {
  const sane = (count: number): number => (Number.isSafeInteger(count) && count > 0 ? Math.min(count, MOST_TOKENS) : 0);
  return {
    inputTokens: sane(tokens.inputTokens),
    outputTokens: sane(tokens.outputTokens),
    cachedReadTokens: sane(tokens.cachedReadTokens),
    cachedWriteTokens: sane(tokens.cachedWriteTokens),
  };
}

export function allTokens(tokens: Tokens): number {
  return allInput(tokens) + tokens.outputTokens;
}

export function spendingOf(call: CountedCall): Spending {
  const tokens = saneTokens(call);
  const { costUsd } = call;
  if (costUsd !== undefined) return { ...tokens, costNanos: toNanos(costUsd), priced: 1, unpriced: 0 };
  // A report of no tokens, as of a turn that called no model, leaves the sum as it is.
  return { ...tokens, costNanos: 0, priced: 0, unpriced: Number(allTokens(tokens) > 0) };
}

export function addSpending(sum: Spending, more: Spending): Spending {
  return {
    ...addTokens(sum, more),
    costNanos: sum.costNanos + more.costNanos,
    priced: sum.priced + more.priced,
    unpriced: sum.unpriced + more.unpriced,
  };
}

export function tokensIn(spending: Spending): Tokens {
  return addTokens(undefined, spending);
}

/** The whole cost, if every call has one. */
export function costOf(spending: Spending): number | null {
  return spending.priced > 0 && spending.unpriced === 0 ? knownCostOf(spending) : null;
}

export function knownCostOf({ costNanos }: Spending): number {
  return costNanos / NANOS;
}

export function roundCost(usd: number): number {
  return toNanos(usd) / NANOS;
}

function toNanos(usd: number): number {
  return Math.round(Math.min(usd, MOST_USD) * NANOS);
}

/** Cents, or two figures of a smaller amount. */
export function formatUsd(usd: number): string {
  if (usd > 0 && usd < 0.1) return `$${Number(usd.toPrecision(2)).toFixed(12).replace(/0+$/, "")}`;
  return `$${withCommas(usd.toFixed(2))}`;
}

/** The tilde marks it as an estimate. */
export function formatCost(usd: number): string {
  return `~${formatUsd(usd)}`;
}
