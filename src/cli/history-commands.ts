import { agentId } from "../core/selection.ts";
import type { Engine } from "../service/engine.ts";
import { EXIT } from "./exit-codes.ts";
import { onInterrupt } from "./interrupts.ts";
import { jsonLine } from "./plain-text.ts";
import { jsonRenderer, TextRenderer } from "./render.ts";
import { Screen } from "./screen.ts";
import { localTime, table } from "./table.ts";

export async function sessionsCommand(engine: Engine, flags: { json?: boolean }): Promise<number> {
  const screen = new Screen();
  const sessions = await engine.sessions();
  const rows = sessions.map(({ name, agent, model, state, updatedAt, workspace }) => {
    return [name, agentId(agent), model ?? "default", state, localTime(updatedAt), workspace];
  });
  if (flags.json) screen.write(sessions.map(jsonLine).join(""));
  else if (rows.length === 0) screen.line(['No sessions yet. Start one: gangway run claude "PROMPT"']);
  else screen.write(table([["SESSION", "AGENT", "MODEL", "STATE", "UPDATED", "WORKSPACE"], ...rows]));
  return EXIT.completed;
}

export async function logCommand(
  engine: Engine,
  session: string,
  flags: { json?: boolean; follow?: boolean },
): Promise<number> {
  const screen = new Screen(process.stdout);
  const renderer = flags.json ? jsonRenderer(screen) : new TextRenderer(screen, false);
  for await (const event of engine.history(session, flags.follow ? onInterrupt() : undefined)) {
    if (screen.closed.aborted) break;
    renderer.show(event);
    await screen.drained();
  }
  screen.endLine();
  return EXIT.completed;
}
