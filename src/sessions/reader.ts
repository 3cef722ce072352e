import { ApiError } from "../core/api-error.ts";
import type { LedgerEvent } from "../core/events.ts";
import { Refusal } from "../core/failure.ts";
import { optionFor } from "../core/permissions.ts";
import type { Rule } from "../core/rules.ts";
import { agentSelector, type Network } from "../core/selection.ts";
import type { Context } from "../launch/context.ts";
import type { SessionRecord } from "../ledger/ledger.ts";
import type { Span } from "../ledger/spans.ts";
import type { SessionFilter } from "../ledger/survey.ts";
import type { RunRecord, Ticket } from "../ledger/work.ts";
import { isHeld } from "../placement/claims.ts";
import type { HeldRun } from "../placement/holder.ts";
import { rulesLike } from "../run/approvals.ts";
import { tiers } from "../sandbox/index.ts";
import type { Caller } from "../setup/tokens.ts";
import { foldersUpwards, realPath } from "../workspace/files.ts";
import type { FeedOptions } from "./feed.ts";
import type { Found, ServerSession } from "./found.ts";
import { holdsChanges } from "./histories.ts";
import { selectorOf } from "./offers.ts";
import type { Shared } from "./shared.ts";
import { type SessionState, stateOf } from "./state.ts";

export interface Description {
  id: string;
  title: string | null;
  state: SessionState;
  /** The open run. */
  run: string | null;
  runtime: string;
  selector: string;
  model: string | null;
  provider: string | null;
  credential: "own" | "managed";
  sandbox: string;
  network: Network;
  isDraft: boolean;
  race: string | null;
  lastSeq: number;
  createdAt: string;
  updatedAt: string;
}

/** What one caller may see: its sessions, and their runs, tickets and events. */
export class SessionReader {
  constructor(
    protected readonly shared: Shared,
    readonly caller: Caller,
  ) {}

  get context(): Context {
    return this.shared.context;
  }

  /** Whose sessions it sees, unless it sees all. */
  get owner(): string | undefined {
    return this.caller.isAdmin ? undefined : this.caller.id;
  }

  /** The session of a client's own thread id. Two tokens' clients may pick one id, and neither may learn of the other. */
  nameFor(id: string): string {
    return this.caller.isAdmin ? id : `${this.caller.id}-${id}`;
  }

  /** The id by which the caller's own client knows a session. */
  threadId({ name }: Found): string {
    const prefix = this.nameFor("");
    return name.startsWith(prefix) ? name.slice(prefix.length) : name;
  }

  /** By its name, or by the id that the caller's client gave its thread. */
  async find(id: string): Promise<Found | undefined> {
    const { ledger } = this.context;
    for (const name of new Set([id, this.nameFor(id)])) {
      const record = await ledger.session(name);
      const found = record && { ...record, served: await ledger.registry.served<ServerSession>(name) };
      if (found && (this.caller.isAdmin || found.served?.owner === this.caller.id)) return found;
    }
    return undefined;
  }

  async require(id: string): Promise<Found> {
    const found = await this.find(id);
    if (found) return found;
    throw this.refusal(404, `There is no session "${id}".`, "To list them, run: gangway sessions");
  }

  /**
   * By its name, or by the start of its name or title, if only one has that. `isStrict` takes a start only of a name
   * that Gangway has made up: a name of the user's may be meant for a session that is gone, or yet to be made.
   */
  async findByStart(id: string, isStrict: boolean): Promise<Found | undefined> {
    const exact = await this.find(id);
    if (exact || !id || (isStrict && !/^[0-9a-f]{4,}$/.test(id))) return exact;
    const { ledger } = this.context;
    const begun = await ledger.sessionNames({ nameStart: id });
    const named = begun.filter((name) => !isStrict || /^[0-9a-f]{12}$/.test(name));
    const [only, ...others] = named.length > 0 || isStrict ? named : await ledger.survey.titled(id);
    if (others.length === 0) return only === undefined ? undefined : this.find(only);
    throw this.refusal(409, `Several sessions begin with "${id}": ${[only, ...others].slice(0, 10).join(", ")}`);
  }

  /** The session that a person has named, or else the last one of this process's folder. */
  async meant(id: string | undefined, isStrict: boolean = false): Promise<Found> {
    return id === undefined ? this.lastIn(process.cwd()) : ((await this.findByStart(id, isStrict)) ?? this.require(id));
  }

  /** The session that last worked in this folder, or else in the nearest one above it. A race's entrants do not count. */
  async lastIn(folder: string, among?: string[]): Promise<Found> {
    for (const one of foldersUpwards(realPath(folder) ?? folder)) {
      const choice = { workspaces: [one], canContinue: true, names: among, limit: 1 };
      const [last] = await this.context.ledger.sessionNames(choice);
      if (last !== undefined) return this.require(last);
    }
    throw this.refusal(404, "No session has worked in this folder.", "Name one. To list them, run: gangway sessions");
  }

  /** The draft of this folder that holds changes, if there is only one. With none, the folder's last session. */
  async draftIn(folder: string): Promise<Found> {
    const folders = foldersUpwards(realPath(folder) ?? folder);
    const holding: SessionRecord[] = [];
    for await (const session of this.context.ledger.sessions({ workspaces: folders, drafts: true }))
      if (await holdsChanges(this.context, session, true)) holding.push(session);
    const [only, other] = holding;
    if (!only) return this.lastIn(folder);
    if (!other && !only.selection.draft?.race) return this.require(only.name);
    const names = holding
      .map(({ name }) => name)
      .sort()
      .join(", ");
    throw this.refusal(409, `${other ? "Several drafts hold" : "A race's entrant holds"} changes. Name one: ${names}`);
  }

  async *list(filter: Omit<SessionFilter, "owner">, span: Span): AsyncGenerator<Found> {
    for await (const { at, key } of this.context.ledger.survey.byCreation({ ...filter, owner: this.owner }, span)) {
      const found = await this.find(key);
      // It may have been deleted since, and even made again.
      if (found?.createdAt === at) yield found;
    }
  }

  async describe(found: Found): Promise<Description> {
    const { config } = this.context;
    const { name, selection, served } = found;
    const [lastRun] = await this.runs(found, 1);
    const open = lastRun?.outcome === null ? lastRun.id : null;
    const hasTicket = open !== null && (await this.tickets(name)).length > 0;
    const configured = served?.onlyHosts && config.network === "open" ? "ask" : (config.network ?? "ask");
    return {
      id: name,
      title: found.title,
      state: stateOf({ lastRun, hasTicket, isHeld: isHeld(found) }),
      run: open,
      runtime: agentSelector(selection.agent),
      selector: selectorOf(selection),
      model: selection.model ?? null,
      provider: selection.provider ?? null,
      credential: selection.provider ? "managed" : "own",
      sandbox: selection.sandbox,
      network: tiers[selection.sandbox].isolated ? configured : "open",
      isDraft: selection.draft !== undefined,
      race: selection.draft?.race?.name ?? null,
      lastSeq: found.lastSeq,
      createdAt: new Date(found.createdAt).toISOString(),
      updatedAt: new Date(found.updatedAt).toISOString(),
    };
  }

  /** Newest first. */
  runs({ name }: Found, limit: number, offset: number = 0, beforeSeq?: number): Promise<RunRecord[]> {
    return this.context.ledger.work.runs({ session: name, beforeSeq }, limit, offset);
  }

  async run(id: string): Promise<{ run: RunRecord; found: Found }> {
    const [run] = await this.context.ledger.work.runs({ id }, 1);
    const found = run && (await this.find(run.session));
    if (run && found?.name === run.session) return { run, found };
    throw this.refusal(404, `There is no run "${id}".`);
  }

  /** The position just before the run that `seq` lies in. */
  async runStart({ name }: Found, seq: number): Promise<number> {
    return (await this.context.ledger.work.runStart(name, seq)) - 1;
  }

  /** Those that wait, in one session or in all. */
  tickets(session?: string): Promise<Ticket[]> {
    return this.context.ledger.work.tickets({ session, owner: this.owner });
  }

  /** With `within`, it must be that session's. */
  async ticket(id: string, within?: Found): Promise<Ticket> {
    const [ticket] = await this.context.ledger.work.tickets({ id });
    const found = ticket && (within ?? (await this.find(ticket.session)));
    if (ticket && found?.name === ticket.session) return ticket;
    throw this.refusal(404, `There is no ticket "${id}".`, "To list them, run: gangway tickets");
  }

  async waits(event: LedgerEvent): Promise<boolean> {
    if (event.type !== "permission.asked" || !event.expiresAt) return false;
    return (await this.context.ledger.work.tickets({ id: event.ticket }))[0]?.decision === null;
  }

  /** What approving a ticket for the session would allow besides. With no rules, that is not on offer. */
  async grantsFor(ticket: Ticket): Promise<Rule[]> {
    if (ticket.host || ticket.question || !optionFor("allow", ticket.options)) return [];
    return rulesLike(this.context, (await this.require(ticket.session)).workspace, ticket);
  }

  /** The events after a position, now and to come, whichever process stores them. */
  events(
    session: Pick<Found, "name" | "key" | "lastSeq">,
    afterSeq: number,
    how: Omit<FeedOptions<never>, "show">,
  ): AsyncIterable<LedgerEvent> {
    return this.eventsAs(session, afterSeq, { ...how, show: (event) => event });
  }

  eventsAs<Shown>(
    session: Pick<Found, "name" | "key" | "lastSeq">,
    afterSeq: number,
    how: FeedOptions<Shown>,
  ): AsyncIterable<Shown> {
    return this.shared.feed.watch(session, afterSeq, how);
  }

  /** Those that were stored when the session was found. */
  history(found: Found, afterSeq: number = 0): AsyncIterable<LedgerEvent> {
    return this.events(found, afterSeq, { upTo: found.lastSeq });
  }

  /** A run's events, up to its end or to a ticket that still waits: as far as one request can take it. */
  async *stretch(found: Found, run: string, afterSeq: number, signal: AbortSignal): AsyncGenerator<LedgerEvent> {
    for await (const event of this.events(found, afterSeq, { signal })) {
      if (event.run !== run) continue;
      const waits = await this.waits(event);
      // Fronts know a ticket that waits by its expiry.
      yield event.type === "permission.asked" && !waits ? { ...event, expiresAt: undefined } : event;
      if (waits || event.type === "run.ended") return;
    }
  }

  /** The events of a run that is held here, to its end or to where it is left. If it breaks, the error follows them. */
  async *heldRun({ id, holder, key, afterSeq, ended }: HeldRun): AsyncGenerator<LedgerEvent> {
    const { name, live } = holder;
    const upTo = ended.catch(() => {}).then(() => live.journal.lastSeq);
    for await (const event of this.events({ name, key, lastSeq: live.journal.lastSeq }, afterSeq, { upTo })) {
      if (event.run !== id && event.type === "input") break;
      // A process that has taken the session over begins with no text, and its events are not this holder's to show.
      if (event.type !== "text" && event.type !== "thought" && !(await live.journal.hasStored(event.seq))) break;
      yield event;
      if (event.run === id && event.type === "run.ended") return;
    }
    await ended;
  }

  /** Only the user has a command line to take advice on. */
  protected refusal(status: ApiError["status"], message: string, advice?: string): Error {
    return this.caller.isUser ? new Refusal([message, advice].join(" ").trim()) : new ApiError(status, message);
  }
}
