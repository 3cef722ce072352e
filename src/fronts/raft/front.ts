import { RpcError } from "../../acp/errors.ts";
import type { Peer } from "../../acp/peer.ts";
import { isBlank, textBlock } from "../../core/content.ts";
import { allInput, type Tokens } from "../../core/events.ts";
import { messageOf, Refusal } from "../../core/failure.ts";
import { type JsonObject, textAt } from "../../core/json.ts";
import type { TierId } from "../../core/selection.ts";
import { newSessionName } from "../../launch/admission/request.ts";
import { NothingToAdopt } from "../../launch/supervisor.ts";
import { Sessions, USER } from "../../sessions/sessions.ts";
import { DEFAULT_MODEL, qualifiedModel, type Setting } from "../../setup/models.ts";
import { Link, type LinkPlan, type TurnEnd } from "../acp/link.ts";
import { contentParam, cwdParam, textParam } from "../acp/params.ts";
import { Settings } from "../acp/settings.ts";
import { RaftDialect } from "./dialect.ts";
import { routeFor } from "./routing.ts";
import { explained, neutral } from "./wording.ts";
import { lentBy } from "./wrapper.ts";

/** Ids come from Raft's server, which must not reach the user's other sessions. */
const PREFIX = "raft-";
const ADOPTABLE = /^[!-~]{1,120}$/;

export interface RaftChoices {
  sandbox: TierId | undefined;
  draft: boolean | undefined;
  /** From `initialize`, where one of Raft's clients puts it. */
  standingPrompt: string | undefined;
  /** OAR names its model only once the session is open, and takes the efforts from the answer. */
  isOar: boolean;
}

function sessionNotFound(): RpcError {
  return new RpcError(-32002, "Session not found", { code: "FS_NOT_FOUND" });
}

/** The ACP front as Raft's Grok driver speaks it: one session, which the model's prefix gives an agent. */
export class RaftFront {
  #link: Link | undefined;
  /** A session that has its id, and gets its agent with its model. */
  #unrouted: { id: string; params: unknown } | undefined;
  /** Whose trouble an error is. */
  #who = { id: "", title: "Gangway" };
  #opening: Promise<unknown> = Promise.resolve();

  private constructor(
    private readonly all: Sessions,
    private readonly peer: Peer,
    private readonly choices: RaftChoices,
  ) {}

  static async open({ env, folders }: Setting, peer: Peer, choices: RaftChoices): Promise<RaftFront> {
    return new RaftFront(await Sessions.open(env, folders), peer, choices);
  }

  async request(method: string, params: unknown, withdrawn: AbortSignal): Promise<unknown> {
    try {
      if (method === "session/new" || method === "session/load") {
        const opened = this.#open(params, method === "session/load", withdrawn);
        this.#opening = opened.catch(() => {});
        return await opened;
      }
      const unrouted = this.#unrouted;
      if (unrouted && unrouted.id === textAt(params, "sessionId")) {
        const opened = this.#open(unrouted.params, false, withdrawn, { ...unrouted, model: textAt(params, "modelId") });
        this.#opening = opened.catch(() => {});
        await opened;
      }
      const link = this.#link;
      if (!link || link.id !== textAt(params, "sessionId")) throw RpcError.invalidParams("That id is not open here.");
      if (method === "session/prompt") return await this.#prompt(link, params);
      if (method === "session/set_model") {
        const effort = textAt(params, "_meta", "reasoningEffort");
        const modelId = textParam(params, "modelId");
        await link.choose({ ...this.#route(modelId), effort });
        return { ...this.#settings(link), _meta: { model: { Ok: modelId } } };
      }
      if (method === "session/set_config_option") {
        if (textParam(params, "configId") !== "effort") throw RpcError.invalidParams("Only the effort can be set.");
        await link.choose({ effort: textParam(params, "value") });
        return this.#settings(link);
      }
      // After the answer to its prompt, Raft could not see the work. It keeps a refused message for the next turn.
      if (!link.isInTurn) throw new RpcError(-32010, "No turn is running.", { reason: "no_running_turn" });
      await link.inject([textBlock(textParam(params, "text"))], { mode: "steer", withdraws: "personal" });
      return { result: { status: "queued" } };
    } catch (error) {
      if (error instanceof RpcError) throw error;
      if (method === "_x.ai/interject") throw RpcError.internal(neutral(messageOf(error)));
      throw new RpcError(error instanceof Refusal ? -32602 : -32603, this.#explain(error));
    }
  }

  cancel(): void {
    this.#link?.cancel();
  }

  async close(): Promise<void> {
    await this.#opening;
    await this.#link?.close();
    await this.all.close();
  }

  #explain(error: unknown): string {
    return explained(this.#who, messageOf(error), error instanceof Refusal ? error.about : undefined);
  }

  #settings(link: Link): JsonObject {
    if (!this.choices.isOar) return {};
    const { configOptions } = new Settings(this.all.context, link, { provider: undefined }).describe();
    return { configOptions: configOptions.filter(({ id }) => id === "model" || id === "effort") };
  }

  #route(modelId: string | undefined): { agent: string; model?: string } {
    const { context } = this.all;
    const route = routeFor(context, modelId, undefined);
    if ("grok" in route) throw new Refusal("Restart this agent to use the real Grok.");
    this.#who = context.config.catalog.get(route.agent) ?? this.#who;
    return { agent: route.agent, model: route.model || undefined };
  }

  /** Unlike the real Grok, a load replays no history, because Raft would drop it. */
  async #open(
    params: unknown,
    loads: boolean,
    signal: AbortSignal,
    late?: { id: string; model?: string },
  ): Promise<JsonObject> {
    const { choices } = this;
    const sessions = this.all.for(USER);
    const { env, folders, config } = sessions.context;
    await this.#link?.close();
    this.#link = undefined;
    const id = late?.id ?? (loads ? textParam(params, "sessionId") : PREFIX + newSessionName());
    const session = id.startsWith(PREFIX) ? id : PREFIX + id;
    let model = late?.model ?? textAt(params, "_meta", "modelId");
    if (choices.isOar && !model && !late && !env.GROK_SHIM_PROFILE?.trim()) {
      if (!loads) {
        this.#unrouted = { id, params };
        return { sessionId: id };
      }
      const stored = ADOPTABLE.test(id) && (await sessions.find(session));
      if (!stored) throw sessionNotFound();
      model = qualifiedModel(stored.selection.agent, stored.selection.model ?? DEFAULT_MODEL);
    }
    const route = this.#route(model);
    const row = config.catalog.get(route.agent);
    const earlier = ADOPTABLE.test(id) && (await sessions.find(session));
    // Raft then makes a new one, which is a draft.
    if (choices.draft && earlier && !earlier.selection.draft) throw sessionNotFound();
    const isForeign = loads && !earlier;
    // The old shim gave Raft the agent's own ids.
    if (isForeign && (session === id || !ADOPTABLE.test(id) || !row?.quirks?.adoptsSessions)) throw sessionNotFound();

    const { clientMounts, command, ...lent } = lentBy(env, folders.userHome);
    const standing = textAt(params, "_meta", "systemPromptOverride") ?? choices.standingPrompt;
    // Tools that run in a resident service do not get this process's PATH.
    const hint = row?.service && command && `The raft command is not on your PATH. Call it as: ${command}`;
    const instructions = [standing, hint].filter(Boolean).join("\n\n") || undefined;
    const chosen = {
      sandbox: choices.sandbox,
      draft: choices.draft,
      provider: env.GANGWAY_PROVIDER?.trim() || undefined,
    };
    const plan: LinkPlan = {
      id,
      request: { ...route, ...lent, ...chosen, session, cwd: cwdParam(params), instructions },
      // Raft sends its whole choice at every start, so what it leaves out is the default again.
      options: {
        ...{ base: null, launch: { clientMounts }, policy: { approvesBlindly: true }, origin: "raft" },
        // Raft has no form for a question, so the agent asks in its text.
        capabilities: {},
      },
      dialect: (link) => new RaftDialect(link),
      adopts: isForeign ? id : undefined,
    };
    this.#link = await Link.open(sessions, this.peer, plan, signal).catch((error) => {
      throw error instanceof NothingToAdopt ? sessionNotFound() : error;
    });
    this.#unrouted = undefined;
    this.#link.start();
    return { sessionId: id, ...this.#settings(this.#link) };
  }

  /** A JSON-RPC error would mean "not delivered", and Raft would send the prompt again. */
  async #prompt(link: Link, params: unknown): Promise<JsonObject> {
    const content = contentParam(params, "prompt");
    if (isBlank(content)) return { stopReason: "end_turn" };
    let end: TurnEnd;
    try {
      end = await link.prompt(content);
    } catch (error) {
      return { stopReason: "error", agentResult: this.#explain(error) };
    }
    const { outcome, failure, reason, usage } = end;
    const _meta = usage && { usage: usageOf(usage) };
    if (outcome === "completed") return { stopReason: "end_turn", _meta };
    const agentResult = explained(this.#who, failure?.message ?? reason ?? "The turn was cancelled.", failure?.class);
    return { stopReason: outcome === "cancelled" ? outcome : "error", agentResult, _meta };
  }
}

/** As Grok counts: the input includes what the cache gave and took. */
function usageOf(tokens: Tokens): JsonObject {
  const { outputTokens, cachedReadTokens, cachedWriteTokens: cacheCreationTokens = 0 } = tokens;
  const inputTokens = allInput(tokens);
  return { inputTokens, outputTokens, totalTokens: inputTokens + outputTokens, cachedReadTokens, cacheCreationTokens };
}
