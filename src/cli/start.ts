#!/usr/bin/env node
// The `gangway` command.
import { foldersFor } from "../config/folders.ts";
import { loadCached } from "./code-cache.ts";
import { keepHeapSmall } from "./small-heap.ts";

const [, , command = ""] = process.argv;
// These start agents, so somebody waits for them. All the others share a cache.
const isPerAgent = command === "run" || command === "acp";
if (isPerAgent) keepHeapSmall();
loadCached("./main.js", foldersFor(process.env).data, isPerAgent ? command : "other");
