import { type Command, InvalidArgumentError, Option } from "commander";
import { Refusal } from "../core/failure.ts";
import { HOST_FORMS, isHostPattern } from "../core/hosts.ts";
import { parseMount } from "../core/mounts.ts";
import { APPROVALS, type Approval } from "../core/permissions.ts";
import type { SessionRequest } from "../core/request.ts";
import { type Action, RULE_FIELDS, type Rule, TOOL_KINDS } from "../core/rules.ts";
import { NETWORKS, type Network, TIERS, type TierId } from "../core/selection.ts";
import type { OpenOptions } from "../sessions/opening.ts";

export interface SelectionFlags {
  model?: string;
  effort?: string;
  mode?: string;
  provider?: string;
  sandbox?: TierId;
  network?: Network;
  allowHost?: string[];
  mcp?: boolean;
  anyWorkspace?: boolean;
  draft?: boolean;
  instructions?: string;
  mount?: string[];
  env?: string[];
  timeout?: number;
  maxCost?: number;
  approve?: Approval;
  deny?: Rule[];
  ask?: Rule[];
}

export interface RunFlags extends SelectionFlags {
  session?: string;
  continue?: boolean;
  cwd?: string;
  json?: boolean;
  image?: string[];
  detach?: boolean;
  keepWarm?: boolean;
  publish?: string[];
}

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function seconds(value: string): number {
  if (/^\d*\.?\d+$/.test(value) && Number(value) > 0) return Number(value);
  throw new InvalidArgumentError("Give a number of seconds above 0.");
}

function dollars(value: string): number {
  const amount = Number(/^\$?(\d*\.?\d+)$/.exec(value)?.[1]);
  if (amount > 0 && Number.isFinite(amount)) return amount;
  throw new InvalidArgumentError("Give a number of US dollars above 0, such as 2.50.");
}

export function wholeNumber(least: number, most: number): (value: string) => number {
  return (value) => {
    if (/^\d+$/.test(value) && Number(value) >= least && Number(value) <= most) return Number(value);
    throw new InvalidArgumentError(`Give a whole number from ${least} to ${most}.`);
  };
}

export function days(value: string): number {
  if (/^\d*\.?\d+$/.test(value)) return Number(value);
  throw new InvalidArgumentError("Give a number of days.");
}

function ruleOf(action: Action): (spec: string, earlier?: Rule[]) => Rule[] {
  return (spec, earlier = []) => {
    const [, name = "", value = ""] = /^(\w+)=(.+)$/s.exec(spec) ?? [];
    if (!RULE_FIELDS.some((field) => field === name)) {
      throw new InvalidArgumentError(`Write FIELD=VALUE, where FIELD is one of ${RULE_FIELDS.join(", ")}.`);
    }
    if (name === "kind" && !TOOL_KINDS.some((kind) => kind === value)) {
      throw new InvalidArgumentError(`The kinds are ${TOOL_KINDS.join(", ")}.`);
    }
    if (name === "host" && !isHostPattern(value)) throw new InvalidArgumentError(`Write a host like ${HOST_FORMS}.`);
    return [...earlier, { action, [name]: value }];
  };
}

export function sandboxOption(usual: string = "namespace"): Option {
  return new Option("--sandbox <tier>", `where the agent runs (default: ${usual})`).choices(TIERS);
}

export function addSelectionFlags(command: Command): Command {
  command
    .option("--model <id>", "use exactly this model")
    .option("--effort <level>", "how hard the model reasons")
    .option("--mode <id>", "one of the agent's modes, such as plan")
    .option("--provider <name>", 'a provider from config.toml, or "own" for the agent\'s own login')
    .addOption(sandboxOption())
    .option("--no-mcp", "give the agent no MCP server")
    .option("--any-workspace", "allow a workspace that contains your home folder")
    .option("--instructions <text>", "add this to the agent's system prompt")
    .option("--timeout <seconds>", "the time limit of a run", seconds)
    .option("--max-cost <dollars>", "end a run once its estimated cost reaches this", dollars);
  return addRuleFlags(addReachFlags(command));
}

export function addReachFlags(command: Command): Command {
  return command
    .addOption(new Option("--network <policy>", "what the sandbox may reach (default: ask)").choices(NETWORKS))
    .option("--allow-host <host[:port]>", "let the sandbox reach this host (repeatable)", collect)
    .option("--mount <path[:rw]>", "show a path in the sandbox, read-only unless :rw (repeatable)", collect)
    .option("--env <name[=value]>", "set a variable in the sandbox, or pass on one of yours (repeatable)", collect);
}

export function addRuleFlags(command: Command): Command {
  return command
    .addOption(
      new Option(
        "--approve <policy>",
        "how to answer permission requests (default: auto in a draft, or in a sandbox with a person present; else ask)",
      ).choices(APPROVALS),
    )
    .option("--deny <field=value>", "deny matching tool calls, such as command='git push' (repeatable)", ruleOf("deny"))
    .option(
      "--ask <field=value>",
      "ask a person about matching tool calls, such as kind=edit (repeatable)",
      ruleOf("ask"),
    );
}

export function optionsFrom(flags: SelectionFlags): OpenOptions {
  const { approve, deny = [], ask = [], timeout, network, allowHost: allowHosts, mcp } = flags;
  return {
    policy: { approve, rules: [...deny, ...ask], timeoutMs: timeout && timeout * 1000, maxCostUsd: flags.maxCost },
    launch: { network, allowHosts, withoutMcp: !mcp },
  };
}

/** `attended` is whether a person can be asked. */
export function terminalOptions(flags: SelectionFlags, attended: boolean): OpenOptions {
  return { ...optionsFrom(flags), origin: "terminal", isAttended: attended, hasPerson: attended, isWatched: attended };
}

export function requestFrom(flags: SelectionFlags): Omit<SessionRequest, "agent"> {
  const { model, effort, mode, provider, sandbox, instructions } = flags;
  const mounts = flags.mount?.map(parseMount);
  return {
    model,
    effort,
    mode,
    provider,
    sandbox,
    instructions,
    mounts,
    anyWorkspace: flags.anyWorkspace,
    draft: flags.draft,
    env: Object.fromEntries((flags.env ?? []).map(variable)),
  };
}

function variable(spec: string): [string, string] {
  const split = spec.indexOf("=");
  if (split !== -1) return [spec.slice(0, split), spec.slice(split + 1)];
  const value = process.env[spec];
  if (value === undefined)
    throw new Refusal(`--env ${spec} passes on a variable that is not set. Set it, or write --env ${spec}=VALUE.`);
  return [spec, value];
}
