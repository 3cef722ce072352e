import { isDeepStrictEqual } from "node:util";
import { configFile } from "../../config/folders.ts";
import { readSettings } from "../../config/load.ts";
import { Refusal } from "../../core/failure.ts";
import { LIMITS } from "../../core/limits.ts";
import { isInside } from "../../core/paths.ts";
import { recapOf } from "../../reports/recap.ts";
import { checkMaxCost } from "../../run/cost-meter.ts";
import { admitRequest, agentAndWords, currentConfig } from "../../sessions/opening.ts";
import { BUILD, fingerprintOf } from "../../sessions/warmth.ts";
import type { Guest } from "./guests.ts";
import type { Keeper } from "./keeper.ts";
import type { FollowUp, Welcome } from "./protocol.ts";

/**
 * Admits a command's prompt as that command would, with its variables and today's config. It refuses all that needs
 * a terminal, a warning, a wait or another agent, and the command then sees to that itself.
 */
export async function takeFollowUp(keeper: Keeper, guest: Guest, wish: FollowUp): Promise<Welcome> {
  const { sessions, name } = keeper;
  const { env, cwd, continues, options, keepsWarm } = wish;
  const { folders } = sessions.context;
  if (wish.build !== BUILD || !isDeepStrictEqual(wish.folders, folders) || keeper.isBusy) throw unfit();
  const found = await (continues ? sessions.lastIn(cwd) : sessions.require(name));
  if (found.name !== name || !isInside(cwd, found.workspace)) throw unfit();
  const settings = readSettings(configFile(folders));
  const config = await currentConfig(folders, settings);
  const [agent, ...words] = agentAndWords(config, wish.words, continues ? found : undefined);
  const asksForKey = [...config.providers.values(), ...config.mcpServers].some(
    (one) => "key" in one && one.key && "command" in one.key,
  );
  if (agent === undefined || words.length === 0 || asksForKey) throw unfit();

  const context = { ...sessions.context, env, config };
  const admission = await admitRequest(context, { ...wish.request, agent, session: name }, options);
  checkMaxCost(admission, options.policy?.maxCostUsd);
  guest.needs = fingerprintOf(context, admission, options.policy ?? {});
  if ((options.hasPerson && admission.project?.needsTrust) || !keeper.serves(guest)) throw unfit();
  const { wanted, notices } = admission;
  const visit = { wanted, options, rules: config.rules, notices, env, keys: [], keepsWarm, ports: [] };
  const { changed, lines } = await keeper.open(guest, visit, admission);
  if (changed.length > 0) throw unfit();

  const { key, workspace, lastSeq } = await sessions.require(name);
  const recap = continues && options.hasPerson ? await recapOf(sessions, found) : [];
  const patienceMs = config.leaseMs + LIMITS.commandMs;
  return { session: { name, key, workspace, lastSeq }, agent, words, recap, lines, patienceMs, settings };
}

function unfit(): Refusal {
  return new Refusal("The command must admit this request itself.");
}
