import { checkCommand } from "../agent/commands.ts";
import type { ChangeChoice, RunStatus, UndoChoice } from "../checkpoints/session-checkpoints.ts";
import { ApiError } from "../core/api-error.ts";
import type { Restored, WorkspaceChanges } from "../core/changes.ts";
import type { Command, Decision, MessageCommand, Reply } from "../core/commands.ts";
import { type Content, checkedContent } from "../core/content.ts";
import { LIMITS } from "../core/limits.ts";
import type { SessionRequest } from "../core/request.ts";
import type { RunPolicy } from "../core/run-policy.ts";
import { quoteWord } from "../core/tool-call.ts";
import type { ApplyChoice, DraftChanges } from "../drafts/draft-changes.ts";
import { type Admission, admit } from "../launch/admission/admission.ts";
import { type LaunchRequest, sessionNameFor } from "../launch/admission/request.ts";
import { isServed } from "../launch/draft-place.ts";
import type { StartedCommand } from "../launch/start-command.ts";
import type { Ticket } from "../ledger/work.ts";
import { deliver, type Presence, resume } from "../placement/delivery.ts";
import type { HeldRun, Holder } from "../placement/holder.ts";
import type { Placed } from "../placement/placement.ts";
import { checkMaxCost } from "../run/cost-meter.ts";
import { Directory } from "./directory.ts";
import type { ForkChoice, Forked } from "./fork.ts";
import { type Found, launchOf } from "./found.ts";
import { type Histories, historiesOf } from "./histories.ts";
import { type AdmitOptions, admitRequest, holderOptions, type OpenOptions } from "./opening.ts";
import type { RaceRequest, StartedRace } from "./race.ts";
import { SessionReader } from "./reader.ts";
import type { Collected, GarbageChoice } from "./removal.ts";
import { type Accepted, type SentMessage, send } from "./send.ts";
import { checkRouteOf } from "./token-limits.ts";
import type { Workspaces } from "./workspaces.ts";

/** A session wherever it is held, or only the work that the caller has begun through its own holder. */
export type SessionTarget = Found | Holder;

function isHolder(target: SessionTarget): target is Holder {
  return "live" in target;
}

/** All that a caller can do with sessions. Each verb is here once, for every front. */
export class SessionApi extends SessionReader {
  readonly directory: Directory = new Directory(this.shared, this);

  get workspaces(): Workspaces {
    return this.shared.workspaces;
  }

  /** Proves that exactly this can run in this process, or throws a `Refusal`. */
  admit(request: SessionRequest, options: AdmitOptions = {}): Promise<Admission> {
    return admitRequest(this.context, request, options);
  }

  /** Proves what another process of the user's has admitted, with the keys that it has read. */
  admitAgain(wanted: LaunchRequest, commandKeys: Map<string, string>): Promise<Admission> {
    return admit({ ...this.context, commandKeys }, wanted);
  }

  /** Makes this process the holder of the caller's own prompts. Until the first use, only a new draft is stored. */
  async open(request: SessionRequest, options: OpenOptions = {}): Promise<Holder> {
    const name = sessionNameFor(request);
    return this.hold(name, await this.makeReady(name, request, options), options);
  }

  /** Admits a request, and makes its draft if that is new. */
  async makeReady(name: string, request: SessionRequest, options: OpenOptions): Promise<Admission> {
    const { context } = this;
    const admission = await this.admit(request, options);
    checkMaxCost(admission, options.policy?.maxCostUsd);
    const { workspace, selection } = admission;
    const { draft } = selection;
    if (!draft || (await context.ledger.session(name))) return admission;
    const { createDraftSessions } = await import("./new-drafts.ts");
    const made = [{ name, selection: { ...selection, draft } }];
    const told = await createDraftSessions(context, made, { workspace, signal: options.signal }, options.origin);
    return { ...admission, notices: [...told, ...admission.notices] };
  }

  /** Holds what has been admitted: anew, or with the agent of an `earlier` holder. */
  async hold(name: string, admission: Admission, options: OpenOptions, earlier?: Holder): Promise<Holder> {
    const chosen = await holderOptions(this.context, admission.selection, options);
    return earlier?.reopen(admission, chosen) ?? this.shared.local.open(name, admission, chosen);
  }

  /** Begins a run of its own, after the session's earlier ones. Resolves once the input is stored. */
  async prompt(holder: Holder, message: string | Content, id?: string, terms?: Partial<RunPolicy>): Promise<HeldRun> {
    const content = checkedContent(message);
    checkCommand(content, holder.live.admission.row.id);
    return holder.prompt(content, id, terms);
  }

  /** Adds a message to the running turn, or queues it behind that. With no turn running, it stores nothing. */
  async steer(
    to: SessionTarget,
    message: string | Content,
    { id = crypto.randomUUID(), mode = "steer", withdraws = "all" }: Partial<MessageCommand> = {},
  ): Promise<Reply> {
    return this.#command(to, { verb: "message", id, content: checkedContent(message), mode, withdraws });
  }

  /**
   * Joins the open run, or begins one. A file that is neither text nor an image is put into the workspace.
   * `agent` hands the session over, from this message on.
   */
  async send(
    to: Found,
    given: Content,
    { key, mode = "queue", agent, check }: Partial<SentMessage> & { agent?: string } = {},
  ): Promise<Accepted> {
    const { shared, caller } = this;
    const selection = agent === undefined ? undefined : await this.directory.handedTo(to, agent, "agent");
    const placed: Content = [];
    for (const block of checkedContent(given)) placed.push(await this.workspaces.place(to, block));
    const content = checkedContent(placed);
    checkCommand(content, (selection ?? to.selection).agent);
    const accept = (): Promise<Accepted> => send(shared, caller, to, { content, key, mode, selection, check });
    return shared.inputs?.hold(caller.id, content, accept) ?? accept();
  }

  /** Takes back a message. Returns false if the agent has it already, or there is none. */
  async withdraw(from: SessionTarget, id: string): Promise<boolean> {
    const afterSeq = isHolder(from) ? from.live.journal.lastSeq : from.lastSeq;
    return (await this.#command(from, { verb: "withdraw", id, afterSeq })).isApplied;
  }

  /** Only the first answer is applied. If the run has no holder, it is placed, and may go on `here`. */
  async answer(
    to: SessionTarget,
    ticket: Pick<Ticket, "ticket" | "host">,
    given: Decision,
    presence?: Presence,
  ): Promise<Reply & Placed> {
    const { shared, caller, context } = this;
    if (ticket.host && given.answer.startsWith("allow") && !caller.isAdmin)
      throw new ApiError(403, "Only the admin token can allow a host.");
    // Also a denial sets the agent going again, and its reason is a prompt.
    if (!caller.isAdmin) await checkRouteOf(context, caller, (await context.ledger.work.openRuns(to.name))[0]);
    if (!shared.local.holding(to.name)) shared.draining.throwIfAborted();
    const decision = isHolder(to) ? given : { ...given, answerId: crypto.randomUUID() };
    return this.#command(to, { verb: "answer", ticket: ticket.ticket, decision }, presence);
  }

  /** Resolves when the open run has ended, and says whether there was one. A second call ends the grace period. */
  async cancel(to: SessionTarget): Promise<boolean> {
    const [open] = isHolder(to) ? [] : await this.context.ledger.work.openRuns(to.name);
    return (
      (open !== undefined || isHolder(to)) && (await this.#command(to, { verb: "cancel", run: open?.id })).isApplied
    );
  }

  /** Goes on with a run that no process holds, and that waits for no answer. */
  async resume(found: Found, presence?: Presence): Promise<Placed> {
    const [ticket] = await this.tickets(found.name);
    if (ticket) throw this.refusal(409, "That run waits on a ticket.", `Run: gangway approve ${ticket.ticket}`);
    const placed = await resume(this.shared, found, presence);
    if (placed) return placed;
    throw this.refusal(
      409,
      `The session ${found.name} has no run to go on with.`,
      `See: gangway log ${quoteWord(found.name)}`,
    );
  }

  /** Its runs, counted from 1, and which of them can be undone. */
  async undoable(found: Found): Promise<RunStatus[]> {
    return (await this.#histories(found)).runs.runs();
  }

  /** What its runs have changed, without what others did before or between them. Of a draft, all that differs in it. */
  async changes(found: Found, choice: ChangeChoice = {}): Promise<WorkspaceChanges> {
    const { runs, draft } = await this.#histories(found);
    return draft && choice.run === undefined ? draft.changes(choice.paths) : runs.changes(choice);
  }

  /** The same as a patch, which `git apply` takes. */
  async diff(found: Found, choice: ChangeChoice = {}): Promise<Buffer> {
    const { runs, draft } = await this.#histories(found);
    return draft && choice.run === undefined ? draft.patch(choice.paths) : runs.patch(choice);
  }

  /** Takes back the last run, `apply` or `refresh` that changed something, or all from `run` on. A `Conflict` changes nothing. */
  async undo(found: Found, choice: UndoChoice = {}): Promise<Restored> {
    const { runs, draft } = await this.#histories(found);
    return (choice.run === undefined && (await draft?.undo(choice))) || runs.undo(choice);
  }

  /** Takes back the last `undo`. */
  async redo(found: Found, choice: Pick<UndoChoice, "force" | "dryRun"> = {}): Promise<Restored> {
    const { runs, draft } = await this.#histories(found);
    return (await draft?.redo(choice)) ?? runs.redo(choice);
  }

  /** Merges what is new in a draft into the real folder, or puts it on a branch. A `Conflict` changes nothing. */
  async apply(found: Found, choice: ApplyChoice = {}): Promise<Restored> {
    // Git then runs outside any sandbox, with the repository's own settings, which an agent of a caller's can write.
    if (choice.branch !== undefined && (!this.caller.isAdmin || isServed(this.context, found.workspace)))
      throw this.refusal(403, "A branch can be made only in a folder of the host's, and with an admin token.");
    return (await this.#draft(found)).apply(choice);
  }

  /** Brings what the real folder has gained into a draft, and leaves conflicts there for the agent. */
  async refresh(found: Found): Promise<Restored> {
    return (await this.#draft(found)).refresh();
  }

  /** Makes a draft with the conversation and the files as they were after a run. */
  async fork(source: Found, choice: ForkChoice = {}): Promise<Forked> {
    return (await import("./fork.ts")).fork(this, source, await this.#histories(source), choice);
  }

  /** Gives several agents the same prompt, each in a draft of its own, and holds their runs. */
  async race(request: RaceRequest, options: OpenOptions = {}): Promise<StartedRace> {
    return (await import("./race.ts")).startRace(this, request, options);
  }

  /** Starts a command of the user's in the session's sandbox. No front that takes requests may offer this. */
  async startCommand(
    found: Found,
    command: string[],
    { signal, notice, ...launch }: Partial<LaunchRequest> & { signal: AbortSignal; notice(text: string): void },
  ): Promise<StartedCommand> {
    const { startCommand } = await import("../launch/start-command.ts");
    const aside = new (await import("../checkpoints/aside.ts")).AsideCheckpoints(this.context, found, "shell");
    await aside.open();
    const watching = setInterval(() => void aside.open(), LIMITS.agentWatchMs).unref();
    const close = (): Promise<void> => {
      clearInterval(watching);
      return aside.close();
    };
    const wanted = { ...launchOf(found), ...launch };
    const started = await startCommand(this.context, wanted, command, { signal, notice }).catch((error) =>
      close().then(() => Promise.reject(error)),
    );
    return { ...started, stop: () => started.stop().finally(close) };
  }

  /** Without `force`, it refuses a draft with changes that have not been applied. */
  async remove({ name }: Found, force: boolean = false): Promise<void> {
    await this.shared.local.release(name);
    const kept = await (await import("./removal.ts")).removeSession(this.context, name, force);
    const word = quoteWord(name);
    if (kept === "running")
      throw this.refusal(409, `The session ${name} is running. Cancel it first.`, `Run: gangway cancel ${word}`);
    if (kept === "unapplied") {
      const advice = `See them: gangway apply ${word} --dry-run · Drop them: gangway rm --force ${word}`;
      throw this.refusal(409, `The draft ${name} holds changes that have not been applied, so it is kept.`, advice);
    }
  }

  async *collectGarbage(retentionMs: number, choice: GarbageChoice): AsyncIterable<Collected> {
    yield* (await import("./removal.ts")).collectGarbage(this.context, retentionMs, choice);
  }

  #histories(found: Found): Promise<Histories> {
    return historiesOf(this.shared, this.caller, found);
  }

  async #draft(found: Found): Promise<DraftChanges> {
    const { draft } = await this.#histories(found);
    if (draft) return draft;
    throw this.refusal(409, `The session ${found.name} is no draft: it works in the folder itself.`);
  }

  /** A holder's own client is obeyed before the first await, so the library can answer at once. */
  async #command(to: SessionTarget, command: Command, presence?: Presence): Promise<Reply & Placed> {
    if (!isHolder(to)) return deliver(this.shared, to, command, presence);
    return (await to.apply(command)) ?? { isApplied: false };
  }
}
