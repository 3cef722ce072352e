import type { IncomingHttpHeaders } from "node:http";
import type { Access } from "../access.ts";
import type { Setback } from "../setback.ts";
import { forwardable } from "../upstream.ts";
import { NotRenewed } from "./grant.ts";
import type { Masked } from "./reading.ts";
import type { Vault } from "./vault.ts";

const KEY_HEADERS = ["authorization", "x-api-key", "x-goog-api-key", "api-key"];
/** Each would make the server take a request for another than the one that was judged. */
const REROUTING = /^(x-(http-)?method(-override)?|x-(original|rewrite)-url|x-forwarded-host|api-key)$/;

/** A header of the sandbox's request that carries a key. Without `secret`, that key is not one of our stand-ins. */
export interface Shown {
  header: string;
  value: string;
  secret: Masked | undefined;
}

export function keysShown(headers: IncomingHttpHeaders, secrets: Masked[]): Shown[] {
  return KEY_HEADERS.flatMap((header) => {
    const value = String(headers[header] ?? "");
    const key = value.replace(/^(Bearer|token)\b */i, "");
    return key ? { header, value, secret: secrets.find(({ standIn }) => standIn.token === key) } : [];
  });
}

/**
 * One request's way to a maker's host. Only the headers that carry a stand-in change: in a body, a model could be
 * made to repeat the token.
 */
export class LoginAccess implements Access {
  readonly extras = [];
  #real: string[] = [];

  constructor(
    private readonly vault: Vault,
    private readonly origin: URL,
    private readonly shown: Shown[],
  ) {}

  get title(): string {
    return this.origin.host;
  }

  get key(): string {
    return this.#real[0] ?? "";
  }

  get keys(): string[] {
    return this.vault.tokens;
  }

  async prepare(): Promise<Setback | undefined> {
    try {
      this.#real = await Promise.all(this.shown.map(({ secret }) => (secret ? this.vault.token(secret.name) : "")));
      return undefined;
    } catch (error) {
      if (error instanceof NotRenewed) return error.setback;
      throw error;
    }
  }

  async renew(refused: string): Promise<boolean> {
    const secret = this.shown[0]?.secret;
    return secret !== undefined && (await this.vault.token(secret.name, refused)) !== refused;
  }

  url(path: string, search: string): URL {
    return new URL(this.origin.origin + path + search);
  }

  headers(agents: IncomingHttpHeaders): IncomingHttpHeaders {
    const kept = Object.entries(forwardable(agents)).filter(([name]) => !REROUTING.test(name));
    const keys = this.shown.map(({ header, value, secret }, at) => [
      header,
      secret ? value.slice(0, -secret.standIn.token.length) + this.#real[at] : value,
    ]);
    return Object.fromEntries([...kept, ["accept-encoding", "identity"], ...keys]);
  }
}
