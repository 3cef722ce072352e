import type { EventBody, PermissionOption, ToolCall } from "../core/events.ts";
import { type Answer, type Approval, optionFor } from "../core/permissions.ts";
import { labelOf } from "../core/tool-call.ts";
import { type Deferred, deferred } from "../core/waiting.ts";

/** `unattended` is `ask` with nobody there to answer. */
export type Policy = Approval | "unattended";

interface Reply {
  answer: Answer | "cancelled";
  by: string;
}

export interface ApprovalsListener {
  record(event: EventBody): void;
  /** Rejects if the record could not be stored. */
  commit(): Promise<unknown>;
  /** Whether any request now waits for a person. */
  waiting(isWaiting: boolean): void;
}

/** Decides a session's permission requests. The agent hears a decision only once it is on the record. */
export class Approvals {
  readonly #waiting = new Map<string, { reply: Deferred<Reply>; withdrawn: AbortSignal }>();

  constructor(private readonly listener: ApprovalsListener) {}

  async decide(
    policy: Policy,
    call: ToolCall,
    options: PermissionOption[],
    withdrawn: AbortSignal,
  ): Promise<PermissionOption | undefined> {
    const ticket = crypto.randomUUID().replaceAll("-", "").slice(0, 12);
    this.listener.record({ type: "permission.asked", ticket, call, options });
    let { answer, by } = withdrawn.aborted ? WITHDRAWN : await this.#reply(policy, ticket, call, withdrawn);
    if (answer !== "cancelled" && answer.startsWith("allow") && !optionFor(answer, options)) {
      this.#notice(`Denied "${labelOf(call)}": the agent offers no way to allow just this call.`);
      answer = "deny";
      by = "gangway";
    }
    const option = answer === "cancelled" ? undefined : optionFor(answer, options);
    const decision = answer === "cancelled" ? answer : answer.startsWith("allow") ? "allow" : "deny";
    this.listener.record({ type: "permission.decided", ticket, decision, by, kind: option?.kind });
    return this.listener.commit().then(
      () => option,
      () => undefined,
    );
  }

  /** For a ticket that waits, a signal that fires when an answer is no longer wanted. */
  waitingOn(ticket: string): AbortSignal | undefined {
    return this.#waiting.get(ticket)?.withdrawn;
  }

  /** Returns false if the ticket no longer waits. */
  answer(ticket: string, answer: Answer, by: string): boolean {
    this.#waiting.get(ticket)?.reply.resolve({ answer, by });
    return this.#waiting.delete(ticket);
  }

  async #reply(policy: Policy, ticket: string, call: ToolCall, withdrawn: AbortSignal): Promise<Reply> {
    if (policy === "all" || policy === "none")
      return { answer: policy === "all" ? "allow" : "deny", by: `approve:${policy}` };
    if (policy === "unattended") {
      this.#notice(
        `Denied "${labelOf(call)}": there is no terminal to ask at. To allow such calls, pass --approve all.`,
      );
      return { answer: "deny", by: "gangway" };
    }
    const reply = deferred<Reply>();
    const withdraw = (): void => reply.resolve(WITHDRAWN);
    withdrawn.addEventListener("abort", withdraw);
    this.#waiting.set(ticket, { reply, withdrawn });
    this.listener.waiting(true);
    try {
      return await reply.promise;
    } finally {
      withdrawn.removeEventListener("abort", withdraw);
      this.#waiting.delete(ticket);
      this.listener.waiting(this.#waiting.size > 0);
    }
  }

  #notice(text: string): void {
    this.listener.record({ type: "notice", text });
  }
}

const WITHDRAWN: Reply = { answer: "cancelled", by: "gangway" };
