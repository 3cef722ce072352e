import { fstatSync } from "node:fs";
import { Refusal } from "../core/failure.ts";
import { formatBytes, LIMITS } from "../core/limits.ts";
import { decodeText } from "../core/text.ts";
import type { Screen } from "./screen.ts";

/** The prompt from the arguments, where `-` stands for stdin. With no argument it is all on stdin. */
export async function readPrompt(words: string[], screen: Screen): Promise<string> {
  if (words.length > 0 && !words.includes("-")) {
    // Reading it anyway would hang wherever stdin is a pipe that nobody closes.
    const stdin = fstatSync(0);
    if (stdin.isFIFO() || (stdin.isFile() && stdin.size > 0)) {
      screen.line(["! stdin is not part of the prompt. To add it, end the command with -", "yellow"]);
    }
    return words.join(" ");
  }
  const pieces: Buffer[] = [];
  let bytes = 0;
  for await (const piece of process.stdin) {
    bytes += piece.length;
    if (bytes > LIMITS.promptBytes)
      throw new Refusal(`The prompt is longer than the limit of ${formatBytes(LIMITS.promptBytes)}.`);
    pieces.push(piece);
  }
  const piped = decodeText(Buffer.concat(pieces), "The prompt on stdin").trimEnd();
  const at = words.indexOf("-");
  return [words.slice(0, Math.max(at, 0)).join(" "), piped, words.slice(at + 1).join(" ")].filter(Boolean).join("\n\n");
}
