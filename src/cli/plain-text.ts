import { stripVTControlCharacters } from "node:util";

const CONTROL = /\r(?!\n)|[^\P{Cc}\n\r\t]/gu;
const INVISIBLE = /[^\P{Cc}\n\t]|[\p{Cf}\p{Zl}\p{Zp}]/gu;
// What the next piece may complete: an escape sequence, a CRLF or a surrogate pair.
// biome-ignore lint/suspicious/noControlCharactersInRegex: escape sequences are what it looks for
const UNFINISHED = /(?:\x1b(?:\[[0-9;?]{0,32}|\][^\x07\x1b\n]{0,256}\x1b?)?|\r|[\ud800-\udbff])$/;
const LONGEST_UNFINISHED = 260;

function escaped(character: string): string {
  return [...Array(character.length).keys()]
    .map((at) => `\\u${character.charCodeAt(at).toString(16).padStart(4, "0")}`)
    .join("");
}

/** Text with nothing left in it that a terminal would obey. */
export function plain(text: string): string {
  return stripVTControlCharacters(text).replace(CONTROL, "");
}

/** For what a person must judge: hidden characters are spelled out, because dropping them could hide part of a command. */
export function spelledOut(text: string): string {
  return text.replace(INVISIBLE, escaped);
}

export function oneLine(text: string, maxChars: number): string {
  const line = plain(text.slice(0, maxChars * 4))
    .trim()
    .replace(/\s+/g, " ");
  return line.length > maxChars ? `${line.slice(0, maxChars - 1)}…` : line;
}

/** JSON leaves DEL and the C1 controls as they are, and terminals obey those too. */
export function jsonLine(value: unknown): string {
  return `${JSON.stringify(value).replace(/[\x7f-\x9f\u2028\u2029]/g, escaped)}\n`;
}

/** `plain` for text that arrives in pieces. */
export class PlainStream {
  #held = "";

  push(piece: string): string {
    const text = this.#held + piece;
    this.#held = UNFINISHED.exec(text.slice(-LONGEST_UNFINISHED))?.[0] ?? "";
    return plain(text.slice(0, text.length - this.#held.length));
  }

  end(): string {
    const rest = plain(this.#held);
    this.#held = "";
    return rest;
  }
}
