import { field, type JsonObject } from "../../core/json.ts";
import { agentId } from "../../core/selection.ts";
import type { Context } from "../../launch/context.ts";
import { realPath } from "../../setup/host.ts";
import { badField, cwdParam, idParam } from "./params.ts";

const SESSIONS_PER_PAGE = 100;
const KEPT_LISTINGS = 16;

/** `session/list`. The last active come first, so a listing keeps the order that it began with: any turn changes it. */
export class SessionList {
  readonly #listings = new Map<string, string[]>();

  constructor(
    private readonly context: Context,
    private readonly agent: string | undefined,
    private readonly open: () => string[],
  ) {}

  async page(params: unknown): Promise<JsonObject> {
    const archived = field(params, "archived") ?? "exclude";
    // Nothing is ever archived.
    if (archived === "only") return { sessions: [] };
    if (archived !== "exclude" && archived !== "include") throw badField("archived", '"exclude", "include" or "only"');
    const asked = field(params, "cwd") == null ? undefined : cwdParam(params);
    const cwd = asked && (realPath(asked) ?? asked);
    const { ledger } = this.context;
    // Clients make a session whenever their panel opens, and most are never used.
    const choice = {
      workspaces: cwd ? [cwd] : undefined,
      agent: this.agent && agentId(this.agent),
      usedOr: this.open(),
    };
    const { id, names, start } =
      field(params, "cursor") == null
        ? { id: crypto.randomUUID(), names: await ledger.sessionNames(choice), start: 0 }
        : this.#placeOf(idParam(params, "cursor"));
    const end = start + SESSIONS_PER_PAGE;
    if (end < names.length) this.#keep(id, names);
    const sessions = await ledger.sessionsNamed(names.slice(start, end));
    return {
      sessions: sessions.map(({ name, workspace, title, updatedAt }) => {
        return { sessionId: name, cwd: asked ?? workspace, title, updatedAt: new Date(updatedAt).toISOString() };
      }),
      nextCursor: end < names.length ? `${id}:${end}` : undefined,
    };
  }

  #placeOf(cursor: string): { id: string; names: string[]; start: number } {
    const [, id = "", start] = /^([\w-]+):(\d{1,9})$/.exec(cursor) ?? [];
    const names = this.#listings.get(id);
    if (names) return { id, names, start: Number(start) };
    throw badField("cursor", `a nextCursor from one of this connection's last ${KEPT_LISTINGS} listings`);
  }

  #keep(id: string, names: string[]): void {
    this.#listings.set(id, names);
    for (const old of [...this.#listings.keys()].slice(0, -KEPT_LISTINGS)) this.#listings.delete(old);
  }
}
