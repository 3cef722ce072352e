#!/usr/bin/env node
// The `gangway` command.
import { foldersFor } from "../config/folders.ts";
import { loadCached } from "./code-cache.ts";
import { collectRarely, keepHeapSmall } from "./heap.ts";

const [, , command = ""] = process.argv;
// Each of these has a cache of its own. All the others share one.
const tune = new Map([
  ["run", keepHeapSmall],
  ["acp", keepHeapSmall],
  ["serve", collectRarely],
]).get(command);
tune?.();
loadCached("./main.js", foldersFor(process.env).data, tune ? command : "other");
