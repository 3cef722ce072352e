import type {
  BetaManagedAgentsSessionErrorEvent,
  BetaManagedAgentsSessionEvent,
  BetaManagedAgentsSessionStatusIdleEvent,
  BetaManagedAgentsUserMessageEvent,
} from "@anthropic-ai/sdk/resources/beta/sessions/events";
import type {
  BetaManagedAgentsDeltaEvent,
  BetaManagedAgentsStartEvent,
} from "@anthropic-ai/sdk/resources/beta/sessions/sessions";
import { type Content, contentOf, toMessage } from "../../core/content.ts";
import type { LedgerEvent, RunEnded } from "../../core/events.ts";
import { type Step, Steps, toolUse, troubleOf } from "../http/steps.ts";

export type Stored = BetaManagedAgentsSessionEvent;
/** Sent only to a live reader that asks for it. */
export type Preview = BetaManagedAgentsStartEvent | BetaManagedAgentsDeltaEvent;

/** A longer message goes on in another event, so that translating one takes bounded memory. */
const MESSAGE_CHARS = 256 * 1024;
const ERRORS = {
  rate_limit: "model_rate_limited_error",
  quota: "billing_error",
  provider: "model_request_failed_error",
  credential: "model_request_failed_error",
} as const;

export const TOOL_USE_PREFIX = "sevt_ticket_";

export function messageEventId(id: string): string {
  return `sevt_message_${id}`;
}

export function confirmationEventId(ticket: string): string {
  return `sevt_answer_${ticket}`;
}

export function userContent(content: Content): BetaManagedAgentsUserMessageEvent["content"] {
  return content.map((block) =>
    block.type === "image"
      ? { type: "image", source: { type: "base64", media_type: String(block.mimeType), data: String(block.data) } }
      : { type: "text", text: toMessage([block]).text },
  );
}

/** The Managed Agents events of a history. Read from the start of any run, it gives the same events with the same ids. */
export class ManagedEvents {
  readonly #steps = new Steps(false);
  readonly #uses = new Map<string, string>();
  readonly #waiting = new Set<string>();
  #text = "";

  push(event: LedgerEvent): (Stored | Preview)[] {
    const { seq, at: processed_at } = event;
    let count = 0;
    const stamp = (): { id: string; processed_at: string } => ({ id: `sevt_${seq}_${count++}`, processed_at });
    const running = (): Stored => ({ type: "session.status_running", ...stamp() });
    const overflow = this.#text.length > MESSAGE_CHARS ? this.#steps.close() : [];
    const steps = [...overflow, ...this.#steps.push(event)];
    const asks = steps.some(({ step }) => step === "ask");
    const told = steps.flatMap((step) => (asks && step.step === "call" ? [] : this.#say(step, stamp)));
    if (event.type === "input") {
      const id = event.id ? messageEventId(event.id) : stamp().id;
      const message: Stored = { type: "user.message", id, processed_at, content: userContent(contentOf(event)) };
      return [...told, message, ...(event.delivery === "prompt" ? [running()] : [])];
    }
    if (event.type !== "permission.decided" || !this.#waiting.delete(event.ticket)) return told;
    const { ticket, decision: result, reason: deny_message } = event;
    const confirmed: Stored[] =
      result === "cancelled"
        ? []
        : [
            {
              type: "user.tool_confirmation",
              id: confirmationEventId(ticket),
              processed_at,
              result,
              deny_message,
              tool_use_id: TOOL_USE_PREFIX + ticket,
            },
          ];
    return [...confirmed, this.#waiting.size > 0 ? this.#needsAction(stamp()) : running(), ...told];
  }

  #needsAction(stamp: { id: string; processed_at: string }): Stored {
    const event_ids = [...this.#waiting].map((ticket) => TOOL_USE_PREFIX + ticket);
    return {
      type: "session.status_idle",
      ...stamp,
      stop_details: null,
      stop_reason: { type: "requires_action", event_ids },
    };
  }

  #say(step: Step, stamp: () => { id: string; processed_at: string }): (Stored | Preview)[] {
    switch (step.step) {
      case "open":
        return step.speech === "text"
          ? [{ type: "event_start", event: { type: "agent.message", id: `sevt_text_${step.id}` } }]
          : [{ type: "agent.thinking", ...stamp() }];
      case "more":
        if (step.speech !== "text") return [];
        this.#text += step.text;
        return [
          {
            type: "event_delta",
            event_id: `sevt_text_${step.id}`,
            delta: { type: "content_delta", index: 0, content: { type: "text", text: step.text } },
          },
        ];
      case "close": {
        const content = [{ type: "text" as const, text: this.#text }];
        this.#text = "";
        return step.speech === "text"
          ? [{ type: "agent.message", ...stamp(), id: `sevt_text_${step.id}`, content }]
          : [];
      }
      case "call": {
        const use = { type: "agent.tool_use", ...stamp(), name: step.name, input: step.input } as const;
        this.#uses.set(step.id, use.id);
        return [use];
      }
      case "ask": {
        const { ticket, call } = step.asked;
        const { name, input } = toolUse(call);
        this.#uses.set(step.id, TOOL_USE_PREFIX + ticket);
        this.#waiting.add(ticket);
        return [
          {
            type: "agent.tool_use",
            ...stamp(),
            id: TOOL_USE_PREFIX + ticket,
            name,
            input,
            evaluated_permission: "ask",
          },
          this.#needsAction(stamp()),
        ];
      }
      case "result": {
        const tool_use_id = this.#uses.get(step.id) ?? "";
        this.#uses.delete(step.id);
        return [
          {
            type: "agent.tool_result",
            ...stamp(),
            tool_use_id,
            is_error: step.outcome !== "ok",
            content: [{ type: "text", text: step.output }],
          },
        ];
      }
      case "end":
        this.#waiting.clear();
        return endOf(step.ended, stamp);
      default:
        return [];
    }
  }
}

function endOf(ended: RunEnded, stamp: () => { id: string; processed_at: string }): Stored[] {
  const trouble = troubleOf(ended);
  const idle = (type: "end_turn" | "refusal" | "retries_exhausted"): BetaManagedAgentsSessionStatusIdleEvent => {
    return { type: "session.status_idle", ...stamp(), stop_details: null, stop_reason: { type } };
  };
  if (ended.outcome === "cancelled") return [{ type: "user.interrupt", ...stamp() }, idle("end_turn")];
  if (!trouble) return [idle(ended.outcome === "refused" ? "refusal" : "end_turn")];
  const error: BetaManagedAgentsSessionErrorEvent["error"] = {
    type: ERRORS[trouble.code as keyof typeof ERRORS] ?? "unknown_error",
    message: `${trouble.code}: ${trouble.message}`,
    retry_status: { type: "exhausted" },
  };
  return [{ type: "session.error", ...stamp(), error }, idle("retries_exhausted")];
}
