import type { InitializeResponse, PermissionOptionKind, RequestPermissionResponse } from "@agentclientprotocol/sdk";
import { BareError, RpcError } from "../acp/errors.ts";
import {
  type AgentMethod,
  type AgentParams,
  type ClientMethod,
  type Incoming,
  isUpdate,
  type SessionCall,
} from "../acp/protocol.ts";
import type { AgentRow } from "../catalog/row.ts";
import type { EventBody, PermissionOption, ToolCall } from "../core/events.ts";
import { FaultError, Refusal } from "../core/failure.ts";
import { field, isObject, type JsonObject, numberAt, objectsAt, present, textAt } from "../core/json.ts";
import { LIMITS } from "../core/limits.ts";
import type { Choices, Credential, Menus } from "../core/selection.ts";
import { VERSION } from "../core/version.ts";
import { Capabilities } from "./capabilities.ts";
import { Commands } from "./commands.ts";
import { type Configuration, type Configured, changesBetween, configure, menusOf } from "./configure.ts";
import { type Channel, Connection } from "./connection.ts";
import { Offers } from "./offers.ts";
import { Replay } from "./replay.ts";
import { SignIn } from "./sign-in.ts";
import { type Prompt, Turn } from "./turn.ts";
import { isConversation, Updates } from "./updates.ts";
import { faultOf, Verdict } from "./verdict.ts";

const PROTOCOL_VERSION = 1;

/** A client with a person at it. */
export interface Client {
  /** What the agent is told that it can do, in ACP's form. */
  capabilities: JsonObject;
  /** Puts an `elicitation/create` to the person, and gives the response. */
  ask(request: JsonObject, withdrawn: AbortSignal): Promise<JsonObject>;
}

export interface AgentListener {
  client?: Client;
  /** The agent has changed these settings itself, during a turn or after one. */
  chose?(changes: Configuration): void;
  record(event: EventBody): void;
  /** Gives the option to select, or none to cancel the request. */
  permission(
    call: ToolCall,
    options: PermissionOption[],
    withdrawn: AbortSignal,
  ): Promise<PermissionOption | undefined>;
  /** The agent has sent a message. */
  alive(): void;
  /** Resolves when all that was recorded is stored. The agent is not read meanwhile. */
  stored(): Promise<void>;
}

export interface AgentSetup {
  row: AgentRow;
  credential: Credential;
  authMethod: string | undefined;
  launched: Choices & { instructions?: string };
  workspace: string;
  mcpServers: JsonObject[];
  sessionMeta?: JsonObject;
}

/** A conversation that the agent may still have. */
export interface Saved {
  id: string;
  offers: JsonObject;
  lastText: string;
}

/** One ACP agent process with one session, from handshake to turns. */
export class Agent {
  readonly offers = new Offers();
  readonly commands = new Commands();
  /** How often it has shrunk its context, and so may have lost what an early prompt told it. */
  compactions = 0;
  can: Capabilities;
  readonly #updates = new Updates();
  readonly #connection: Connection;
  /** The calls whose permission requests wait, each with the words that are to deny it. */
  readonly #asking = new Map<string, string | undefined>();
  #furtherFolders: string[] = [];
  #signIn: SignIn | undefined;
  #sessionId = "";
  #replay: Replay | undefined;
  #turn: Turn | undefined;
  #configuring = false;
  #heard = false;
  #muted: readonly EventBody["type"][] = [];
  #diagnosticChars = 0;
  #contextTokens = 0;

  constructor(
    channel: Channel,
    private readonly setup: AgentSetup,
    private readonly listener: AgentListener,
  ) {
    this.can = new Capabilities(setup.row, undefined);
    this.#connection = new Connection(channel, setup.row.title, {
      request: (method, params, withdrawn) => this.#answer(method as ClientMethod, params, withdrawn),
      notification: (method, params) => this.#hear(method as ClientMethod, params),
      noise: (line) => this.#keepDiagnostic(line),
      afterRead: () => {
        if (this.#heard) listener.alive();
        this.#heard = false;
        return listener.stored();
      },
    });
  }

  get sessionId(): string {
    return this.#sessionId;
  }

  get isAlive(): boolean {
    return this.#connection.isOpen;
  }

  get menus(): Menus {
    return menusOf({ ...this.setup, offers: this.offers });
  }

  async initialize(furtherFolders: string[] = []): Promise<void> {
    this.#furtherFolders = furtherFolders;
    const { row, authMethod } = this.setup;
    const hello = (await this.#step("initialize", {
      protocolVersion: PROTOCOL_VERSION,
      // The client's files and terminal lie outside the sandbox, so the agent uses its own.
      clientCapabilities: {
        ...this.listener.client?.capabilities,
        // The client's own would act outside the sandbox.
        fs: { readTextFile: false, writeTextFile: false },
        terminal: false,
      },
      clientInfo: { name: "gangway", version: VERSION },
    })) as Incoming<InitializeResponse>;
    this.can = new Capabilities(row, hello);
    const authenticate = (methodId: string): Promise<unknown> => this.#step("authenticate", { methodId });
    this.#signIn = new SignIn(row, authMethod, this.can.authMethods, authenticate);
    const remote = this.setup.mcpServers.find(({ type }) => type === "http");
    if (remote && hello?.agentCapabilities?.mcpCapabilities?.http !== true) {
      throw new Refusal(
        `${row.title} takes no HTTP MCP server, and "${remote.name}" is one. Pass --no-mcp, or set agents under [mcp.${remote.name}].`,
      );
    }
    const version = hello?.protocolVersion;
    if (version === PROTOCOL_VERSION) return;
    const message = `${row.title} speaks ACP version ${version}, and Gangway speaks ${PROTOCOL_VERSION}.`;
    throw new FaultError({ class: "protocol", message });
  }

  async newSession(): Promise<void> {
    this.#replay = undefined;
    this.offers.recall({});
    const result = await this.#open("session/new");
    const id = textAt(result, "sessionId");
    if (!id) throw new FaultError({ class: "protocol", message: `${this.setup.row.title} gave no session id.` });
    this.#sessionId = id;
    this.offers.learn(result);
  }

  /** Returns why the conversation could not be restored, or nothing if it was. */
  async restore(saved: Saved): Promise<string | undefined> {
    const { row, credential } = this.setup;
    const trusted = row.quirks?.restore?.[credential];
    const resumes = !trusted && this.can.has("resume");
    if (!resumes && (trusted === "never" || !this.can.loads)) return "it cannot restore one";

    const replay = new Replay(saved.lastText, (update) => this.#take(update));
    this.#replay = replay;
    let result: unknown;
    try {
      result = await this.#open(resumes ? "session/resume" : "session/load", saved.id);
    } catch (error) {
      if (error instanceof RpcError) return faultOf(error).message;
      throw error;
    }
    if (row.quirks?.emptyLoadIsMissing && Object.keys(result ?? {}).length === 0) return "it no longer has it";
    this.#sessionId = textAt(result, "sessionId") ?? saved.id;
    this.offers.recall(saved.offers);
    this.offers.learn(result);
    if (resumes || (await replay.finished(row.quirks?.replaysLate === true))) return undefined;
    throw new FaultError({ class: "protocol", message: `${row.title} did not stop replaying its history.` });
  }

  configure(choices: Configuration): Promise<Configured> {
    this.#configuring = true;
    const notice = (text: string): void => this.listener.record({ type: "notice", text });
    return configure(
      { ...this.setup, offers: this.offers, call: this.#caller(LIMITS.handshakeStepMs), notice },
      choices,
    ).finally(() => {
      this.#configuring = false;
    });
  }

  /** The next turn. All that the agent says from now on counts for it. */
  nextTurn(kind: Prompt["kind"] = "message"): Turn {
    const { row, credential } = this.setup;
    const quirks = row.quirks ?? {};
    const replay = this.#turn ? undefined : this.#replay;
    const call: SessionCall = (method, params) => {
      replay?.sending(params);
      const answer = this.#caller()(method, params);
      return replay && method === "session/prompt" ? answer.finally(() => replay.end()) : answer;
    };
    const wire = {
      call,
      cancel: () => this.#connection.notify("session/cancel", { sessionId: this.#sessionId }),
      isOpen: () => this.isAlive,
      steering: this.can.steering,
      quirks,
    };
    this.#replay = replay;
    this.#turn = new Turn(wire, new Verdict(quirks, credential === "own"), kind);
    return this.#turn;
  }

  /** Has these words come with the denial of a call that it is asking about. Returns false if it has no way to hear them. */
  denyWith(toolCallId: string, words: string): boolean {
    const { passesOnErrors, denialMeta } = this.setup.row.quirks ?? {};
    if (!(passesOnErrors || denialMeta) || !this.#asking.has(toolCallId)) return false;
    this.#asking.set(toolCallId, words);
    return true;
  }

  async closeSession(): Promise<void> {
    if (this.can.has("close")) await this.#step("session/close", { sessionId: this.#sessionId }).catch(() => {});
  }

  /** Drops these events from now on. They would only be the agent's complaints about being stopped. */
  mute(...types: EventBody["type"][]): void {
    this.#muted = types;
  }

  drain(): Promise<void> {
    return this.#connection.drain();
  }

  #caller(limitMs?: number): SessionCall {
    return (method, params) =>
      this.#connection.request<AgentMethod>(method, { sessionId: this.#sessionId, ...params }, limitMs);
  }

  #step<M extends AgentMethod>(method: M, params: AgentParams<M>): Promise<unknown> {
    return this.#connection.request(method, params, LIMITS.handshakeStepMs);
  }

  #open(method: "session/new" | "session/load" | "session/resume", sessionId?: string): Promise<unknown> | undefined {
    const { workspace, sessionMeta, mcpServers, launched } = this.setup;
    const instructions = launched.instructions && this.can.instructionParams(launched.instructions);
    const takesFolders = this.#furtherFolders.length > 0 && this.can.has("additionalDirectories");
    const additionalDirectories = takesFolders ? this.#furtherFolders : undefined;
    const params: AgentParams<"session/new"> & Partial<AgentParams<"session/load">> = {
      sessionId,
      cwd: workspace,
      additionalDirectories,
      mcpServers,
      _meta: sessionMeta,
      ...(instructions || {}),
    };
    return this.#signIn?.around(() => this.#step(method, params), sessionId !== undefined);
  }

  #hear(method: ClientMethod, params: unknown): void {
    this.#heard = true;
    const receipt = this.setup.row.quirks?.receiptIn?.(method, params);
    if (receipt) this.#turn?.receive(receipt);
    const elicitationId = method === "elicitation/complete" && textAt(params, "elicitationId");
    if (elicitationId) this.listener.record({ type: "question.completed", elicitationId });
    const update = field(params, "update");
    if (method !== "session/update" || !isObject(update)) return;
    if (!(this.#replay && isConversation(update) && this.#replay.takes(update))) this.#take(update);
  }

  #take(update: JsonObject): void {
    const event = this.#updates.toEvent(update);
    if (event.type === "update") this.#learn(update);
    // The ledger has the user's own words already.
    if (isUpdate(update, "user_message_chunk") || this.#muted.includes(event.type)) return;
    this.#turn?.see(event);
    if (this.#turn?.kind === "briefing" && (event.type === "text" || event.type === "thought")) return;
    this.listener.record(event);
  }

  #learn(update: JsonObject): void {
    const before = isUpdate(update, "config_option_update", "current_mode_update") && this.menus;
    this.offers.learn(update);
    this.commands.learn(update);
    if (before) this.#reportChanges(before);
    const used = isUpdate(update, "usage_update") ? numberAt(update, "used") : undefined;
    // Few agents announce a compaction, but their context is far smaller after one.
    if (isUpdate(update, "compaction_update") || (used && used < this.#contextTokens / 2)) this.compactions++;
    this.#contextTokens = used || this.#contextTokens;
  }

  #reportChanges(before: Menus): void {
    // Before its first turn, and while it is being configured, it only echoes Gangway.
    if (!this.#turn || this.#configuring) return;
    const { menus } = this;
    const { options, mode, ...settings } = changesBetween(before, menus);
    // A mode that it does not list could not be set again, and would refuse every later run.
    const listed = menus.mode?.items.find(({ id }) => id === mode)?.id;
    // Only the user changes the model. An agent that falls back to another does so for one turn.
    const changes = present({ options, mode: listed, ...(this.#turn.kind === "command" && settings) });
    if (Object.keys(changes).length > 0) this.listener.chose?.(changes);
  }

  async #answer(method: ClientMethod, params: unknown, withdrawn: AbortSignal): Promise<unknown> {
    this.#heard = true;
    this.#replay?.end();
    const { client } = this.listener;
    if (method === "elicitation/create" && client?.capabilities.elicitation && isObject(params)) {
      const { sessionId: _, requestId: __, ...request } = params;
      return client.ask(request, withdrawn);
    }
    if (method !== "session/request_permission") throw RpcError.methodNotFound(method);
    return this.#permit(params, withdrawn);
  }

  async #permit(params: unknown, withdrawn: AbortSignal): Promise<RequestPermissionResponse> {
    const toolCall = field(params, "toolCall");
    if (!isObject(toolCall)) throw RpcError.invalidParams("A permission request needs a toolCall.");
    const { quirks } = this.setup.row;
    if (quirks?.describesCallsLate) await this.#updates.started(String(toolCall.toolCallId), LIMITS.lateCallMs);
    const call = this.#updates.mergeRequest(toolCall, quirks?.askedCommand?.(params));
    const options = objectsAt(params, "options").flatMap(({ optionId, kind, name }) =>
      typeof optionId === "string" ? { optionId, kind: String(kind), name: String(name ?? optionId) } : [],
    );
    const turn = this.#turn;
    turn?.see({ type: "tool", call: { ...call, status: "pending" } });
    this.#asking.set(call.toolCallId, undefined);
    const chosen = await this.listener.permission(call, options, withdrawn);
    const denial = this.#asking.get(call.toolCallId);
    this.#asking.delete(call.toolCallId);
    turn?.answered(call.toolCallId);
    if (denial && quirks?.passesOnErrors) {
      throw quirks.passesOnErrors === "bare" ? new BareError(denial) : RpcError.internal(denial);
    }
    if (!chosen) return { outcome: { outcome: "cancelled" } };
    const denies = chosen.kind === ("reject_once" satisfies PermissionOptionKind);
    const _meta = denies ? quirks?.denialMeta?.(denial ?? "This call was denied.") : undefined;
    return { outcome: { outcome: "selected", optionId: chosen.optionId }, _meta };
  }

  #keepDiagnostic(line: string): void {
    const room = LIMITS.diagnosticChars - this.#diagnosticChars;
    if (room <= 0) return;
    this.#diagnosticChars += line.length;
    const text = line.length < room ? line : `${line.slice(0, room).replace(/\S*$/, "")}[no more is kept]`;
    this.listener.record({ type: "diagnostic", text });
  }
}
