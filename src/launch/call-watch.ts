import type { AgentListener } from "../agent/agent.ts";
import type { AgentRow } from "../catalog/row.ts";
import type { ToolCall } from "../core/events.ts";
import { present } from "../core/json.ts";
import { LIMITS } from "../core/limits.ts";
import type { Site } from "../core/policy.ts";
import { recentMap } from "../core/recent.ts";
import { type Rule, restricts } from "../core/rules.ts";
import { commandOf, isFinished, labelOf } from "../core/tool-call.ts";

/**
 * Stands between an agent and its session, so that rules see what runs. It gives each call the input that the agent
 * has put only into words, and tells of a call that a rule denies and that the agent never asked about.
 */
export function watchingCalls(row: AgentRow, site: Site, rules: () => Rule[], listener: AgentListener): AgentListener {
  const asked = recentMap<true>(LIMITS.openToolCalls);
  const read = (call: ToolCall): ToolCall => ({ ...call, ...present({ rawInput: row.quirks?.inputOf?.(call) }) });
  const check = async (call: ToolCall): Promise<void> => {
    // For a notice, the title is evidence enough.
    const titled = call.kind === "execute" && commandOf(call) === undefined && { rawInput: { command: call.title } };
    const { action, why } = (await import("../core/policy.ts")).judge(rules(), { ...call, ...titled }, site);
    if (action !== "deny") return;
    const did = call.status === "completed" ? "ran" : "tried";
    const text = `${row.title} ${did} "${labelOf(call)}" without asking, although it matches ${why}. Only the sandbox limits such a call.`;
    listener.record({ type: "notice", text });
  };
  return {
    ...listener,
    permission(call, ...rest): ReturnType<AgentListener["permission"]> {
      asked.set(call.toolCallId, true);
      // It takes a request back when a hook has answered it.
      rest[1].addEventListener("abort", () => asked.delete(call.toolCallId));
      return listener.permission(read(call), ...rest);
    },
    record(event): void {
      if (event.type !== "tool") {
        listener.record(event);
        return;
      }
      const call = read(event.call);
      listener.record({ ...event, call });
      if (!isFinished(call) || asked.delete(call.toolCallId) || !restricts(rules())) return;
      check(call).catch(() => {});
    },
  };
}
