import { createPatch, OMIT_HEADERS } from "diff";
import type { Message } from "../../core/content.ts";
import { describeChanges, headlineOf } from "../../core/describe-changes.ts";
import type { LedgerEvent, ToolCall } from "../../core/events.ts";
import { textAt } from "../../core/json.ts";
import { agentId } from "../../core/selection.ts";
import { withCommas } from "../../core/text.ts";
import { commandOf, type Diff, diffsOf, hasFailed, labelOf, pathsOf, resultOf } from "../../core/tool-call.ts";
import { RunFacts } from "../run-facts.ts";
import { SHOWN_IMAGE } from "./redactor.ts";

const OUTPUT_CHARS = 20_000;
const LISTED_FILES = 200;
const DIFF_MS = 1000;
const STEP_MARKS: Record<string, string> = { completed: "[x]", in_progress: "[~]" };

/** One part of a document. A `label` is Gangway's own words, and all else is someone's text. */
export type Block =
  | { kind: "heading"; label: string }
  | { kind: "line"; label: string; text?: string }
  | { kind: "text"; label: string; text: string; isDiff?: boolean }
  | { kind: "call"; label: string; text: string; output: string; diff: string }
  | { kind: "image"; mimeType: string; data: string };

export function cut(text: string, most: number): string {
  if (text.length <= most) return text;
  return `${text.slice(0, most).toWellFormed()}\n[${withCommas(text.length - most)} more characters]`;
}

/** Turns a folded history into what a person reads. */
export class Narrator {
  readonly #facts = new RunFacts();
  readonly #asked = new Map<string, string>();
  #runs = 0;

  blocksOf(event: LedgerEvent): Block[] {
    this.#facts.add(event);
    switch (event.type) {
      case "input":
        return event.delivery === "prompt"
          ? [{ kind: "heading", label: `Run ${++this.#runs}` }, ...said("User", event)]
          : said(`User, ${event.delivery}`, event);
      case "input.withdrawn":
        return [{ kind: "line", label: "Withdrawn", text: event.text }];
      case "run.started": {
        const { agent, model, provider, sandbox, at } = event;
        const facts = [
          agentId(agent),
          model,
          provider ? `provider ${provider.name}` : "own login",
          `sandbox ${sandbox}`,
        ];
        return [{ kind: "line", label: "Started", text: [...facts, at].filter(Boolean).join(" · ") }];
      }
      case "text":
        return event.text.trim() ? [{ kind: "text", label: "Agent", text: event.text }] : [];
      case "tool":
        return [callBlock(event.call)];
      case "plan": {
        const steps = event.entries.map(({ status, content }) => `${STEP_MARKS[String(status)] ?? "[ ]"} ${content}`);
        return [{ kind: "text", label: "Plan", text: steps.join("\n") }];
      }
      case "permission.asked":
        this.#asked.set(event.ticket, nameOf(event.call));
        return [];
      case "permission.decided": {
        const { ticket, decision, by, reason, answers } = event;
        const text = `${this.#asked.get(ticket) ?? ticket} (${[by, reason ?? JSON.stringify(answers)].filter(Boolean).join(": ")})`;
        this.#asked.delete(ticket);
        return [{ kind: "line", label: { allow: "Allowed", deny: "Denied", cancelled: "Unanswered" }[decision], text }];
      }
      case "network": {
        if (event.by === "unasked") return [];
        const label = event.decision === "allow" ? "Reached" : "Denied";
        return [{ kind: "line", label, text: `${event.host}:${event.port} (${event.by})` }];
      }
      case "question.asked":
        return [{ kind: "text", label: "Question", text: String(event.request.message) }];
      case "question.answered":
        return [{ kind: "line", label: "Answer", text: `${event.action} ${JSON.stringify(event.content) ?? ""}` }];
      case "notice":
        return [{ kind: "line", label: "Notice", text: event.text }];
      case "checked":
        return [{ kind: "text", label: event.passed ? "Check passed" : "Check failed", text: event.output }];
      case "changes":
      case "restored": {
        const lines = describeChanges(event, LISTED_FILES).map(([text]) => text);
        if (event.type === "restored")
          return [{ kind: "text", label: "Files", text: [headlineOf(event), ...lines].join("\n") }];
        return event.files.length + event.refs.length > 0
          ? [{ kind: "text", label: "Changed", text: lines.join("\n") }]
          : [];
      }
      case "run.waiting":
        return event.tickets.map((id) => ({
          kind: "line",
          label: "Waits",
          text: `${this.#asked.get(id)} (ticket ${id})`,
        }));
      case "run.ended": {
        const why = event.failure?.message ?? event.reason;
        const text = [event.outcome, ...this.#facts.of(event)].join(" · ");
        return [
          ...(why ? [{ kind: "text", label: "Reason", text: why } as const] : []),
          { kind: "line", label: "Ended", text },
        ];
      }
      default:
        return [];
    }
  }
}

function said(label: string, { text, content = [] }: Message): Block[] {
  const images = content.flatMap((part): Block[] => {
    const [mimeType = "", data] = [textAt(part, "mimeType"), textAt(part, "data")];
    return data && SHOWN_IMAGE.test(mimeType) ? [{ kind: "image", mimeType, data }] : [];
  });
  return [{ kind: "text", label, text }, ...images];
}

function nameOf(call: ToolCall): string {
  const [label, [path]] = [labelOf(call), pathsOf(call)];
  return !path || commandOf(call) || label.includes(path.replace(/.*\//s, "")) ? label : `${label} ${path}`;
}

function callBlock(call: ToolCall): Block {
  const label = hasFailed(call) ? "Tool, failed" : call.status === "completed" ? "Tool" : "Tool, no result";
  const diff = cut(diffsOf(call).map(patchOf).join(""), OUTPUT_CHARS);
  return { kind: "call", label, text: nameOf(call), output: cut(resultOf(call), OUTPUT_CHARS), diff };
}

function patchOf({ path, oldText, newText }: Diff): string {
  const patch = createPatch(path, oldText, newText, "", "", { timeout: DIFF_MS, headerOptions: OMIT_HEADERS });
  return `${path}\n${patch ?? "[too large to compare]\n"}`;
}
