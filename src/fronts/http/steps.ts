import type { LedgerEvent, PermissionAsked, RunEnded, ToolCall } from "../../core/events.ts";
import { isObject, type JsonObject } from "../../core/json.ts";
import { commandOf, diffsOf, isFinished, mcpToolOf, resultOf } from "../../core/tool-call.ts";

export type Speech = "text" | "thought";

/** What the HTTP protocols have in common: messages that open and close, and calls with one input and one result. */
export type Step =
  | { step: "open" | "close"; speech: Speech; id: number }
  | { step: "more"; speech: Speech; id: number; text: string }
  | { step: "call"; id: string; name: string; title: string | undefined; input: JsonObject }
  | { step: "result"; id: string; outcome: "ok" | "error" | "denied"; output: string }
  | { step: "ask"; id: string; asked: PermissionAsked }
  | { step: "notice"; text: string }
  | { step: "plan"; entries: JsonObject[] }
  | { step: "end"; ended: RunEnded };

/** Agents may number their calls afresh in each run. */
function callId(run: string | null, { toolCallId }: ToolCall): string {
  return `${run?.slice(0, 8)}-${toolCallId}`;
}

export function toolUse(call: ToolCall): { name: string; title: string | undefined; input: JsonObject } {
  const mcp = mcpToolOf(call);
  const command = mcp ? undefined : commandOf(call);
  const diffs = diffsOf(call);
  const raw = isObject(call.rawInput) ? call.rawInput : {};
  const name = mcp ? `mcp__${mcp.replace("/", "__")}` : command === undefined ? (call.kind ?? "other") : "bash";
  // A person who approves must see the change, which only some agents have in the input.
  return {
    name,
    title: call.title,
    input: { ...raw, ...(command !== undefined && { command }), ...(diffs.length > 0 && { diffs }) },
  };
}

/** The words for an end that a protocol must show as an error, or nothing for any other. */
export function troubleOf({ outcome, failure, reason }: RunEnded): { code: string; message: string } | undefined {
  if (outcome !== "failed" && outcome !== "deadline" && outcome !== "indeterminate") return undefined;
  return { code: failure?.class ?? outcome, message: failure?.message ?? reason ?? outcome };
}

/** Turns a session's events into steps. */
export class Steps {
  #speaking: { speech: Speech; id: number; messageId: string | undefined } | undefined;
  readonly #calls = new Map<string, { call: ToolCall; state: "unsent" | "open" | "closed" }>();
  readonly #tickets = new Map<string, string>();

  /** `eager` gives a call as soon as it runs. Otherwise it comes with its question or its result. */
  constructor(private readonly eager: boolean = true) {}

  /** For a stream that goes on from a ticket: its client has these calls already. */
  resume(
    ticket: { ticket: string; run: string; call: ToolCall },
    known: Iterable<[id: string, isOpen: boolean]>,
  ): this {
    const id = callId(ticket.run, ticket.call);
    for (const [other, isOpen] of known)
      this.#calls.set(other, { call: { toolCallId: other }, state: isOpen ? "open" : "closed" });
    this.#calls.set(id, { call: ticket.call, state: "open" });
    this.#tickets.set(ticket.ticket, id);
    return this;
  }

  push(event: LedgerEvent): Step[] {
    switch (event.type) {
      case "text":
      case "thought": {
        const { type: speech, messageId, text } = event;
        if (!text) return [];
        const goesOn = this.#speaking?.speech === speech && this.#speaking.messageId === messageId;
        const opening: Step[] = goesOn ? [] : [...this.close(), { step: "open", speech, id: event.seq }];
        this.#speaking ??= { speech, id: event.seq, messageId };
        return [...opening, { step: "more", speech, id: this.#speaking.id, text }];
      }
      case "tool": {
        const { call } = event;
        const id = callId(event.run, call);
        const isUnderWay = this.eager && call.status === "in_progress" && Object.keys(toolUse(call).input).length > 0;
        const steps = this.#announce(id, call, isUnderWay || isFinished(call));
        return isFinished(call)
          ? [...steps, ...this.#result(id, call.status === "failed" ? "error" : "ok", resultOf(call))]
          : steps;
      }
      case "permission.asked": {
        const id = callId(event.run, event.call);
        this.#tickets.set(event.ticket, id);
        return [
          ...this.#announce(id, event.call, true),
          ...(event.expiresAt ? [{ step: "ask", id, asked: event } as const] : []),
        ];
      }
      case "permission.decided": {
        const id = this.#tickets.get(event.ticket);
        this.#tickets.delete(event.ticket);
        return id && event.decision !== "allow"
          ? this.#result(id, "denied", event.reason ?? "The call was not allowed.")
          : [];
      }
      case "input":
      case "input.delivered":
        return this.close();
      case "notice":
        return [{ step: "notice", text: event.text }];
      case "plan":
        return [{ step: "plan", entries: event.entries }];
      case "run.ended": {
        const outcome = event.outcome === "completed" ? "ok" : "error";
        const left = [...this.#calls].flatMap(([id, { call }]) => [
          ...this.#announce(id, call, true),
          ...this.#result(id, outcome, "The agent gave no result."),
        ]);
        this.#calls.clear();
        this.#tickets.clear();
        return [...left, ...this.close(), { step: "end", ended: event }];
      }
      default:
        return [];
    }
  }

  /** Ends the message that is open, if one is. */
  close(): Step[] {
    const open = this.#speaking;
    this.#speaking = undefined;
    return open ? [{ step: "close", speech: open.speech, id: open.id }] : [];
  }

  #announce(id: string, call: ToolCall, isDue: boolean): Step[] {
    const state = this.#calls.get(id)?.state ?? "unsent";
    const announces = state === "unsent" && isDue;
    this.#calls.set(id, { call, state: announces ? "open" : state });
    return [...this.close(), ...(announces ? [{ step: "call", id, ...toolUse(call) } as const] : [])];
  }

  #result(id: string, outcome: "ok" | "error" | "denied", output: string): Step[] {
    if (this.#calls.get(id)?.state !== "open") return [];
    this.#calls.set(id, { call: { toolCallId: id }, state: "closed" });
    return [...this.close(), { step: "result", id, outcome, output }];
  }
}
