import { createRequire } from "node:module";
import { Ajv2020 } from "ajv/dist/2020.js";
import { expect, onTestFinished } from "vitest";
import { RpcClient } from "./rpc-client.ts";
import type { Json, World } from "./world.ts";

const schema = createRequire(import.meta.url)("@agentclientprotocol/sdk/schema/v1/schema.json");
const ajv = new Ajv2020({ strict: false, validateFormats: false }).addSchema(schema, "acp");
const EXTENSIONS = ["session/inject", "session/revoke_inject", "session/set_model"];

/** What the ACP schema has against the messages that an agent wrote, given those that it was sent. */
export function schemaErrors(written: Json[], sent: Json[]): string[] {
  return written.flatMap((message) => {
    const method = message.method ?? sent.find((one) => one.method && one.id === message.id).method;
    if (EXTENSIONS.includes(method) && !message.error) return [];
    const kind = message.method ? /(Request|Notification)$/ : /Response$/;
    const name = message.error
      ? "Error"
      : Object.keys(schema.$defs).find((one) => schema.$defs[one]["x-method"] === method && kind.test(one));
    const isValid = name && ajv.validate(`acp#/$defs/${name}`, message.error ?? message.params ?? message.result);
    return isValid && ajv.validate("acp", message) ? [] : `${JSON.stringify(message)}: ${ajv.errorsText()}`;
  });
}

export function text(words: string): Json[] {
  return [{ type: "text", text: words }];
}

/** A client of `gangway acp`. All that it receives is held to the schema when the test ends. */
export class AcpClient extends RpcClient {
  sessionId = "";
  opened: Json;

  static async connect(world: World, args: string[], clientCapabilities: Json = {}): Promise<AcpClient> {
    const client = new AcpClient(world.start("acp", ...args));
    onTestFinished(() => expect(schemaErrors(client.messages, client.sent)).toEqual([]));
    await client.result("initialize", { protocolVersion: 1, clientCapabilities });
    return client;
  }

  static async open(world: World, ...args: string[]): Promise<AcpClient> {
    const client = await AcpClient.connect(world, args, { session: { notices: {} } });
    client.opened = await client.result("session/new", { cwd: world.workspace, mcpServers: [] });
    client.sessionId = client.opened.sessionId;
    return client;
  }

  call(method: string, params: Json = {}): Promise<Json> {
    return this.request(method, { sessionId: this.sessionId, ...params });
  }

  prompt(script: string): Promise<Json> {
    return this.call("session/prompt", { prompt: text(script) });
  }

  inject(words: string, mode = "steer"): Promise<Json> {
    return this.call("session/inject", { mode, content: text(words) });
  }

  cancel(): void {
    this.send({ method: "session/cancel", params: { sessionId: this.sessionId } });
  }

  get notices(): string {
    return this.updates("notice")
      .map(({ title }) => title)
      .join("\n");
  }
}
