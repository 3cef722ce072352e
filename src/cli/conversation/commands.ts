import type { AutocompleteItem } from "@earendil-works/pi-tui";
import { formatUsd } from "../../core/cost.ts";
import { allInput } from "../../core/events.ts";
import { Refusal } from "../../core/failure.ts";
import { textAt } from "../../core/json.ts";
import { parsePortPair } from "../../core/ports.ts";
import { agentId, type Menu } from "../../core/selection.ts";
import { wordsIn } from "../../core/slash-choice.ts";
import { withCommas } from "../../core/text.ts";
import type { SessionApi } from "../../sessions/api.ts";
import { DEFAULT_MODEL, installedModels, modelsOf } from "../../setup/models.ts";
import type { Output } from "../render.ts";
import type { Tally } from "./past.ts";
import type { Seat, SeatChoice, SeatState } from "./seat.ts";

const KEYS = [
  ["Enter", "Send. During a turn, steer it"],
  ["Ctrl-J", "A new line; also Alt-Enter, or \\ and Enter"],
  ["Esc", "Interrupt"],
  ["Up, Down", "Earlier messages"],
  ["@FILE", "Name a file, or attach an image"],
  ["!COMMAND", "Run it in the sandbox"],
  ["Ctrl-C", "Clear the text, interrupt, or leave"],
  ["Ctrl-D", "Leave, once the turn has ended"],
];
const DETACH = ["Ctrl-\\", "Detach, and let the run go on"];

/** What a command may use of its conversation. */
export interface CommandScene {
  sessions: SessionApi;
  seat: Seat;
  tally: Tally;
  output: Pick<Output, "line">;
  state(): SeatState;
  /** Leaves the terminal to something that prints or asks by itself. */
  aside(work: () => Promise<unknown>): Promise<void>;
  /** Begins the next message, and lists what can follow. */
  offer(text: string): void;
  leave(): void;
}

interface OwnCommand {
  description: string;
  /** Absent if the command is sent like a message. */
  run?(scene: CommandScene, argument: string, text: string): Promise<void> | void;
}

const changing: OwnCommand["run"] = async ({ sessions, seat, aside }, _, text) => {
  const { typedCommand } = await import("../change-commands.ts");
  await aside(() => typedCommand(sessions, seat.name, text));
};

const OWN = new Map<string, OwnCommand>([
  ["help", { description: "These keys and commands", run: help }],
  ["diff", { description: "What the runs have changed", run: changing }],
  ["undo", { description: "Take back the last change", run: changing }],
  ["redo", { description: "Take back the last undo", run: changing }],
  ["apply", { description: "Merge a draft into the folder", run: apply }],
  ["publish", { description: "Open a port of the sandbox: [HOST_PORT:]PORT", run: publish }],
  ["model", { description: "Change the model", run: choosing("model") }],
  ["effort", { description: "Change the reasoning effort", run: choosing("effort") }],
  ["mode", { description: "Change the agent's mode", run: choosing("mode") }],
  ["agent", { description: "Hand over to another agent", run: choosing("agent") }],
  ["cost", { description: "Tokens, and the estimated cost", run: cost }],
  ["clear", { description: "Forget the conversation so far" }],
  ["exit", { description: "Leave", run: ({ leave }) => leave() }],
]);

/** What carries out one of Gangway's own commands. Nothing for any other text, which is the agent's. */
export function ownCommandIn(text: string): ((scene: CommandScene) => Promise<void> | void) | undefined {
  const [, name = "", argument = ""] = /^\/(\w+)(?:\s+(.*))?$/s.exec(text) ?? [];
  const run = OWN.get(name === "quit" ? "exit" : name)?.run;
  return run && ((scene) => run(scene, argument, text));
}

export function listCommands({ tally, state }: Pick<CommandScene, "tally" | "state">): AutocompleteItem[] {
  const own = [...OWN].filter(([name]) => name !== "apply" || state().selection.draft);
  const all = [...own.map(([name, { description }]) => ({ name, description })), ...agentsOwn(tally)];
  return all.map(({ name, description }) => ({ value: `/${name}`, label: `/${name}`, description }));
}

function agentsOwn({ commands }: Tally): { name: string; description?: string }[] {
  return commands
    .map((command) => ({ name: textAt(command, "name") ?? "", description: textAt(command, "description") }))
    .filter(({ name }) => name && !OWN.has(name) && !/^log(in|out)$/.test(name));
}

/** The current one first. */
export function choicesFor(scene: Pick<CommandScene, "sessions" | "state">, command: string): AutocompleteItem[] {
  const { current, items = [] } = menuFor(scene, command) ?? {};
  const sorted = items.toSorted((a, b) => Number(b.id === current) - Number(a.id === current));
  return sorted.map(({ id, name, description }) => ({
    value: id,
    label: id,
    description: [id === current && "now", name !== id && name, description].filter(Boolean).join(" · "),
  }));
}

function menuFor({ sessions, state }: Pick<CommandScene, "sessions" | "state">, setting: string): Menu | undefined {
  const { context } = sessions;
  const { selection, menus } = state();
  if (setting === "mode" || setting === "effort") return menus[setting];
  if (setting === "agent") {
    const items = installedModels(context).map(({ agent, title }) => ({ id: agent, name: title }));
    return { current: selection.agent, items };
  }
  const row = setting === "model" && context.config.catalog.get(selection.agent);
  if (!row) return undefined;
  // What an agent lists by itself is not what a provider offers.
  const items = (!selection.provider && menus.model?.items) || modelsOf(context, row, selection.provider).models;
  return { current: selection.model ?? menus.model?.current, items };
}

function choosing(setting: keyof SeatChoice): OwnCommand["run"] {
  return async (scene, argument) => {
    const { seat, output, tally } = scene;
    const menu = menuFor(scene, setting);
    if (!argument) {
      const others = menu?.items.filter(({ id }) => id !== menu.current) ?? [];
      const rest = others.length > 0 ? "" : ` No other is listed.`;
      output.line([`The ${setting} is ${menu?.current ?? "the default"}.${rest}`, "dim"]);
      if (others.length > 0) scene.offer(`/${setting} `);
      return;
    }
    const isDefault =
      argument === DEFAULT_MODEL && !scene.state().menus[setting as "model"]?.items.some(({ id }) => id === argument);
    const value = setting === "agent" ? agentId(argument) : isDefault ? "" : argument;
    const { selection, isRunOpen } = await seat.state();
    const { commands } = tally;
    // An effort belongs to its model.
    await seat.choose({ [setting]: value, ...(setting === "model" && value !== selection.model && { effort: "" }) });
    if (setting === "agent" && value !== selection.agent && tally.commands === commands) tally.forgetAgent();
    const when = isRunOpen && setting !== "mode" ? " from the next run" : " now";
    output.line([`The ${setting} is ${argument}${when}.`, "dim"]);
  };
}

function help(scene: CommandScene): void {
  const { output, seat, tally } = scene;
  const theirs = agentsOwn(tally).map(({ name }) => `/${name}`);
  const own = listCommands(scene).filter(({ value }) => !theirs.includes(value));
  const rows = [
    ...KEYS,
    ...(seat.detach ? [DETACH] : []),
    ...own.map(({ value, description }) => [value, description]),
  ];
  for (const [name = "", description = ""] of rows) output.line([name.padEnd(8), "cyan"], [description]);
  if (theirs.length > 0) output.line(["The agent's own:", "dim"], [theirs.join(" ")]);
}

function cost({ tally, output }: CommandScene): void {
  const { runs, tokens, costUsd, unpriced } = tally;
  const used = tokens
    ? `${withCommas(allInput(tokens))} tokens in (${withCommas(tokens.cachedReadTokens)} from a cache), ${withCommas(tokens.outputTokens)} out`
    : "no tokens reported";
  output.line([`${runs} ${runs === 1 ? "run" : "runs"} · ${used}`]);
  if (costUsd === undefined) {
    if (tokens) output.line(["The cost is not known: the model has no price.", "dim"]);
    return;
  }
  const left = unpriced > 0 ? ` It leaves out ${unpriced} ${unpriced === 1 ? "run" : "runs"} with no known price.` : "";
  output.line(
    [`About ${formatUsd(costUsd)}.`],
    [`That is an estimate from a price list, and not a bill.${left}`, "dim"],
  );
}

async function apply({ sessions, seat, aside }: CommandScene, argument: string): Promise<void> {
  const words = wordsIn(argument);
  const at = words.indexOf("--branch");
  const branch = at < 0 ? undefined : words.splice(at, 2)[1];
  if (at >= 0 && !branch) throw new Refusal("--branch needs a name.");
  const paths = words.filter((word) => word !== "--dry-run" && word !== "--");
  const unknown = paths.find((word) => word.startsWith("--"));
  if (unknown) throw new Refusal(`/apply does not take ${unknown}.`);
  const { applyCommand } = await import("../draft-commands.ts");
  const flags = { branch, dryRun: words.includes("--dry-run") };
  await aside(() => applyCommand(sessions, { session: seat.name, paths }, flags));
}

async function publish({ seat, output }: CommandScene, argument: string): Promise<void> {
  for (const line of await seat.publish([parsePortPair(argument)])) output.line([line, "cyan"]);
}
