import type { Argument, Command, Option } from "commander";
import type { Shell } from "./completion-scripts.ts";
import { type Candidate, MOST_CANDIDATES, valuesOf } from "./completion-values.ts";
import { oneLine } from "./plain-text.ts";

const NOTE_CHARS = 70;

type Offer = "files" | "folders" | Candidate[];

/** Answers a shell's script, for a command line that ends at the cursor. `replaced` is the text that bash replaces. */
export async function complete(program: Command, shell: Shell, line: string, replaced: string): Promise<string> {
  const { words, quote } = split(line);
  const current = words.pop() ?? "";
  const offer = await offerFor(program, words.slice(words.findIndex((word) => !/^\w+=/.test(word)) + 1), current);
  if (typeof offer === "string") return `${offer}\n`;
  const fitting = offer.filter(({ value }) => value.startsWith(current) && !/\p{Cc}/u.test(value));
  // Bash breaks a word at = and : too, and puts a reply in place of the last part only.
  const kept = current.length - (split(quote + replaced).words.at(-1) ?? "").length;
  const lines = fitting.slice(0, MOST_CANDIDATES).map(({ value, note = "" }) => {
    if (shell === "bash") return quoted(value.slice(Math.max(0, kept)), quote);
    const [word, separator] = shell === "zsh" ? [value.replace(/[\\:]/g, "\\$&"), ":"] : [value, "\t"];
    return note ? word + separator + oneLine(note, NOTE_CHARS) : word;
  });
  return `${["words", ...lines].join("\n")}\n`;
}

/** The words of a line that may end inside one, with the quote that is open there. */
function split(line: string): { words: string[]; quote: string } {
  const words: string[] = [];
  let [word, quote, isBegun] = ["", "", false];
  for (let at = 0; at < line.length; at++) {
    const character = line[at] as string;
    if (!quote && /\s/.test(character)) {
      if (isBegun) words.push(word);
      [word, isBegun] = ["", false];
      continue;
    }
    isBegun = true;
    const escapes = character === "\\" && (!quote || (quote === '"' && /["\\$`]/.test(line[at + 1] ?? "")));
    if (escapes) word += line[++at] ?? "";
    else if (character === quote) quote = "";
    else if (!quote && /["']/.test(character)) quote = character;
    else word += character;
  }
  return { words: [...words, word], quote };
}

/** Bash inserts a reply as it is, and a session's name may be any text. */
function quoted(text: string, quote: string): string {
  if (quote === "'") return text.replaceAll("'", "'\\''");
  if (quote === '"') return text.replace(/["\\$`]/g, "\\$&").replaceAll("!", '"\\!"');
  return text.replace(/[^\w@%+=:,./\-\P{ASCII}]/gu, "\\$&");
}

async function offerFor(program: Command, before: string[], current: string): Promise<Offer> {
  let command = program;
  let [operands, isPastMark] = [0, false];
  let awaiting: Option | undefined;
  const optionOf = (word: string): Option | undefined =>
    command.options.find(({ long, short }) => word === long || word === short);
  for (const word of before) {
    const inner = operands === 0 && command.commands.find((one) => one.name() === word);
    if (awaiting) awaiting = undefined;
    else if (isPastMark || word === "--") isPastMark = true;
    else if (/^-./.test(word)) awaiting = optionOf(word)?.required ? optionOf(word) : undefined;
    else if (inner) command = inner;
    else if (word !== "help" || command.commands.length === 0) operands++;
  }
  if (awaiting) return offerOf(awaiting, current);
  if (isPastMark) return "files";

  const [lead, flag = ""] = /^(--[\w-]+)=/.exec(current) ?? [];
  if (lead) {
    const offer = await offerOf(optionOf(flag), current.slice(lead.length));
    return typeof offer === "string" ? offer : offer.map((one) => ({ ...one, value: lead + one.value }));
  }
  const help = command.createHelp();
  if (current.startsWith("-"))
    return help
      .visibleOptions(command)
      .flatMap(({ long, description }) => (long ? { value: long, note: description } : []));
  if (command.commands.length > 0 && operands === 0)
    return help.visibleCommands(command).map((one) => ({ value: one.name(), note: one.description() }));
  const last = command.registeredArguments.at(-1);
  // Where the usage has a `--`, the further words belong after that.
  const repeats = last?.variadic && !command.usage().includes("[-- ");
  return offerOf(command.registeredArguments[operands] ?? (repeats ? last : undefined), current);
}

/** What an argument or a flag takes is known from the name that its help gives it. */
async function offerOf(slot: Argument | Option | undefined, start: string): Promise<Offer> {
  if (!slot) return [];
  if (slot.argChoices) return slot.argChoices.map((value) => ({ value }));
  const names = `${slot.name()} ${"flags" in slot ? (/<(\w+)/.exec(slot.flags)?.[1] ?? "") : ""}`.split(" ");
  if (names.includes("folder")) return "folders";
  if (names.includes("file") || names.includes("path")) return "files";
  return valuesOf(names, start);
}
