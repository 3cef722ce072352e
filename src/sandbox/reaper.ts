// The program that a launch's watchdog becomes when Gangway has died: reaper ID [TIER SETTINGS]
import type { TierId } from "../core/selection.ts";
import { tiers } from "./index.ts";

const [id, tier = "local", settings = "{}"] = process.argv.slice(2);
if (id) void tiers[tier as TierId].reap(id, { ...JSON.parse(settings), env: process.env });
