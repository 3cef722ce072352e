import { createHash, randomBytes, timingSafeEqual } from "node:crypto";
import { rowFor } from "../../catalog/index.ts";
import { Refusal } from "../../core/failure.ts";
import type { TokenRecord } from "../../ledger/registry.ts";
import type { Context } from "../../runs/context.ts";

/** Whoever holds a token. */
export type Caller = Pick<TokenRecord, "id" | "name" | "isAdmin" | "agents" | "maxRuns" | "maxTokens">;

const CONFIGURED_ADMIN: Caller = { id: "admin", name: "admin", isAdmin: true };

/** A made token has 192 random bits, so a plain hash is enough. */
function hashOf(secret: string): string {
  return createHash("sha256").update(secret).digest("hex");
}

/** Gives the secret, which is not stored. */
export async function createToken(
  { ledger, config }: Context,
  wanted: Omit<Caller, "id">,
): Promise<{ id: string; secret: string }> {
  if (!/^[\w.@-]{1,64}$/.test(wanted.name))
    throw new Refusal("A token's name needs 1 to 64 letters, digits, or . @ _ -");
  if ((await liveTokens(ledger)).some(({ name }) => name === wanted.name)) {
    throw new Refusal(`There is a token "${wanted.name}" already. Revoke it, or choose another name.`);
  }
  const agents = wanted.agents?.map((agent) => rowFor(config.catalog, agent).id);
  const [id, secret] = [randomBytes(6).toString("hex"), `gwt-${randomBytes(24).toString("base64url")}`];
  await ledger.registry.addToken(hashOf(secret), {
    ...wanted,
    agents,
    id,
    usedTokens: 0,
    createdAt: Date.now(),
    revokedAt: null,
  });
  return { id, secret };
}

export async function revokeToken({ ledger }: Context, nameOrId: string): Promise<void> {
  const token = (await liveTokens(ledger)).find(({ id, name }) => [id, name].includes(nameOrId));
  if (!token) throw new Refusal(`There is no token "${nameOrId}". To list them, run: gangway token list`);
  await ledger.registry.revokeToken(token.id);
}

/** Makes an admin token if none is configured or stored, and gives its secret. */
export async function ensureAdminToken(context: Context): Promise<string | undefined> {
  if (context.env.GANGWAY_TOKEN?.trim() || (await liveTokens(context.ledger)).some(({ isAdmin }) => isAdmin))
    return undefined;
  return (await createToken(context, { name: `admin-${randomBytes(2).toString("hex")}`, isAdmin: true })).secret;
}

export async function callerWith({ env, ledger }: Context, secret: string): Promise<Caller | undefined> {
  const configured = env.GANGWAY_TOKEN?.trim();
  const hash = hashOf(secret);
  if (configured && timingSafeEqual(Buffer.from(hash), Buffer.from(hashOf(configured)))) return CONFIGURED_ADMIN;
  const token = await ledger.registry.token("hash", hash);
  return token?.revokedAt === null ? token : undefined;
}

export async function liveTokens(ledger: Context["ledger"]): Promise<TokenRecord[]> {
  return (await ledger.registry.tokens()).filter(({ revokedAt }) => revokedAt === null);
}
