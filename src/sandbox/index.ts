import type { TierId } from "../core/selection.ts";
import { local } from "./local.ts";
import { namespace } from "./namespace.ts";
import type { Tier } from "./tier.ts";

export const tiers: Record<TierId, Tier> = { namespace, local };
