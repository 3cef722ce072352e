export const ACTIONS = ["allow", "ask", "deny"] as const;
export type Action = (typeof ACTIONS)[number];

export const TOOL_KINDS = [
  ...(["read", "edit", "delete", "move", "search", "execute"] as const),
  ...(["think", "fetch", "switch_mode", "other"] as const),
] as const;

export const RULE_FIELDS = ["kind", "command", "path", "mcp", "host"] as const;

/** A rule matches where all of its fields do. */
export interface Rule extends Partial<Record<(typeof RULE_FIELDS)[number], string>> {
  action: Action;
  /** It holds only in this workspace, and in those below it. */
  workspace?: string;
}

export function describeRule(rule: Rule): string {
  const fields = RULE_FIELDS.flatMap((name) => (rule[name] ? `${name} "${rule[name]}"` : []));
  return `${rule.action} ${fields.join(", ")}`;
}

export function restricts(rules: readonly Rule[]): boolean {
  return rules.some(({ action, host }) => action !== "allow" && !host);
}
