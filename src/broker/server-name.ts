import { once } from "node:events";
import type { Duplex } from "node:stream";
import { LIMITS } from "../core/limits.ts";

const RECORD_HEAD = 5;
/** After the record's head, the message's head, the version and the random bytes. */
const SESSION_ID_AT = RECORD_HEAD + 4 + 2 + 32;
const SERVER_NAME = 0;

/**
 * The name for which a client begins TLS: a CDN serves many at one address. Its bytes are put back, for whoever
 * reads next.
 */
export async function serverNameOf(client: Duplex): Promise<string | undefined> {
  const signal = AbortSignal.timeout(LIMITS.connectMs);
  let hello = Buffer.alloc(0);
  while (hello.length < RECORD_HEAD || hello.length < RECORD_HEAD + hello.readUInt16BE(3)) {
    const more: Buffer | null = client.read();
    if (more) hello = Buffer.concat([hello, more]);
    else await once(client, "readable", { signal });
    if (hello.length > 0 && hello[0] !== 0x16) return undefined;
  }
  client.unshift(hello);
  let at = SESSION_ID_AT;
  // The session's id, the ciphers and the compressions each begin with their length.
  for (const bytes of [1, 2, 1]) at += bytes + hello.readUIntBE(at, bytes);
  for (at += 2; at + 4 <= hello.length; at += 4 + hello.readUInt16BE(at + 2)) {
    if (hello.readUInt16BE(at) !== SERVER_NAME) continue;
    return hello.toString("latin1", at + 9, at + 9 + hello.readUInt16BE(at + 7)).toLowerCase();
  }
  return undefined;
}
