import { readFileSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { LIMITS } from "../core/limits.ts";
import { expandHome } from "../core/paths.ts";

const MAX_FILES = 50;
const LINE = /^\s*(?:\[([\w-]+)(?:"(?:\\.|[^"\\])*"|[^\]"])*\])?\s*(?:([\w-]+)\s*(?:=(.*))?)?/;
/** A value up to its comment. */
const VALUE = /^(?:"(?:\\.|[^"\\])*"|\\.|[^"\\#;])*/;

/** Some git config files and all that they include, under any condition. */
export class GitConfig {
  /** The included files, whether or not they exist. */
  readonly included: string[] = [];
  readonly #entries: { key: string; value: string }[] = [];

  constructor(files: string[], userHome: string) {
    const queue = [...files];
    for (const file of queue) {
      const entries = entriesIn(file);
      for (const entry of entries) this.#entries.push(entry);
      for (const { value } of entries.filter(({ key }) => /^include(if)?\.path$/.test(key))) {
        const path = resolve(dirname(file), expandHome(value, userHome));
        if (queue.includes(path) || queue.length >= MAX_FILES) continue;
        queue.push(path);
        this.included.push(path);
      }
    }
  }

  /** For `section.name` in lower case, in any subsection. */
  values(key: string): string[] {
    return this.#entries.flatMap((entry) => (entry.key === key && entry.value) || []);
  }
}

function entriesIn(file: string): { key: string; value: string }[] {
  let section = "";
  return textOf(file)
    .split(/\r?\n/)
    .flatMap((line) => {
      const [, header, name, written = "true"] = LINE.exec(line) ?? [];
      section = header ?? section;
      const value = (VALUE.exec(written)?.[0] ?? "").trim().replace(/\\(.)|"/g, "$1");
      return name ? { key: `${section}.${name}`.toLowerCase(), value } : [];
    });
}

function textOf(file: string): string {
  try {
    const entry = statSync(file);
    return entry.isFile() && entry.size < LIMITS.settingsBytes ? readFileSync(file, "utf8") : "";
  } catch {
    // What the user cannot read, the user's git cannot either.
    return "";
  }
}
