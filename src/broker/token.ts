import { randomBytes, timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";

/** What an agent holds in place of a key. It opens one server of one launch. */
export class Token {
  readonly value = `gw-${randomBytes(24).toString("base64url")}`;

  isIn({ headers }: IncomingMessage): boolean {
    const expected = Buffer.from(this.value);
    return [headers["x-api-key"], headers["x-goog-api-key"], headers.authorization?.replace(/^Bearer /i, "")]
      .map((value) => Buffer.from(String(value)))
      .some((given) => given.length === expected.length && timingSafeEqual(given, expected));
  }
}
