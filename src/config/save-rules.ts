import { appendFileSync, existsSync, mkdirSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import { parse, stringify } from "smol-toml";
import { Refusal } from "../core/failure.ts";
import type { Rule } from "../core/rules.ts";
import { decodeText } from "../core/text.ts";

/** Appends, so that the user's comments and layout stay as they are. */
export function saveRules(file: string, rules: Rule[]): void {
  const addition = `\n${stringify({ rules }).trimEnd()}\n`;
  try {
    parse((existsSync(file) ? decodeText(readFileSync(file), file) : "") + addition);
  } catch {
    throw new Refusal(`${file} cannot take a [[rules]] table at its end. Add this yourself:${addition}`);
  }
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  appendFileSync(file, addition, { mode: 0o600 });
}
