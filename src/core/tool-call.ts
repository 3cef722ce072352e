import type { ToolCall } from "./events.ts";
import { field, textAt } from "./json.ts";

export interface Diff {
  path: string;
  oldText: string;
  newText: string;
}

/** The shell command of a call, where the agent gives one. */
export function commandOf(call: ToolCall): string | undefined {
  const command = field(call.rawInput, "command") ?? field(call.rawInput, "cmd");
  if (Array.isArray(command)) return command.map(quoteWord).join(" ");
  if (typeof command === "string") return command;
  // Gemini gives no input, and titles the call with its command.
  return call.kind === "execute" && call.rawInput === undefined ? call.title : undefined;
}

export function diffsOf(call: ToolCall): Diff[] {
  return (call.content ?? [])
    .filter((item) => item.type === "diff")
    .map((item) => ({
      path: textAt(item, "path") ?? "",
      oldText: textAt(item, "oldText") ?? "",
      newText: textAt(item, "newText") ?? "",
    }));
}

export function resultOf(call: ToolCall): string {
  const shown = (call.content ?? []).flatMap((item) => textAt(item, "content", "text") ?? []).join("\n");
  if (shown || call.rawOutput === undefined) return shown;
  return typeof call.rawOutput === "string" ? call.rawOutput : JSON.stringify(call.rawOutput);
}

export function labelOf(call: ToolCall): string {
  return commandOf(call) ?? call.title ?? call.kind ?? "tool call";
}

export function isFinished(call: ToolCall): boolean {
  return call.status === "completed" || call.status === "failed";
}

/** Quotes one word for a POSIX shell. */
export function quoteWord(word: unknown): string {
  const text = String(word);
  return /^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}
