import { EventEmitter, once } from "node:events";
import { LineSplitter } from "../../src/acp/framing.ts";
import type { Json, Started } from "./world.ts";

/** A bare JSON-RPC client, which keeps every message that it gets, in order. */
export class RpcClient {
  readonly messages: Json[] = [];
  readonly sent: Json[] = [];
  /** Answers the other side's requests with `{result}` or `{error}`. */
  onRequest: (message: Json) => Json = () => ({ error: { code: -32601, message: "Method not found" } });
  onMessage: (message: Json) => void = () => {};
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #nextId = 1;
  #closed = false;

  constructor(readonly process: Started) {
    const lines = new LineSplitter(2 ** 26, async (line) => {
      const message = JSON.parse(line);
      this.messages.push(message);
      this.onMessage(message);
      this.#changes.emit("change");
      const answer = message.method && message.id !== undefined && (await this.onRequest(message));
      if (answer) this.send({ id: message.id, ...answer });
    });
    process.child.stdout.on("data", (text) => lines.push(Buffer.from(text)));
    void process.done.then(() => {
      this.#closed = true;
      this.#changes.emit("change");
    });
  }

  send(message: Json): void {
    this.sent.push(message);
    this.process.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  }

  /** The whole response, with its `result` or its `error`. */
  request(method: string, params: Json = {}): Promise<Json> {
    const id = this.#nextId++;
    this.send({ id, method, params });
    return this.until((message) => message.id === id && !message.method);
  }

  async result(method: string, params: Json = {}): Promise<Json> {
    const response = await this.request(method, params);
    if ("error" in response) throw new Error(`${method}: ${JSON.stringify(response.error)}`);
    return response.result;
  }

  /** The first message that matches, whether it has come or is still to come. */
  async until(matches: (message: Json) => boolean): Promise<Json> {
    for (let at = 0; ; at++) {
      while (at >= this.messages.length) {
        if (this.#closed)
          throw new Error(`It has exited:\n${this.process.stdout.slice(-2000)}\n${this.process.stderr}`);
        await once(this.#changes, "change");
      }
      if (matches(this.messages[at])) return this.messages[at];
    }
  }

  says(text: string): Promise<Json> {
    return this.until((message) => message.params?.update?.content?.text?.includes(text));
  }

  updates(kind?: string): Json[] {
    const all = this.messages.flatMap((message) => message.params?.update ?? []);
    return all.filter(({ sessionUpdate }) => !kind || sessionUpdate === kind);
  }

  get text(): string {
    return this.updates("agent_message_chunk")
      .map(({ content }) => content.text)
      .join("");
  }
}
