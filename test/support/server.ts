import { createParser } from "eventsource-parser";
import type { Json, Started, World } from "./world.ts";

export const ADMIN = "the-admin-token";

/** A running `gangway serve`, and a caller of its own API. */
export class Served {
  constructor(
    readonly world: World,
    readonly process: Started,
    readonly url: string,
    readonly token: string = ADMIN,
  ) {}

  static async start(world: World, port = "0"): Promise<Served> {
    world.env.GANGWAY_TOKEN ??= ADMIN;
    const process = world.start("serve", "--port", port);
    await process.shows("Gangway is serving at");
    return new Served(world, process, /serving at (\S+)/.exec(process.stderr)?.[1] ?? "");
  }

  get headers(): Record<string, string> {
    return { authorization: `Bearer ${this.token}` };
  }

  async withToken(name: string, ...flags: string[]): Promise<Served> {
    const { stdout } = await this.world.gangway("token", "create", name, ...flags);
    return new Served(this.world, this.process, this.url, stdout.trim());
  }

  /** `route` is such as "POST /api/sessions". */
  fetch(route: string, body?: Json, headers: object = {}, signal?: AbortSignal): Promise<Response> {
    const [method, path] = route.split(" ");
    const bytes =
      body === undefined || typeof body === "string" || body instanceof Uint8Array ? body : JSON.stringify(body);
    return fetch(this.url + path, {
      method,
      body: bytes,
      signal,
      headers: { ...this.headers, "content-type": "application/json", ...headers },
    });
  }

  async json(route: string, body?: Json, headers?: object): Promise<Json> {
    const response = await this.fetch(route, body, headers);
    return { status: response.status, ...(await response.json()) };
  }

  async session(body: Json = {}): Promise<string> {
    const made = await this.json("POST /api/sessions", body);
    if (made.status !== 200) throw new Error(JSON.stringify(made));
    return made.id;
  }

  send(session: string, text: string, headers?: object): Promise<Json> {
    return this.json(`POST /api/sessions/${session}/messages`, { text }, headers);
  }

  /** The events after `after`, up to the first of this type. */
  async until(session: string, type: string, after = 0): Promise<Json[]> {
    const events: Json[] = [];
    for await (const event of frames(await this.fetch(`GET /api/sessions/${session}/events/stream?after=${after}`))) {
      if (events.push(event) && event.type === type) return events;
    }
    throw new Error(`The stream ended with no ${type}: ${JSON.stringify(events)}`);
  }

  async turn(session: string, text: string): Promise<string> {
    const sent = await this.send(session, text);
    if (sent.status !== 200) throw new Error(JSON.stringify(sent));
    const events = await this.until(session, "run.ended", sent.afterSeq);
    return events.flatMap((event) => (event.type === "text" ? event.text : [])).join("");
  }
}

export async function* frames(response: Response): AsyncGenerator<Json> {
  const ready: Json[] = [];
  const parser = createParser({ onEvent: ({ data }) => ready.push(data === "[DONE]" ? data : JSON.parse(data)) });
  for await (const text of response.body?.pipeThrough(new TextDecoderStream()) ?? []) {
    parser.feed(text);
    yield* ready.splice(0);
  }
}
