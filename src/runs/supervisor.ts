import { createHash } from "node:crypto";
import type { Saved } from "../agent/agent.ts";
import { Breakage } from "../agent/connection.ts";
import type { Stage } from "../core/failure.ts";
import { redact } from "../core/redact.ts";
import { unlessAborted } from "../core/waiting.ts";
import type { Conversation } from "../ledger/ledger.ts";
import type { Admission } from "./admission.ts";
import type { Context } from "./context.ts";
import { type Launch, type LaunchListener, launch, type Place } from "./launch.ts";
import { transcript } from "./transcript.ts";

/** Whoever needs the agent: usually a run. */
export interface Demand {
  stage: Stage;
  readonly interrupted: AbortSignal;
}

/** Keeps one session's agent: starts it, restores what it knew, and tells it what it has missed. */
export class Supervisor {
  #launch: Launch | undefined;
  #known: Pick<Conversation, "seenSeq" | "instructed"> = { seenSeq: 0 };
  #lostBecause: string | undefined;
  #stopping: Promise<void> = Promise.resolve();
  #secrets: string[] = [];

  constructor(
    private readonly context: Context,
    private readonly listener: LaunchListener,
  ) {}

  get launch(): Launch | undefined {
    return this.#launch;
  }

  /** For the logs and errors of the latest process, which may have stopped since. */
  redact(text: string): string {
    return redact(text, this.#secrets);
  }

  /** An agent with an open session: the warm one if it still fits, else a new one. */
  async ready(admission: Admission, place: Place, demand: Demand): Promise<Launch> {
    const warm = this.#launch;
    if (warm) {
      const unfit = whyUnfit(warm, admission);
      if (!unfit) return warm;
      this.#notice(`Starting ${admission.row.title} again: ${unfit}.`);
    }
    await this.stop();
    for (const text of admission.notices) this.#notice(text);
    const conversation = await this.context.ledger.conversation(place.session, admission.row.id);
    const progress = { restoring: false };
    try {
      return await this.#start(admission, place, demand, conversation, progress);
    } catch (error) {
      if (!(error instanceof Breakage) || demand.interrupted.aborted) throw error;
      await this.stop();
      this.#notice(`${this.redact(error.message)}\nStarting it once more.`);
      // Saved state that breaks the agent would do so for ever, so the second try goes without it.
      return this.#start(admission, place, demand, conversation, progress);
    }
  }

  /** What must lead the next prompt: the standing prompt, and the history that the agent lacks. */
  async briefing(current: Launch, session: string, beforeSeq: number): Promise<string[]> {
    const { row, selection } = current.admission;
    const { seenSeq, instructed } = this.#known;
    const history =
      seenSeq < beforeSeq - 1 ? await transcript(this.context.ledger, session, seenSeq, beforeSeq) : undefined;
    if (history) {
      this.#notice(
        this.#lostBecause
          ? `${row.title} could not restore its conversation (${this.redact(this.#lostBecause)}), so Gangway rebuilt the history from the ledger.`
          : `Gangway told ${row.title} from the ledger what has happened in this session that it has not seen.`,
      );
    }
    const standing = digestOfInstructions(current) !== instructed && selection.instructions;
    return [standing && `<instructions>\n${standing}\n</instructions>`, history].filter(
      (part) => typeof part === "string",
    );
  }

  /** The conversation as it stood before the last prompt. */
  conversation({ agent, admission }: Launch): Conversation {
    const { row, workspace } = admission;
    return { ...this.#known, agent: row.id, id: agent.sessionId, workspace, offers: agent.offers.toJSON() };
  }

  /** The agent has its briefing, and all up to `seenSeq`. */
  caughtUp(current: Launch, seenSeq: number): void {
    this.#known = { seenSeq, instructed: digestOfInstructions(current) };
    this.#lostBecause = undefined;
  }

  stop(): Promise<void> {
    if (this.#launch) this.#stopping = this.#launch.stop();
    this.#launch = undefined;
    return this.#stopping;
  }

  async #start(
    admission: Admission,
    place: Place,
    demand: Demand,
    conversation: Conversation | undefined,
    progress: { restoring: boolean },
  ): Promise<Launch> {
    demand.interrupted.throwIfAborted();
    demand.stage = "launching";
    const started = await launch(this.context, admission, { ...place, restoring: conversation?.id }, this.listener);
    this.#launch = started;
    this.#secrets = started.secrets;
    demand.stage = "initializing";
    const { agent } = started;
    const handshake = async (): Promise<string | undefined> => {
      await agent.initialize();
      let lost: string | undefined;
      if (progress.restoring) lost = "it broke down while loading it";
      // Agents find their history by the workspace's path.
      else if (conversation && conversation.workspace !== admission.workspace) lost = "the workspace has moved";
      else if (conversation) {
        progress.restoring = true;
        lost = await agent.restore(await this.#saved(place.session, conversation));
      }
      if (lost || !conversation) await agent.newSession();
      return lost;
    };
    this.#lostBecause = await unlessAborted(handshake(), demand.interrupted);
    this.#known = conversation && !this.#lostBecause ? conversation : { seenSeq: 0 };
    return started;
  }

  async #saved(session: string, { id, offers, seenSeq }: Conversation): Promise<Saved> {
    const { value: last } = await this.context.ledger.backwards(session, ["text"], 0, seenSeq + 1).next();
    return { id, offers, lastText: last?.type === "text" ? last.text : "" };
  }

  #notice(text: string): void {
    this.listener.record({ type: "notice", text });
  }
}

function whyUnfit(warm: Launch, wanted: Admission): string | undefined {
  if (!warm.agent.isAlive) return "it has exited";
  if (warm.loginIsStale()) return "its login was renewed outside the sandbox";
  return warm.admission === wanted ? undefined : "its settings have changed";
}

/** Only for instructions that the row cannot deliver by itself. */
function digestOfInstructions({ admission: { row, selection } }: Launch): string | undefined {
  if (!selection.instructions || row.delivers?.includes("instructions")) return undefined;
  return createHash("sha256").update(selection.instructions).digest("base64url");
}
