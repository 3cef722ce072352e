import type { HolderClient } from "../../fronts/background/client.ts";
import { recapOf } from "../../reports/recap.ts";
import type { Found } from "../../sessions/found.ts";
import { withLastWords } from "../background.ts";
import { sayDetached } from "../kept-run.ts";
import { Screen } from "../screen.ts";
import { converse } from "./converse.ts";
import type { ConversationOptions, Seat } from "./seat.ts";

/** Holds a conversation through a session's background holder. One that has a run open is shown from its prompt on. */
export async function takeSeat(client: HolderClient, found: Found, options: ConversationOptions): Promise<number> {
  const { sessions } = options;
  const { name, workspace } = found;
  const [last] = await sessions.runs(found, 1);
  const afterSeq = last?.outcome === null ? last.firstSeq - 1 : found.lastSeq;
  let isDetached = false;
  const seat: Seat = {
    ...{ name, workspace },
    start: () => client.call("start", { rules: sessions.context.config.rules }),
    events: (signal) => client.events(afterSeq, signal),
    state: () => client.call("state"),
    send: (content) => client.call("send", { content }),
    cancel: () => client.call("cancel"),
    answer: (asked, decision) => client.call("answer", { asked, decision }),
    choose: (choice) => client.call("choose", choice),
    publish: (ports) => client.call("publish", ports),
    async detach(): Promise<void> {
      await client.call("detach", { keepsWarm: true });
      isDetached = true;
    },
  };
  const screen = new Screen();
  try {
    return await converse(seat, { ...options, recap: await recapOf(sessions, found) });
  } finally {
    await withLastWords(sessions, name, screen, () => client.leave()).finally(() => client.hangUp());
    if (isDetached) sayDetached(screen, name);
  }
}
