import { createHash } from "node:crypto";
import { release, type } from "node:os";
import { setImmediate } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import type { Saved } from "../agent/agent.ts";
import { Breakage } from "../agent/connection.ts";
import { type Content, textBlock } from "../core/content.ts";
import { messageOf, Refusal, type Stage } from "../core/failure.ts";
import { LIMITS } from "../core/limits.ts";
import { redact } from "../core/redact.ts";
import { unlessAborted } from "../core/waiting.ts";
import type { Conversation, MemoryChanges } from "../ledger/memory.ts";
import { FolderWatch } from "../workspace/folder-watch.ts";
import type { Admission } from "./admission/admission.ts";
import { checkSandboxAgain } from "./admission/sandbox-check.ts";
import type { Context } from "./context.ts";
import { EarlierAttachments } from "./earlier-attachments.ts";
import { failureOf } from "./failures.ts";
import { describeEnding } from "./jobs.ts";
import { type Launch, type LaunchListener, type LaunchPlace, launch } from "./launch.ts";
import { AgentMemory } from "./memory.ts";
import { restoredSince } from "./restorations.ts";
import { transcript } from "./transcript.ts";

/** Whoever waits for the agent. */
export interface Demand {
  signal: AbortSignal;
  reached(stage: Stage): void;
}

/** The agent does not have a conversation that a session was to take over. */
export class NothingToAdopt extends Refusal {}

/** Keeps one session's agent: starts it, restores what it knew, and tells it what it has missed. */
export class Supervisor {
  #launch: Launch | undefined;
  #known: Pick<Conversation, "seenSeq" | "instructed"> = { seenSeq: 0 };
  #briefedAtCompaction = 0;
  #lostBecause: string | undefined;
  #stopping: Promise<void> = Promise.resolve();
  #secrets: string[] = [];
  readonly #folders = new FolderWatch();

  constructor(
    private readonly context: Context,
    private readonly listener: LaunchListener,
  ) {}

  get launch(): Launch | undefined {
    return this.#launch;
  }

  /** Names a folder that is no longer the one that the agent was started in. */
  get lostFolder(): string | undefined {
    return this.#folders.lost;
  }

  /** For the logs and errors of the latest process, which may have stopped since. */
  redact(text: string): string {
    return redact(text, this.#secrets);
  }

  /** An agent with an open session: the warm one if it still fits, else a new one. */
  async ready(admission: Admission, place: LaunchPlace, demand: Demand): Promise<Launch> {
    // An exit that has happened already may still lie unread in the pipe.
    if (this.#launch) await setImmediate();
    const warm = this.#launch;
    if (warm && serves(warm, admission)) {
      const lost = this.lostFolder;
      const trouble = lost ? `the ${lost} was deleted or replaced` : troubleWith(warm);
      if (!trouble) return warm;
      this.#notice(`Starting ${admission.row.title} again: ${trouble}.`);
    }
    await this.retire();
    for (const text of admission.notices) this.#notice(text);
    const progress = { restoring: false };
    try {
      return await this.#start(admission, place, demand, progress);
    } catch (error) {
      await this.stop();
      if (!(error instanceof Breakage) || demand.signal.aborted) throw error;
      await checkSandboxAgain(this.context, { sandbox: admission.selection.sandbox, hostPath: admission.hostPath });
      this.#notice(`${this.redact(error.message)}\nStarting it once more.`);
      // Saved state that breaks the agent would do so for ever, so the second try goes without it.
      return this.#start(admission, place, demand, progress).catch(async (again) => {
        await this.stop();
        throw again;
      });
    }
  }

  /** Starts and configures the agent where no run needs it. Whatever goes wrong is a `Refusal`. */
  async prepare(admission: Admission, place: LaunchPlace, signal: AbortSignal): Promise<Launch> {
    try {
      const launch = await this.ready(admission, place, { signal, reached: () => {} });
      await unlessAborted(launch.agent.configure(admission.selection), signal);
      return launch;
    } catch (error) {
      // A refused choice leaves the agent fit for the earlier ones.
      if (error instanceof Refusal) throw error;
      await this.stop();
      const failure = failureOf(signal.aborted ? signal.reason : error, "initializing");
      const refusal = new Refusal(this.redact(failure.message), failure.class);
      // Any other cause may hold a secret of the agent's.
      if (this.context.ledger.outageOf(error)) refusal.cause = error;
      throw refusal;
    }
  }

  /** What must lead the next prompt: the standing prompt, and the history that the agent lacks with its attachments. */
  async briefing(current: Launch, session: string, beforeSeq: number): Promise<Content> {
    const { row } = current.admission;
    const { seenSeq, instructed } = this.#known;
    // A character can take three bytes, and the prompt needs room too.
    const share = (row.quirks?.maxPromptBytes ?? Infinity) / 5;
    const range = { afterSeq: seenSeq, beforeSeq, maxChars: Math.min(LIMITS.transcriptChars, share) };
    const attachments = new EarlierAttachments(
      (content) => current.agent.can.takes(content),
      Math.min(LIMITS.transcriptAttachmentBytes, share),
    );
    const history =
      seenSeq < beforeSeq - 1
        ? await transcript(this.context.ledger, session, range, (message) => attachments.add(message))
        : undefined;
    if (history) {
      this.#notice(
        this.#lostBecause
          ? `${row.title} could not restore its conversation (${this.redact(this.#lostBecause)}), so Gangway rebuilt the history from the ledger.`
          : `Gangway told ${row.title} from the ledger what has happened in this session that it has not seen.`,
      );
    }
    this.#briefedAtCompaction = current.agent.compactions;
    const standing = standingPrompt(current);
    const leftOut = attachments.leftOut.join(", ");
    if (leftOut)
      this.#notice(`${row.title} cannot take these earlier attachments, or has no room for them: ${leftOut}`);
    const parts = [
      standing && digestOf(standing) !== instructed && standing,
      history,
      await restoredSince(this.context.ledger, session, seenSeq),
      leftOut && `These attachments of the history are left out: ${leftOut}`,
    ];
    return [...parts.flatMap((part) => part || []).map(textBlock), ...attachments.content];
  }

  /** The conversation as it stood before the last prompt. */
  conversation({ agent, admission, memory }: Launch): Conversation {
    const { row, workspace } = admission;
    const { seenSeq, instructed } = this.#known;
    const offers = agent.offers.toJSON();
    return { seenSeq, instructed, agent: row.id, id: agent.sessionId, workspace, offers, homeId: memory.homeId };
  }

  /** The agent has its briefing, and all up to `seenSeq`. */
  caughtUp(current: Launch, seenSeq: number): void {
    const standing = current.agent.compactions === this.#briefedAtCompaction ? standingPrompt(current) : undefined;
    this.#known = { seenSeq, instructed: standing && digestOf(standing) };
    this.#lostBecause = undefined;
  }

  /** What is to be stored so that the agent can go on here or elsewhere. */
  async memory(current: Launch): Promise<MemoryChanges> {
    const conversation = this.conversation(current);
    const state = await current.memory.snapshot(conversation, current.secrets).catch((error) => {
      const { title } = current.admission.row;
      this.#notice(`${title}'s state was not saved: ${messageOf(error)}. Elsewhere, it will be told the history.`);
      return undefined;
    });
    return { conversation, state };
  }

  /** Stops an agent that is between turns, and says so if that ends a job of its own. */
  async retire(advice: string = ""): Promise<void> {
    const current = this.#launch;
    const { commands = [] } = (await current?.jobs.find()) ?? {};
    if (current !== this.#launch) return this.#stopping;
    if (current && commands.length > 0)
      this.#notice(this.redact(describeEnding(current.admission.row.title, commands)) + advice);
    return this.stop();
  }

  stop(): Promise<void> {
    if (this.#launch) this.#stopping = this.#launch.stop();
    this.#launch = undefined;
    this.#folders.close();
    return this.#stopping;
  }

  async #start(
    admission: Admission,
    place: LaunchPlace,
    demand: Demand,
    progress: { restoring: boolean },
  ): Promise<Launch> {
    const { row, workspace } = admission;
    demand.signal.throwIfAborted();
    demand.reached("launching");
    this.#folders.add(admission.selection.draft ? "draft" : "workspace", admission.files.onHost(workspace));
    for (const folder of admission.wanted.furtherFolders ?? []) this.#folders.add("workspace", folder);
    const memory = new AgentMemory(this.context.ledger, admission, place);
    const blank = { seenSeq: await this.context.ledger.history.lastClear(place.session) };
    const kept = await memory.recall();
    const recalled: typeof kept = (kept.conversation?.seenSeq ?? 0) < blank.seenSeq ? {} : kept;
    if (recalled.restored) this.#notice(`Gangway restored ${row.title}'s saved state from the ledger.`);
    const adopted = place.adopts && { agent: row.id, id: place.adopts, workspace, seenSeq: 0, offers: {} };
    const conversation = adopted || recalled.conversation;
    const started = await launch(this.context, admission, { ...place, memory, signal: demand.signal }, this.listener);
    this.#launch = started;
    this.#secrets = started.secrets;
    this.#folders.add("session's folder", place.folder);
    demand.reached("initializing");
    const { agent } = started;
    const handshake = async (): Promise<string | undefined> => {
      await agent.initialize(admission.wanted.furtherFolders);
      let lost: string | undefined;
      if (progress.restoring) lost = "it broke down while loading it";
      // Agents find their history by the workspace's path.
      else if (conversation && conversation.workspace !== workspace) lost = "the workspace has moved";
      else if (conversation) {
        progress.restoring = true;
        lost = await agent.restore(await this.#saved(place.session, conversation));
      }
      if (lost || !conversation) await agent.newSession();
      if (!lost || !adopted) return lost;
      // That it could make a new one shows that the old one is gone, and not only out of reach.
      await agent.closeSession();
      throw new NothingToAdopt(lost);
    };
    this.#lostBecause = await unlessAborted(handshake(), demand.signal);
    void started.jobs.begin();
    this.#known = conversation && !this.#lostBecause ? conversation : blank;
    return started;
  }

  async #saved(session: string, { id, offers, seenSeq }: Conversation): Promise<Saved> {
    const { value: last } = await this.context.ledger.history.backwards(session, ["text"], 0, seenSeq + 1).next();
    return { id, offers, lastText: last?.type === "text" ? last.text : "" };
  }

  #notice(text: string): void {
    this.listener.record({ type: "notice", text });
  }
}

function troubleWith(warm: Launch): string | undefined {
  return warm.agent.isAlive ? warm.stale() : "it has exited";
}

/** Whether a running agent can be given these choices over ACP. All else is fixed at its launch. */
function serves({ admission: had, agent }: Launch, wanted: Admission): boolean {
  if (had === wanted) return true;
  const fixed = ({ wanted, selection, managed, masked, mcp }: Admission): unknown => [
    {
      // One that has come from another process has lost the fields that were undefined.
      ...JSON.parse(JSON.stringify(wanted)),
      selection: {
        ...selection,
        model: managed && selection.model,
        effort: undefined,
        mode: undefined,
        options: undefined,
      },
    },
    masked?.names,
    mcp,
  ];
  const { row, selection, managed } = wanted;
  const settable = (setting: "model" | "effort"): boolean => {
    const value = selection[setting];
    if (value === had.selection[setting] && (setting === "effort" || !value)) return true;
    if (setting === "effort" && row.delivers?.includes("effort")) return false;
    if (!value) return setting === "effort";
    // An agent that has the value from nowhere but its launch does not list it.
    const needsLaunch = managed !== undefined || row.delivers?.includes(setting);
    const listed = agent.menus[setting]?.items.some(({ id }) => id === value);
    return !needsLaunch || listed || value === had.selection[setting];
  };
  return isDeepStrictEqual(fixed(had), fixed(wanted)) && settable("model") && settable("effort");
}

/** The standing prompt as it leads a prompt, for an agent that has no channel for it. */
function standingPrompt({ admission: { row, selection, workspace, wanted }, agent }: Launch): string | undefined {
  const folders = !agent.can.has("additionalDirectories") && wanted.furtherFolders?.join("\n");
  const own = selection.instructions && !agent.can.instructionParams(selection.instructions) && selection.instructions;
  const instructions = [own, folders && `The project also has these folders:\n${folders}`].filter(Boolean).join("\n\n");
  if (!instructions) return undefined;
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const surroundings = `\n<environment>\nWorking directory: ${workspace}\nSystem: ${type()} ${release()} (${process.platform})\nTime zone: ${zone}\n</environment>`;
  return `<instructions>\n${instructions}\n</instructions>${row.quirks?.knowsSurroundings ? "" : surroundings}`;
}

function digestOf(text: string): string {
  return createHash("sha256").update(text).digest("base64url");
}
