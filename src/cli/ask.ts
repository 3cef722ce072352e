import { openSync } from "node:fs";
import { ReadStream, WriteStream } from "node:tty";
import { confirm } from "@clack/prompts";
import { structuredPatch } from "diff";
import type { PermissionOption, ToolCall } from "../core/events.ts";
import { type Answer, optionFor } from "../core/permissions.ts";
import { commandOf, type Diff, diffsOf } from "../core/tool-call.ts";
import { spelledOut } from "./plain-text.ts";
import { paint, type Style } from "./screen.ts";

const DIFF_MS = 1000;
const DIFF_STYLES: Record<string, Style> = { "+": "green", "-": "red", "@": "cyan" };

/** Shows a call in full and asks the person at the terminal. Gives no answer on Ctrl-C, or once `moot` fires. */
export async function ask(call: ToolCall, options: PermissionOption[], moot: AbortSignal): Promise<Answer | undefined> {
  // The terminal itself, because stdin may have carried the prompt and stdout may be a pipe.
  const input = new ReadStream(openSync("/dev/tty", "r"));
  const output = new WriteStream(openSync("/dev/tty", "w"));
  try {
    output.write(
      `${describe(call)
        .map(([line, style]) => paint(output, style, spelledOut(line)))
        .join("\n")}\n`,
    );
    const grant: Answer = optionFor("allow", options) || !optionFor("allow_always", options) ? "allow" : "allow_always";
    const message =
      grant === "allow" ? "Allow this once?" : "Allow this and all calls like it? The agent offers no less.";
    // "No" comes first, so that an Enter which was typed ahead allows nothing.
    const reply = await confirm({ message, initialValue: false, input, output, signal: moot });
    return typeof reply === "boolean" ? (reply ? grant : "deny") : undefined;
  } finally {
    input.destroy();
    output.destroy();
  }
}

function describe(call: ToolCall): [string, Style?][] {
  const command = commandOf(call);
  const diffs = diffsOf(call);
  const input = JSON.stringify(call.rawInput ?? {}, undefined, 2);
  const lines: [string, Style?][] = [
    [`The agent asks to ${command ? "run" : `use: ${call.title ?? call.kind ?? "a tool"}`}`, "yellow"],
  ];
  if (command) lines.push([`$ ${command}`, "bold"]);
  else if (diffs.length === 0)
    lines.push([input === "{}" ? (call.locations ?? []).map(({ path }) => path).join("\n") : input]);
  return [...lines, ...diffs.flatMap(patchLines)];
}

function patchLines({ path, oldText, newText }: Diff): [string, Style?][] {
  const patch = structuredPatch(path, path, oldText, newText, "", "", { context: 3, timeout: DIFF_MS });
  const whole = (sign: string, text: string): string[] => text.split("\n").map((line) => sign + line);
  // No line numbers: some agents give only the changed fragment.
  const lines = patch
    ? patch.hunks.flatMap((hunk) => ["@@", ...hunk.lines.filter((line) => !line.startsWith("\\"))])
    : [...whole("-", oldText), ...whole("+", newText)];
  return [
    [path, "bold"],
    ...lines.map((line): [string, Style?] => [line.replace(/\r$/, ""), DIFF_STYLES[line[0] ?? ""]]),
  ];
}
