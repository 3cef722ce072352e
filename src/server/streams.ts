import { setMaxListeners } from "node:events";
import type { ServerResponse } from "node:http";
import { ApiError } from "../core/api-error.ts";

/** The requests that last: within a limit, and only as long as their token does. */
export class Streams {
  readonly #open = new Map<AbortController, string>();

  constructor(private readonly limit: number) {}

  get count(): number {
    return this.#open.size;
  }

  open(token: string, response: ServerResponse): AbortSignal {
    if (this.#open.size >= this.limit) throw new ApiError(429, `This server has ${this.limit} streams open.`, 5);
    const ending = new AbortController();
    setMaxListeners(0, ending.signal);
    const end = (): void => {
      this.#open.delete(ending);
      ending.abort(new ApiError(400, "The reader has gone."));
    };
    this.#open.set(ending, token);
    if (response.destroyed) end();
    else response.once("close", end);
    return ending.signal;
  }

  end(reason: ApiError, tokens?: string[]): void {
    for (const [ending, token] of this.#open) if (!tokens || tokens.includes(token)) ending.abort(reason);
  }
}
