import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { parseJson } from "../core/json.ts";

/** A small JSON file of Gangway's own that it can do without. A missing or damaged one reads as nothing. */
export function readKept(file: string): unknown {
  try {
    return parseJson(readFileSync(file, "utf8"));
  } catch {
    return undefined;
  }
}

export function keep(file: string, value: unknown): void {
  replaceFile(file, JSON.stringify(value), 0o600);
}

/** No reader sees half a file, and a link at `file` is replaced and not followed. */
export function replaceFile(file: string, text: string, mode: number): void {
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  const draft = `${file}.${crypto.randomUUID()}`;
  writeFileSync(draft, text, { mode });
  renameSync(draft, file);
}
