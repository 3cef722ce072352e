import type { PermissionAsked, RunEnded } from "../../core/events.ts";
import type { JsonObject } from "../../core/json.ts";
import { LIMITS } from "../../core/limits.ts";
import { labelOf } from "../../core/tool-call.ts";
import type { Found, Hub, RunRecord } from "../../service/hub/hub.ts";
import { type Step, toolUse, troubleOf } from "../http/steps.ts";

/** A task is a run, and its context is the session. */
export interface TaskIds {
  taskId: string;
  contextId: string;
}

const ARTIFACT = "answer";
const STATES: Record<string, string> = { cancelled: "CANCELED", refused: "REJECTED" };

function status(state: string, ids: TaskIds, parts: JsonObject[] = []): JsonObject {
  const message = parts.length > 0 ? { messageId: crypto.randomUUID(), role: "ROLE_AGENT", ...ids, parts } : undefined;
  return { state: `TASK_STATE_${state}`, message };
}

export function working(ids: TaskIds): JsonObject {
  return status("WORKING", ids);
}

function asking({ ticket, call, expiresAt }: Omit<PermissionAsked, "type">, ids: TaskIds): JsonObject {
  const parts = [
    { text: `Allow this? ${labelOf(call)}` },
    { data: { type: "approval", ticket, expiresAt, ...toolUse(call) } },
  ];
  return status("INPUT_REQUIRED", ids, parts);
}

function ending(ended: RunEnded, ids: TaskIds): JsonObject {
  const { outcome, failure, reason } = ended;
  const trouble = troubleOf(ended);
  const words = trouble ? `${trouble.code}: ${trouble.message}` : reason;
  const parts = words ? [{ text: words }, { data: { type: "ending", outcome, failure } }] : [];
  return status(trouble ? "FAILED" : (STATES[outcome] ?? "COMPLETED"), ids, parts);
}

/** Turns steps into the results of a stream. */
export class TaskUpdates {
  constructor(
    private readonly ids: TaskIds,
    /** Whether the client has the start of the answer. */
    private hasText: boolean,
  ) {}

  of(step: Step): JsonObject | undefined {
    const { ids } = this;
    const update = (status: JsonObject): JsonObject => ({ statusUpdate: { ...ids, status } });
    switch (step.step) {
      case "open":
      case "more": {
        const text = step.step === "more" ? step.text : this.hasText && "\n\n";
        if (step.speech !== "text" || !text) return undefined;
        const append = this.hasText;
        this.hasText = true;
        return { artifactUpdate: { ...ids, append, artifact: { artifactId: ARTIFACT, parts: [{ text }] } } };
      }
      case "close":
        return undefined;
      case "ask":
        return update(asking(step.asked, ids));
      case "end":
        return update(ending(step.ended, ids));
      default: {
        const { step: type, ...data } = step;
        return update(status("WORKING", ids, [{ data: { type, ...data } }]));
      }
    }
  }
}

/** A task as it stood at `upTo`. Its text is cut at the size of one message. */
export async function taskOf(
  hub: Hub,
  found: Found,
  run: RunRecord,
  contextId: string,
  upTo: number = found.lastSeq,
): Promise<JsonObject & { artifacts: unknown[] }> {
  const ids = { taskId: run.id, contextId };
  const waiting = new Map<string, PermissionAsked>();
  let ended: RunEnded | undefined;
  let text = "";
  let gap = "";
  for await (const event of hub.history({ ...found, lastSeq: upTo }, run.firstSeq - 1)) {
    if (event.run !== run.id) continue;
    if (event.type === "text" && text.length < LIMITS.messageBytes) text += gap + event.text;
    if (event.type === "text" || event.type === "tool" || event.type === "permission.asked")
      gap = text && event.type !== "text" ? "\n\n" : "";
    if (event.type === "permission.asked" && (await hub.waits(event))) waiting.set(event.ticket, event);
    if (event.type === "run.ended") {
      ended = event;
      break;
    }
  }
  const [asked] = waiting.values();
  return {
    id: run.id,
    contextId,
    status: ended ? ending(ended, ids) : asked ? asking(asked, ids) : working(ids),
    artifacts: text ? [{ artifactId: ARTIFACT, parts: [{ text }] }] : [],
  };
}
