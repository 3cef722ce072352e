// Writes the manual's lists of commands and settings, from the help and from the config's schema.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Command, Option } from "commander";
import { type Json, ROOT } from "./world.ts";

const GENERATED = /(?<=^<!-- Written by `npm run generate` -->\n).*?(?=^<!-- End -->$)/ms;

/** The page, with this text between its two marks. */
export function pageWith(file: string, blocks: string[]): string {
  const page = readFileSync(join(ROOT, file), "utf8");
  if (!GENERATED.test(page)) throw new Error(`${file} has lost the marks around its generated part.`);
  return page.replace(GENERATED, () => `\n${blocks.filter(Boolean).join("\n\n")}\n\n`);
}

const code = (text: string) => `\`${text}\``;
const sentence = (text: string) => `${text[0]?.toUpperCase()}${text.slice(1)}.`;

export function commandBlocks(program: Command): string[] {
  const help = program.createHelp();
  const below = (command: Command) => help.visibleCommands(command).filter((one) => one.name() !== "help");
  const described = new Set<string>();
  const flagOf = ({ flags, argChoices }: Option) =>
    code(argChoices ? flags.replace(/<.*>/, argChoices.join("|")) : flags);
  const lineOf = (option: Option) => {
    const usual = option.defaultValue === undefined ? "" : ` (default: ${option.defaultValue})`;
    return `- ${flagOf(option)}: ${option.description}${usual}`;
  };

  function blocksOf(command: Command, path: string): string[] {
    const name = `${path} ${command.name()}`;
    const inner = below(command).flatMap((one) => blocksOf(one, name));
    if (inner.length > 0 && command.options.length === 0) return inner;
    const usage = command.usage().replace(/\[options\] ?| ?\[command\]$/g, "");
    // The page's head explains `--json`, and that a session may be left out.
    const [json, options] = [true, false].map((isJson) =>
      command.options.filter(({ long }) => (long === "--json") === isJson),
    );
    const known = options.filter((option) => described.has(lineOf(option)));
    const repeated = known.length > 2 ? known : [];
    const lines = [
      ...command.registeredArguments
        .filter(({ description }) => description && description !== "default: this folder's last session")
        .map((one) => `- ${code(one.name())}: ${one.description.replace(/^default:/, "by default,")}`),
      ...options.filter((option) => !repeated.includes(option)).map(lineOf),
      ...(repeated.length > 0 ? [`- ${repeated.map(({ long = "" }) => code(long)).join(", ")}: as above`] : []),
    ];
    for (const option of options) described.add(lineOf(option));
    const choices = command.registeredArguments[0]?.argChoices?.join("|");
    const synopsis = [name, ...json.map(() => "[--json]"), choices ?? usage].filter(Boolean).join(" ");
    return [`**${code(synopsis)}**: ${sentence(command.description())}`, lines.join("\n"), ...inner];
  }

  return below(program).flatMap((command, at, all) => [
    command.helpGroup() === all[at - 1]?.helpGroup() ? "" : `## ${command.helpGroup().replace(/:$/, "")}`,
    ...blocksOf(command, program.name()),
  ]);
}

/** The keys of a table, of each table in a list, or of each table with a name of the user's. */
function tableOf(setting: Json): Json | undefined {
  return [setting, setting.items, setting.additionalProperties].find((one) => one?.properties)?.properties;
}

function settingLines(settings: Json, prefix = ""): string[] {
  return Object.entries<Json>(settings).flatMap(([key, setting]) => {
    if (!setting.description) throw new Error(`${prefix}${key} has no description in src/config/schema.ts.`);
    const inner = tableOf(setting);
    const values = (setting.enum ?? setting.items?.enum)?.map(code).join(", ");
    const notes = [values, "default" in setting && `default ${code(setting.default)}`].filter(Boolean).join("; ");
    const name = inner ? `${key}."MODEL"` : key;
    const line = `${prefix}- ${code(name)}${notes && ` (${notes})`}: ${setting.description}`;
    return [line, ...(inner ? settingLines(inner, `${prefix}  `) : [])];
  });
}

export function settingBlocks(schema: Json): string[] {
  const all = Object.entries<Json>(schema.properties);
  const plain = Object.fromEntries(all.filter(([, setting]) => !tableOf(setting)));
  return [
    "## Settings",
    "These go above the first table.",
    settingLines(plain).join("\n"),
    ...all.flatMap(([key, setting]) => {
      const inner = tableOf(setting);
      if (!inner) return [];
      const header = setting.items ? `[[${key}]]` : setting.properties ? `[${key}]` : `[${key}.NAME]`;
      return [`### ${code(header)}`, setting.description, settingLines(inner).join("\n")];
    }),
  ];
}
