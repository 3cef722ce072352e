import { addAbortListener } from "node:events";
import { RpcError } from "../../acp/errors.ts";
import type { Peer } from "../../acp/peer.ts";
import { textBlock } from "../../core/content.ts";
import { Refusal } from "../../core/failure.ts";
import { field, type JsonObject, present, textAt } from "../../core/json.ts";
import { LIMITS } from "../../core/limits.ts";
import type { SessionRequest } from "../../core/request.ts";
import { VERSION } from "../../core/version.ts";
import { newSessionName } from "../../launch/admission/request.ts";
import type { SessionApi } from "../../sessions/api.ts";
import type { OpenOptions } from "../../sessions/opening.ts";
import { discover } from "../../setup/discovery.ts";
import { installedModels, splitModel } from "../../setup/models.ts";
import { Auth } from "./auth.ts";
import { ClientCapabilities } from "./client-capabilities.ts";
import { Link, type LinkPlan, type TurnEnd } from "./link.ts";
import { runOwnCommand } from "./own-commands.ts";
import {
  badField,
  contentParam,
  cwdParam,
  foldersParam,
  idParam,
  mcpServersParam,
  refuseInitialOptions,
  systemPromptParam,
} from "./params.ts";
import type { Front } from "./serve.ts";
import { SessionList } from "./session-list.ts";
import { Settings } from "./settings.ts";
import { StandardDialect } from "./standard-dialect.ts";

/** What the command line asks for, for every session. */
export interface Defaults {
  request: Partial<SessionRequest>;
  options: OpenOptions;
}

interface Open {
  link: Link;
  settings: Settings;
}

/** A standard ACP v1 agent. */
export class AcpFront implements Front {
  readonly #open = new Map<string, Open>();
  readonly #auth: Auth;
  readonly #list: SessionList;
  #client = new ClientCapabilities({});
  #origin = "acp";
  #discovery: Promise<unknown> | undefined;

  constructor(
    private readonly sessions: SessionApi,
    private readonly peer: Peer,
    private readonly defaults: Defaults,
  ) {
    this.#auth = new Auth(sessions, defaults.request);
    this.#list = new SessionList(sessions.context, defaults.request.agent, () => [...this.#open.keys()]);
  }

  async request(method: string, params: unknown, withdrawn: AbortSignal): Promise<unknown> {
    try {
      return await this.#answer(method, params, withdrawn);
    } catch (error) {
      if (withdrawn.aborted) throw new RpcError(-32800, "Request cancelled");
      if (!(error instanceof Refusal)) throw error;
      throw new RpcError(error.about === "credential" ? -32000 : -32602, error.message, { class: error.about });
    }
  }

  notification(method: string, params: unknown): void {
    if (method === "session/cancel") this.#open.get(textAt(params, "sessionId") ?? "")?.link.cancel();
  }

  async close(): Promise<void> {
    await Promise.all([...this.#open.keys()].map((id) => this.#close(id)));
  }

  async #answer(method: string, params: unknown, withdrawn: AbortSignal): Promise<unknown> {
    switch (method) {
      case "initialize":
        this.#client = new ClientCapabilities(field(params, "clientCapabilities"));
        this.#origin = ["acp", /^[\w.-]{1,32}/.exec(textAt(params, "clientInfo", "name") ?? "") ?? []].flat().join(":");
        return this.#hello(field(params, "clientCapabilities"));
      case "authenticate":
        await this.#auth.authenticate(idParam(params, "methodId"), withdrawn);
        return {};
      case "logout":
        await this.#auth.logout(() => Promise.all([...this.#open.values()].map(({ link }) => link.stopAgent())));
        return {};
      case "session/delete": {
        const id = idParam(params, "sessionId");
        await this.#close(id);
        const found = await this.sessions.find(id);
        if (found) await this.sessions.remove(found);
        return {};
      }
      case "session/new":
        return this.#make(params, withdrawn);
      case "session/load":
      case "session/resume":
        return this.#reopen(params, method === "session/load", withdrawn);
      case "session/list":
        return this.#list.page(params);
      case "session/close":
        await this.#close(this.#named(params).link.id);
        return {};
      case "session/prompt": {
        const { link } = this.#named(params);
        const content = contentParam(params, "prompt");
        const answer = runOwnCommand(this.sessions, link.holder.name, content);
        if (answer) {
          link.send([{ sessionUpdate: "agent_message_chunk", content: textBlock(await answer) }]);
          return { stopReason: "end_turn" };
        }
        // When the client has gone, closing the session ends the run, and keeps its queue.
        addAbortListener(withdrawn, () => this.peer.isOpen && link.cancel());
        return promptResult(link, await link.prompt(content));
      }
      case "session/set_config_option": {
        const { settings } = this.#named(params);
        await settings.set(idParam(params, "configId"), field(params, "value"));
        return { configOptions: settings.describe().configOptions };
      }
      case "session/set_mode":
      case "session/set_model": {
        const { link, settings } = this.#named(params);
        const setting = method.slice("session/set_".length);
        await settings.set(setting, idParam(params, `${setting}Id`));
        link.send(settings.updates());
        return {};
      }
      case "session/inject": {
        const { link } = this.#named(params);
        const mode = idParam(params, "mode");
        if (mode !== "steer" && mode !== "queue") throw badField("mode", '"steer" or "queue"');
        return {
          messageId: await link.inject(contentParam(params, "content"), {
            mode,
            withdraws: mode === "steer" ? "all" : "none",
          }),
        };
      }
      case "session/revoke_inject": {
        const messageId = idParam(params, "messageId");
        if (await this.#named(params).link.withdraw(messageId)) return {};
        throw new RpcError(-32002, "That message is unknown, or the agent has it already.", { messageId });
      }
      default:
        throw RpcError.methodNotFound(method);
    }
  }

  #hello(capabilities: unknown): JsonObject {
    const { agent } = this.defaults.request;
    const rows = [...this.sessions.context.config.catalog.values()].filter(({ id }) => !agent || id === agent);
    return {
      protocolVersion: 1,
      agentInfo: { name: "gangway", title: "Gangway", version: VERSION },
      authMethods: this.#auth.methods(capabilities),
      agentCapabilities: {
        loadSession: true,
        auth: this.#auth.signsOut && { logout: {} },
        mcpCapabilities: { http: true },
        promptCapabilities: {
          image: true,
          embeddedContext: true,
          audio: rows.some(({ quirks }) => quirks?.takesAudio),
        },
        sessionCapabilities: {
          ...{ list: {}, resume: {}, close: {}, delete: {}, additionalDirectories: {}, systemPrompt: {} },
          inject: { modes: ["queue", "steer"], steerInStream: ["finish"] },
        },
      },
    };
  }

  #named(params: unknown): Open {
    const open = this.#open.get(idParam(params, "sessionId"));
    if (open) return open;
    throw RpcError.invalidParams("That session is not open on this connection.", { reason: "unknown_session" });
  }

  async #make(params: unknown, signal: AbortSignal): Promise<JsonObject> {
    const sessionId = newSessionName();
    const refusals: Refusal[] = [];
    for (const choice of await this.#candidates(signal)) {
      try {
        const { link, settings } = await this.#link(sessionId, choice, params, signal);
        link.start();
        return { sessionId, ...settings.describe() };
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        refusals.push(error);
      }
    }
    const messages = [...new Set(refusals.map(({ message }) => message))].join("\n");
    throw new Refusal(messages || "No agent is installed. Run: gangway agents install claude", refusals[0]?.about);
  }

  /** The agent that was asked for. If none was, any installed one, with those that are known to start first. */
  async #candidates(signal: AbortSignal, stored?: string): Promise<Pick<SessionRequest, "agent" | "model">[]> {
    const { context } = this.sessions;
    const { agent, model, provider, sandbox } = this.defaults.request;
    if (agent) return [{ agent, model }];
    const limit = AbortSignal.any([signal, AbortSignal.timeout(LIMITS.handshakeStepMs)]);
    const unseen = installedModels(context, provider).filter(({ isCached }) => !isCached);
    this.#discovery ??= Promise.allSettled(
      unseen.map(({ agent }) => discover(context, { agent, provider, sandbox }, limit)),
    );
    await this.#discovery;
    const named = model && splitModel(context, model);
    if (model && !named) throw new Refusal(`With no agent, --model takes AGENT_MODEL, such as claude_${model}.`);
    if (named || stored) return [named || { agent: stored ?? "", model }];
    const installed = installedModels(context, provider).sort((a, b) => Number(b.isCached) - Number(a.isCached));
    return installed.map(({ agent }) => ({ agent, model }));
  }

  async #reopen(params: unknown, replays: boolean, signal: AbortSignal): Promise<JsonObject> {
    const id = idParam(params, "sessionId");
    const stored = await this.sessions.find(id);
    const busy = this.#open.get(id)?.link.holder.isBusy ? this.#open.get(id) : undefined;
    if (!busy) await this.#close(id);
    if (!stored) throw new RpcError(-32002, "Session not found", { sessionId: id });
    const [choice = stored.selection] = await this.#candidates(signal, stored.selection.agent);
    await busy?.link.reopen(this.#planFor(id, choice, params));
    const { link, settings } = busy ?? (await this.#link(id, choice, params, signal));
    if (replays) await link.replay((dialect, event) => (dialect as StandardDialect).replay(event));
    link.start();
    return settings.describe();
  }

  #planFor(id: string, choice: Pick<SessionRequest, "agent" | "model">, params: unknown): LinkPlan {
    const { request, options } = this.defaults;
    refuseInitialOptions(params);
    const instructions = [request.instructions, ...systemPromptParam(params)].filter(Boolean).join("\n\n") || undefined;
    return {
      id,
      attaches: true,
      request: { ...request, ...choice, session: id, cwd: cwdParam(params), instructions },
      options: {
        ...options,
        origin: this.#origin,
        hasPerson: true,
        launch: { ...options.launch, mcpServers: mcpServersParam(params), furtherFolders: foldersParam(params) },
        capabilities: this.#client.passedOn,
      },
      dialect: (link) => new StandardDialect(link, this.#client, () => this.#open.get(id)?.settings.updates() ?? []),
    };
  }

  async #link(
    id: string,
    choice: Pick<SessionRequest, "agent" | "model">,
    params: unknown,
    signal: AbortSignal,
  ): Promise<Open> {
    const { request } = this.defaults;
    const link = await Link.open(this.sessions, this.peer, this.#planFor(id, choice, params), signal);
    const settings: Settings = new Settings(
      this.sessions.context,
      link,
      request.agent ? undefined : { provider: request.provider },
    );
    // Two loads of one session may have crossed.
    const replaced = this.#open.get(id);
    this.#open.set(id, { link, settings });
    await replaced?.link.close();
    return { link, settings };
  }

  async #close(id: string): Promise<void> {
    const open = this.#open.get(id);
    this.#open.delete(id);
    await open?.link.close();
  }
}

function promptResult(link: Link, { outcome, failure, reason, usage }: TurnEnd): JsonObject {
  const limit = reason?.includes("max_turn_requests") ? "max_turn_requests" : "max_tokens";
  const reasons: Record<string, string> = { completed: "end_turn", cancelled: "cancelled", refused: "refusal", limit };
  if (reasons[outcome]) return { stopReason: reasons[outcome], ...(usage && { _meta: { usage } }) };
  // A client meets -32000 with its sign-in, which cannot mend a provider's key. Zed also drops that error's message.
  const needsSignIn = failure?.class === "credential" && !link.live.admission.managed;
  if (needsSignIn) link.send(link.dialect.notice(failure.message));
  const code = needsSignIn ? -32000 : failure?.refusal ? -32602 : -32603;
  throw new RpcError(code, failure?.message ?? reason ?? outcome, { outcome, ...present({ ...failure }) });
}
