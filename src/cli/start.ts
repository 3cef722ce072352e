#!/usr/bin/env node
// The `gangway` command.
import { foldersFor } from "../config/folders.ts";
import { loadCached } from "./code-cache.ts";

const command = process.argv[2];
// The other commands need little beyond a run's code, and would store less of it.
const name = command === "acp" ? command : "run";
loadCached("./main.js", foldersFor(process.env).data, name, command === name);
