import { Refusal } from "./failure.ts";

/** A file's bytes as text, without a byte-order mark and with plain newlines. */
export function decodeText(bytes: Uint8Array, source: string): string {
  const notUtf8 = (): Refusal => new Refusal(`${source} is not UTF-8 text. Save it as UTF-8.`);
  let text: string;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    throw notUtf8();
  }
  // UTF-16 with no byte-order mark is valid UTF-8, with a NUL beside every letter.
  if (text.includes("\0")) throw notUtf8();
  return text.replace(/\r\n?/g, "\n");
}

/** Cuts the middle out of long text, and says how much. */
export function shorten(text: string, maxChars: number): string {
  if (text.length <= maxChars) return text;
  const half = Math.floor(maxChars / 2);
  return `${text.slice(0, half)}\n[${text.length - 2 * half} characters left out]\n${text.slice(-half)}`;
}

export function formatSeconds(ms: number): string {
  return `${Number((ms / 1000).toFixed(1))} s`;
}

/** Characters that cannot be seen. A joiner is part of an emoji, and of words in some scripts. */
export const INVISIBLE = /(?!(?<=[^ -~])[\u200c\u200d][^ -~])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\ufffd]/u;

export function codeOf(character: string): string {
  return `U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}`;
}

export function formatSize(bytes: number): string {
  return bytes >= 2 ** 30 ? `${(bytes / 2 ** 30).toFixed(1)} GiB` : `${Math.ceil(bytes / 2 ** 20)} MiB`;
}

/** Groups thousands. The first use of `Intl` would add 20 ms to every run's last line. */
export function withCommas(number: number | string): string {
  return String(number).replace(/^\d+/, (whole) => whole.replace(/\B(?=(\d{3})+$)/g, ","));
}
