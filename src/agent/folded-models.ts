import type { AgentRow } from "../catalog/row.ts";
import { Refusal } from "../core/failure.ts";
import type { Menus } from "../core/selection.ts";
import type { Offers } from "./offers.ts";

export interface FoldedModels {
  menus: Menus;
  /** The agent's id for a model at an effort. Either may be left as it is. */
  idFor(model: string | undefined, effort: string | undefined): string | undefined;
}

/** For an agent that lists each model once for every effort: the same list, as models that have efforts. */
export function foldedModels(row: AgentRow, offers: Offers): FoldedModels | undefined {
  const suffix = row.quirks?.effortInModelId;
  const menu = offers.menu("model");
  if (!suffix || !menu || offers.menu("effort")) return undefined;
  const split = (id: string): { id: string; family: string; effort?: string } => ({
    id,
    family: id.replace(suffix, ""),
    effort: suffix.exec(id)?.[1],
  });
  const all = menu.items.map((item) => ({ ...split(item.id), name: item.name }));
  const current = menu.current === undefined ? undefined : split(menu.current);
  const effortsOf = (family: string | undefined): string[] =>
    all.flatMap((one) => (one.family === family && one.effort ? one.effort : []));
  const families = all
    .filter((one, at) => all.findIndex((other) => other.family === one.family) === at)
    .map(({ family, effort, name }) => ({
      id: family,
      name: effort ? name.replace(new RegExp(`[ (-]+${effort}\\)?$`, "i"), "") : name,
    }));
  const efforts = effortsOf(current?.family).map((id) => ({ id, name: id }));
  return {
    menus: {
      model: { current: current?.family, items: families },
      effort: efforts.length > 0 ? { current: current?.effort, items: efforts } : undefined,
    },
    idFor(model, effort): string | undefined {
      const wanted = model ? split(model) : current;
      const members = all.filter((one) => one.family === wanted?.family);
      if (!effort) {
        const exact = members.find((one) => one.id === model);
        return model && (exact ?? members.find((one) => one.effort === current?.effort) ?? members[0] ?? wanted)?.id;
      }
      const chosen = members.find((one) => one.effort === effort);
      if (chosen || members.length === 0) return chosen?.id ?? model;
      const offered = effortsOf(wanted?.family).join(", ") || "none";
      throw new Refusal(`${row.title} does not offer the effort "${effort}" for ${wanted?.family}. It has: ${offered}`);
    },
  };
}
