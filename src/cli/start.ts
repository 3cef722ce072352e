#!/usr/bin/env node
// The `gangway` command.
import { foldersFor } from "../config/folders.ts";
import { loadCached } from "./code-cache.ts";
import { RARE_COLLECTION, SMALL_HEAP } from "./heap.ts";

const [, , command = ""] = process.argv;
// Each of these has a cache of its own. All the others share one.
const flags = new Map([
  ["run", SMALL_HEAP],
  ["hold", SMALL_HEAP],
  ["acp", SMALL_HEAP],
  ["serve", RARE_COLLECTION],
]).get(command);
// Node's warnings are for whoever works on Gangway, or runs it as a service.
const wantsWarnings = /^(serve|worker)$/.test(command) || process.env.NODE_OPTIONS?.includes("--trace-warnings");
if (!wantsWarnings) process.removeAllListeners("warning");
loadCached("./main.js", foldersFor(process.env).data, flags ? command : "other", flags);
