import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { classify, isFullContext } from "../core/classify.ts";
import type { EventBody } from "../core/events.ts";
import { type Fault, messageOf } from "../core/failure.ts";
import { field, numberAt, parseJson, present, textAt } from "../core/json.ts";
import { formatBytes, LIMITS } from "../core/limits.ts";
import { hideSecrets, redact } from "../core/redact.ts";
import type { Provider } from "../core/selection.ts";
import { formatSeconds } from "../core/text.ts";
import { AnswerReader } from "./answer-reader.ts";
import { type Dialect, dialects } from "./apis.ts";
import { type ModelCall, readModelCall } from "./model-call.ts";
import { Token } from "./token.ts";
import { forwardable, readUpTo, retryAfterMs, send, type UpstreamRequest } from "./upstream.ts";
import type { WayOut } from "./way-out.ts";

const FIRST_BACKOFF_MS = 500;

export interface ProxyOptions {
  provider: Provider;
  key: string;
  wayOut: WayOut;
  /** False once the claim under which the token was given has passed to another. */
  isCurrent(): Promise<boolean>;
  /** The only model that the token may use. Without it, the agent's choice stands. */
  model: string | undefined;
  isSideCall?(call: ModelCall): boolean;
  record(event: EventBody): void;
  /** The provider is still answering. */
  alive(): void;
  /** A call that the turn needs has failed. Returns whether that ends a run; if so, the agent gets no answer. */
  fail(fault: Fault): boolean;
}

interface Rejection {
  fault: Fault;
  status: number;
  body: string;
}

/** One agent process's way to its model. It holds the key; the agent holds a token that ends with the proxy. */
export class ModelProxy {
  readonly token = new Token();
  readonly #dialect: Dialect;
  readonly #announcedSwaps = new Set<string | undefined>();
  // A model may think for longer than Node's default limit; the run's own limits bound the wait.
  readonly server = createServer({ requestTimeout: 0, keepAliveTimeout: 0 }, (request, response) => {
    this.#serve(request, response).catch(() => response.destroy());
  });

  constructor(private readonly options: ProxyOptions) {
    this.#dialect = dialects[options.provider.api];
  }

  /** What the API's clients expect at the end of a base URL. */
  get basePath(): string {
    return this.#dialect.basePath;
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { provider, key, model } = this.options;
    const { pathname, search } = new URL(request.url ?? "/", "http://proxy");
    const path = pathname.slice(this.#dialect.basePath.length);
    const generates = request.method === "POST" && this.#dialect.generates.test(path);
    const reads = /^(GET|POST)$/.test(request.method ?? "") && this.#dialect.reads.test(path);
    if (!this.token.isIn(request) || !(await this.options.isCurrent()))
      return refuse(response, 401, "this proxy needs its session's token");
    if (!generates && !reads) return refuse(response, 404, "this proxy serves only model routes");

    const body = await readUpTo(request, LIMITS.modelRequestBytes);
    if (body.length > LIMITS.modelRequestBytes) {
      return refuse(response, 413, `request_too_large: the limit is ${formatBytes(LIMITS.modelRequestBytes)}`);
    }
    const call = generates ? readModelCall(this.#dialect, path, body, model) : undefined;
    if (generates && !call) return refuse(response, 400, "a model call must be a JSON object");
    if (call?.swapped) this.#announceSwap(call);

    const agentLeft = new AbortController();
    response.once("close", () => response.writableFinished || agentLeft.abort());
    const outgoing: UpstreamRequest = {
      url: new URL(provider.baseUrl + (call?.path ?? path) + search),
      method: request.method ?? "GET",
      headers: { ...forwardable(request.headers), ...this.#dialect.keyHeaders(key), "accept-encoding": "identity" },
      body: call?.body ?? body,
    };
    const essential = call !== undefined && !this.options.isSideCall?.(call);
    const answer = await this.#ask(outgoing, essential, agentLeft.signal);
    if (!("fault" in answer)) return this.#relay(answer, response, call, essential, agentLeft.signal);
    if (essential && !isFullContext(answer.body, answer.status) && this.options.fail(answer.fault)) return;
    response.writeHead(answer.status, { "content-type": "application/json" }).end(answer.body);
  }

  #announceSwap({ requested, model }: ModelCall): void {
    if (this.#announcedSwaps.has(requested)) return;
    this.#announcedSwaps.add(requested);
    const text = `The agent asked for the model ${requested}. Gangway sent ${model}, the chosen one, instead.`;
    this.options.record({ type: "notice", text });
  }

  /** Asks the provider, and again while its error is one that passes and the wait fits the budget. */
  async #ask(outgoing: UpstreamRequest, retry: boolean, signal: AbortSignal): Promise<IncomingMessage | Rejection> {
    let firstFailure: number | undefined;
    for (let retries = 0; ; retries++) {
      const began = performance.now();
      const answer = await this.#askOnce(outgoing, signal);
      if (!("fault" in answer)) return answer;
      const { fault, status } = answer;
      const now = performance.now();
      firstFailure ??= now;
      const waitMs = fault.retryAfterMs ?? FIRST_BACKOFF_MS * 2 ** retries;
      const passes = (status === 429 || status >= 500) && fault.class !== "quota";
      // The next try is taken to fail as slowly as this one did.
      const fits = now - firstFailure + waitMs + (now - began) <= LIMITS.modelRetryBudgetMs;
      if (!retry || !passes || !fits || retries === LIMITS.modelRetries) return answer;
      const text = `${fault.message} (retry ${retries + 1} of ${LIMITS.modelRetries} in ${formatSeconds(waitMs)})`;
      this.options.record({ type: "notice", text });
      this.options.alive();
      await sleep(waitMs, undefined, { signal });
    }
  }

  async #askOnce(outgoing: UpstreamRequest, signal: AbortSignal): Promise<IncomingMessage | Rejection> {
    try {
      const answer = await send(this.options.wayOut, outgoing, signal);
      const status = answer.statusCode ?? 502;
      if (status < 300) return answer;
      const stalled = setTimeout(() => answer.destroy(), LIMITS.lastWordsMs);
      const read = await readUpTo(answer, LIMITS.modelErrorBytes).catch(() => "");
      clearTimeout(stalled);
      answer.destroy();
      const body = hideSecrets(read.toString(), [this.options.key]);
      const fault = this.#faultOf(`answered HTTP ${status}`, parseJson(body) ?? body, status);
      return { status, body, fault: { ...fault, ...present({ retryAfterMs: retryAfterMs(answer.headers) }) } };
    } catch (error) {
      signal.throwIfAborted();
      const cause = messageOf(error) || textAt(error, "code");
      const message = `Provider "${this.options.provider.name}" cannot be reached at ${outgoing.url.origin}: ${cause}`;
      return { status: 502, body: errorBody(message), fault: { class: "provider", message } };
    }
  }

  #faultOf(what: string, report: unknown, status?: number): Fault {
    const error = Array.isArray(report) ? report[0] : report;
    const evidence = typeof error === "string" ? error : JSON.stringify(error);
    const said = textAt(error, "error", "message") ?? textAt(error, "message") ?? evidence;
    const message = `Provider "${this.options.provider.name}" ${what}: ${said}`;
    return classify(redact(message, [this.options.key]), evidence, status);
  }

  async #relay(
    answer: IncomingMessage,
    response: ServerResponse,
    call: ModelCall | undefined,
    essential: boolean,
    agentLeft: AbortSignal,
  ): Promise<void> {
    const type = answer.headers["content-type"] ?? "";
    const fails = (fault: Fault): boolean => essential && !agentLeft.aborted && this.options.fail(fault);
    if (/html/.test(type) && fails(this.#faultOf("answered with a web page", "check its base_url"))) {
      answer.destroy();
      return;
    }
    const reader = new AnswerReader(this.#dialect, type.includes("event-stream"));
    response.writeHead(answer.statusCode ?? 200, forwardable(answer.headers)).flushHeaders();
    const endsRun = ({ error }: AnswerReader): boolean =>
      error != null &&
      !isFullContext(JSON.stringify(error)) &&
      fails(this.#faultOf("failed in mid-answer", error, numberAt(error, "code")));
    try {
      for await (const chunk of answer) {
        this.options.alive();
        reader.push(chunk);
        if (endsRun(reader)) return;
        if (!response.write(chunk)) await once(response, "drain", { signal: agentLeft });
      }
      reader.end();
      if (!endsRun(reader)) response.end();
    } catch (error) {
      if (!fails(this.#faultOf("broke off its answer", field(error, "code") ?? messageOf(error)))) response.destroy();
    } finally {
      const requestedModel = call?.swapped ? call.requested : undefined;
      if (call)
        this.options.record({ type: "usage", ...present({ model: call.model, requestedModel }), ...reader.tokens });
    }
  }
}

function errorBody(message: string): string {
  return JSON.stringify({ type: "error", error: { type: "gangway_error", message } });
}

function refuse(response: ServerResponse, status: number, message: string): void {
  response.writeHead(status, { "content-type": "application/json", connection: "close" }).end(errorBody(message));
}
