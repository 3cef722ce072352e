// What a conversation reads from the ledger, so that it needs no store of its own and no holder.
import { isUpdate } from "../../acp/protocol.ts";
import { addTokens, type LedgerEvent, type Tokens } from "../../core/events.ts";
import { type JsonObject, numberAt, objectsAt, textAt } from "../../core/json.ts";
import { LIMITS } from "../../core/limits.ts";
import type { SessionApi } from "../../sessions/api.ts";
import type { Seat } from "./seat.ts";

const HISTORY_SESSIONS = 20;
const SEARCHED_UPDATES = 200;

/** What the person has sent in this session, and before that in the folder's other ones. Oldest first. */
export async function earlierMessages({ context: { ledger } }: SessionApi, seat: Seat): Promise<string[]> {
  const latest = await ledger.sessionNames({ workspaces: [seat.workspace], limit: HISTORY_SESSIONS + 1 });
  const others = latest.filter((name) => name !== seat.name);
  const texts: string[] = [];
  for (const name of [seat.name, ...others.slice(0, HISTORY_SESSIONS)]) {
    for await (const event of ledger.history.backwards(name, ["input"], 0)) {
      const text = event.type === "input" ? (textAt(event.content?.[0], "text") ?? event.text) : "";
      if (text.length <= LIMITS.rememberedChars) texts.unshift(text);
      if (texts.length === LIMITS.rememberedMessages) return texts;
    }
  }
  return texts;
}

/** What a session has used and been told, kept up to date from its events. */
export class Tally {
  runs = 0;
  tokens: Tokens | undefined;
  /** An estimate. Absent if no run has a price. */
  costUsd: number | undefined;
  /** Runs that have used tokens at an unknown price. */
  unpriced = 0;
  /** How much of the model's window is in use, where the agent says. */
  contextShare: number | undefined;
  /** The agent's own slash commands. */
  commands: JsonObject[] = [];
  #readSeq = 0;

  static async read({ context: { ledger } }: SessionApi, session: string, lastSeq: number): Promise<Tally> {
    const tally = new Tally();
    for await (const event of ledger.history.backwards(session, ["run.ended"], 0, lastSeq + 1)) tally.add(event);
    let searched = 0;
    for await (const event of ledger.history.backwards(session, ["update"], 0, lastSeq + 1)) {
      if (event.type === "update" && isUpdate(event.update, "available_commands_update")) tally.add(event);
      if (tally.commands.length > 0 || ++searched === SEARCHED_UPDATES) break;
    }
    tally.#readSeq = lastSeq;
    return tally;
  }

  add(event: LedgerEvent): void {
    if (event.type === "cleared") this.contextShare = undefined;
    if (event.type === "update") {
      const { update } = event;
      const [used, size] = [numberAt(update, "used"), numberAt(update, "size")];
      if (isUpdate(update, "usage_update") && used && size) this.contextShare = used / size;
      if (isUpdate(update, "available_commands_update")) this.commands = objectsAt(update, "availableCommands");
    }
    if (event.type !== "run.ended" || event.seq <= this.#readSeq) return;
    const { costUsd: cost } = event;
    this.runs++;
    if (event.usage) this.tokens = addTokens(this.tokens, event.usage);
    if (cost !== undefined) this.costUsd = (this.costUsd ?? 0) + cost;
    else if (event.usage) this.unpriced++;
  }

  /** Another agent has other commands, and another window. */
  forgetAgent(): void {
    this.commands = [];
    this.contextShare = undefined;
  }
}
