import { RpcError } from "../acp/errors.ts";
import type { AgentRow } from "../catalog/row.ts";
import type { Ending, EventBody, PermissionOption, Tokens, ToolCall } from "../core/events.ts";
import { type Fault, FaultError, Refusal } from "../core/failure.ts";
import { field, isObject, type JsonObject, numberAt, objectsAt, present, textAt } from "../core/json.ts";
import { LIMITS } from "../core/limits.ts";
import type { Choices, Credential } from "../core/selection.ts";
import { VERSION } from "../core/version.ts";
import { within } from "../core/waiting.ts";
import { type Configured, configure } from "./configure.ts";
import { type Channel, Connection } from "./connection.ts";
import { Offers } from "./offers.ts";
import { Replay } from "./replay.ts";
import { isConversation, Updates } from "./updates.ts";
import { faultOf, Verdict } from "./verdict.ts";

const PROTOCOL_VERSION = 1;

export interface AgentListener {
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
  launched: Choices;
  workspace: string;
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
  readonly #updates = new Updates();
  readonly #connection: Connection;
  #hello: unknown;
  #sessionId = "";
  #replay: Replay | undefined;
  #verdict: Verdict | undefined;
  #heard = false;
  #muted = false;
  #diagnosticChars = 0;

  constructor(
    channel: Channel,
    private readonly setup: AgentSetup,
    private readonly listener: AgentListener,
  ) {
    this.#connection = new Connection(channel, setup.row.title, {
      request: (method, params, withdrawn) => this.#answer(method, params, withdrawn),
      notification: (method, params) => this.#hear(method, params),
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

  /** The name and version that the agent gives for itself. */
  get identity(): Record<string, string> {
    const version = textAt(this.#hello, "agentInfo", "version");
    return version ? { [textAt(this.#hello, "agentInfo", "name") ?? this.setup.row.id]: version } : {};
  }

  async initialize(): Promise<void> {
    this.#hello = await this.#step("initialize", {
      protocolVersion: PROTOCOL_VERSION,
      // The client's files and terminal lie outside the sandbox, so the agent uses its own.
      clientCapabilities: { fs: { readTextFile: false, writeTextFile: false }, terminal: false },
      clientInfo: { name: "gangway", version: VERSION },
    });
    const version = field(this.#hello, "protocolVersion");
    if (version === PROTOCOL_VERSION) return;
    const message = `${this.setup.row.title} speaks ACP version ${version}, and Gangway speaks ${PROTOCOL_VERSION}.`;
    throw new FaultError({ class: "protocol", message });
  }

  async newSession(): Promise<void> {
    this.#replay = undefined;
    this.offers.recall({});
    const result = await this.#open("session/new", {});
    const id = textAt(result, "sessionId");
    if (!id) throw new FaultError({ class: "protocol", message: `${this.setup.row.title} gave no session id.` });
    this.#sessionId = id;
    this.offers.learn(result);
  }

  /** Returns why the conversation could not be restored, or nothing if it was. */
  async restore(saved: Saved): Promise<string | undefined> {
    const { row, credential } = this.setup;
    const trusted = row.quirks?.restore?.[credential];
    const resumes = !trusted && Boolean(field(this.#hello, "agentCapabilities", "sessionCapabilities", "resume"));
    const loads = trusted !== "never" && field(this.#hello, "agentCapabilities", "loadSession") === true;
    if (!resumes && !loads) return "it cannot restore one";

    const replay = new Replay(saved.lastText);
    this.#replay = replay;
    let result: unknown;
    try {
      result = await this.#open(resumes ? "session/resume" : "session/load", { sessionId: saved.id });
    } catch (error) {
      if (error instanceof RpcError) return faultOf(error).message;
      throw error;
    }
    if (row.quirks?.emptyLoadIsMissing && Object.keys(result ?? {}).length === 0) return "it no longer has it";
    this.#sessionId = textAt(result, "sessionId") ?? saved.id;
    this.offers.recall(saved.offers);
    this.offers.learn(result);
    if (resumes || (await replay.finished())) return undefined;
    throw new FaultError({ class: "protocol", message: `${row.title} did not stop replaying its history.` });
  }

  configure(choices: Choices): Promise<Configured> {
    const call = (method: string, params: JsonObject): Promise<unknown> =>
      this.#step(method, { sessionId: this.#sessionId, ...params });
    return configure({ ...this.setup, offers: this.offers, call }, choices);
  }

  /** Runs one turn. An error answer or a broken process is thrown. */
  async prompt(prompt: JsonObject[]): Promise<Ending & { usage?: Tokens }> {
    const verdict = new Verdict(this.setup.row.quirks ?? {}, this.setup.credential === "own");
    this.#verdict = verdict;
    this.#replay = undefined;
    const result = await this.#connection.request("session/prompt", { sessionId: this.#sessionId, prompt });
    const stopReason = field(result, "stopReason");
    // Only a turn that looks empty waits, for output that trails its end.
    if (stopReason === "end_turn") await within(verdict.output, LIMITS.emptyTurnMs);
    return { ...verdict.ending(stopReason), ...present({ usage: tokensOf(result) }) };
  }

  /** An error that the agent has reported in words during this turn. */
  reportedFault(): Fault | undefined {
    return this.#verdict?.reportedFault();
  }

  cancel(): void {
    this.#connection.notify("session/cancel", { sessionId: this.#sessionId });
  }

  /** Drops the text that follows. It would only be the agent's complaints about being stopped. */
  mute(): void {
    this.#muted = true;
  }

  drain(): Promise<void> {
    return this.#connection.drain();
  }

  #step(method: string, params: JsonObject): Promise<unknown> {
    return this.#connection.request(method, params, LIMITS.handshakeStepMs);
  }

  /** Makes or restores a session, with one `authenticate` if the agent asks for it. */
  async #open(method: string, extra: JsonObject): Promise<unknown> {
    const { row, credential, workspace, sessionMeta } = this.setup;
    const params = { ...extra, cwd: workspace, mcpServers: [], _meta: sessionMeta };
    const wantsLogin = (error: unknown): error is RpcError =>
      error instanceof RpcError &&
      error.needsAuthentication &&
      (!extra.sessionId || faultOf(error).class === "credential");
    try {
      return await this.#step(method, params);
    } catch (error) {
      if (!wantsLogin(error)) throw error;
      const methodId = row.authMethod?.[credential];
      if (!methodId) throw this.#signInRefusal(`needs a sign-in (${faultOf(error).message})`);
      const refuse = (cause: RpcError): never => {
        throw this.#signInRefusal(`could not sign in with "${methodId}" (${faultOf(cause).message})`);
      };
      await this.#step("authenticate", { methodId }).catch((cause) => {
        if (cause instanceof RpcError) refuse(cause);
        throw cause;
      });
      return this.#step(method, params).catch((cause) => {
        if (wantsLogin(cause)) refuse(cause);
        throw cause;
      });
    }
  }

  #signInRefusal(what: string): Refusal {
    const { row } = this.setup;
    const offered = objectsAt(this.#hello, "authMethods").map((method) => String(method.id));
    const byConfig = `Set auth_method under [agents.${row.id}] in config.toml to one of: ${offered.join(", ")}`;
    const remedy = row.login
      ? `Run: ${row.login.command}`
      : offered.length > 0
        ? byConfig
        : "Sign in with its own command.";
    return new Refusal(`${row.title} ${what}. ${remedy}`, "credential");
  }

  #hear(method: string, params: unknown): void {
    this.#heard = true;
    const update = field(params, "update");
    if (method !== "session/update" || !isObject(update)) return;
    if (this.#replay && isConversation(update)) {
      this.#replay.see(update);
      return;
    }
    const event = this.#updates.toEvent(update);
    if (event.type === "update") this.offers.learn(update);
    // The ledger has the user's own words already.
    if (update.sessionUpdate === "user_message_chunk" || (this.#muted && event.type === "text")) return;
    this.#verdict?.see(event);
    this.listener.record(event);
  }

  async #answer(method: string, params: unknown, withdrawn: AbortSignal): Promise<unknown> {
    this.#heard = true;
    if (method !== "session/request_permission") throw RpcError.methodNotFound(method);
    const toolCall = field(params, "toolCall");
    if (!isObject(toolCall)) throw RpcError.invalidParams("A permission request needs a toolCall.");
    const call = this.#updates.merge(toolCall);
    const options = objectsAt(params, "options").flatMap(({ optionId, kind, name }) =>
      typeof optionId === "string" ? { optionId, kind: String(kind), name: String(name ?? optionId) } : [],
    );
    this.#verdict?.see({ type: "tool", call });
    const chosen = await this.listener.permission(call, options, withdrawn);
    return { outcome: chosen ? { outcome: "selected", optionId: chosen.optionId } : { outcome: "cancelled" } };
  }

  #keepDiagnostic(line: string): void {
    const room = LIMITS.diagnosticChars - this.#diagnosticChars;
    if (room <= 0) return;
    this.#diagnosticChars += line.length;
    const text = line.length < room ? line : `${line.slice(0, room).replace(/\S*$/, "")}[no more is kept]`;
    this.listener.record({ type: "diagnostic", text });
  }
}

function tokensOf(result: unknown): Tokens | undefined {
  // Gemini reports only under `_meta`.
  const usage = field(result, "usage") ?? field(result, "_meta", "quota", "token_count");
  const inputTokens = numberAt(usage, "inputTokens") ?? numberAt(usage, "input_tokens");
  if (inputTokens === undefined) return undefined;
  return {
    inputTokens: inputTokens + (numberAt(usage, "cachedWriteTokens") ?? 0),
    outputTokens: numberAt(usage, "outputTokens") ?? numberAt(usage, "output_tokens") ?? 0,
    cachedReadTokens: numberAt(usage, "cachedReadTokens") ?? 0,
  };
}
