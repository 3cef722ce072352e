import { Refusal } from "../core/failure.ts";
import { parsePortPair } from "../core/ports.ts";
import { quoteWord } from "../core/tool-call.ts";
import { unlessAborted } from "../core/waiting.ts";
import { HolderClient } from "../fronts/background/client.ts";
import { backgroundHolders, stopBackground } from "../placement/background.ts";
import type { SessionApi } from "../sessions/api.ts";
import type { Found } from "../sessions/found.ts";
import type { Sessions } from "../sessions/sessions.ts";
import { openInBackground, withLastWords } from "./background.ts";
import { EXIT } from "./exit-codes.ts";
import { onInterrupt } from "./interrupts.ts";
import { hasTerminal } from "./questions.ts";
import { Screen } from "./screen.ts";
import { terminalOptions } from "./selection-flags.ts";
import { RunView } from "./show-run.ts";

/** What a command starts in the background. */
export async function holdCommand(all: Sessions, name: string): Promise<number> {
  const { holdInBackground } = await import("../fronts/background/serve.ts");
  process.stderr.on("error", () => {});
  await holdInBackground(all, name, onInterrupt(), () => process.stderr.end());
  return EXIT.completed;
}

/** With no terminal, it shows the open run to its end or its next ticket. */
export async function attachCommand(
  sessions: SessionApi,
  session: string | undefined,
  { json }: { json?: boolean },
): Promise<number> {
  const found = await heldOrMeant(sessions, session);
  const { name, selection } = found;
  const view = new RunView(sessions, json === true, hasTerminal());
  const { screen, interrupted: signal } = view;
  if (!process.stdin.isTTY || !process.stderr.isTTY) {
    const [last] = await sessions.runs(found, 1);
    if (last) return view.follow(found, last.id, last.firstSeq - 1, []);
    throw new Refusal(`The session ${name} has no run to show.`);
  }
  return view.during(`Joining ${name}`, async () => {
    const fresh = async (): Promise<HolderClient> => {
      const options = terminalOptions({ mcp: true }, true);
      const stay = { keepsWarm: true, ports: [], screen, signal };
      return (await openInBackground(sessions, { agent: selection.agent, session: name }, options, stay)).client;
    };
    const client = (await HolderClient.find(sessions.context, name, signal)) ?? (await fresh());
    const { takeSeat } = await import("./conversation/take-seat.ts");
    const asked = Promise.all([client.call("reach"), sessions.require(name)]);
    const [launch, latest] = await unlessAborted(asked, signal).catch((error) => {
      client.hangUp();
      throw error;
    });
    screen.spin(undefined);
    return takeSeat(client, latest, {
      sessions,
      interrupted: signal,
      json,
      launch,
    });
  });
}

export async function stopCommand(sessions: SessionApi, session: string | undefined): Promise<number> {
  const { name } = await heldOrMeant(sessions, session);
  const screen = new Screen();
  const had = await withLastWords(sessions, name, screen, () => stopBackground(sessions.context.folders, name));
  screen.line([had ? `Stopped the session ${name}.` : `The session ${name} has nothing in the background.`]);
  return EXIT.completed;
}

export async function publishCommand(sessions: SessionApi, session: string | undefined, port: string): Promise<number> {
  const pair = parsePortPair(port);
  const { name, selection } = await heldOrMeant(sessions, session);
  const client = await HolderClient.find(sessions.context, name);
  const command = `gangway run ${selection.agent} --session ${quoteWord(name)} --publish ${port}`;
  if (!client) throw new Refusal(`The session ${name} has no agent in the background. Run: ${command}`);
  const lines = await client.call("publish", [pair]).finally(() => client.leave());
  new Screen(process.stdout).line([lines.join("\n")]);
  return EXIT.completed;
}

/** With no name, a session of this folder that has a holder comes before its last one. */
async function heldOrMeant(sessions: SessionApi, session: string | undefined): Promise<Found> {
  if (session !== undefined) return sessions.meant(session);
  const held = backgroundHolders(sessions.context.folders).map((holder) => holder.session);
  return sessions.lastIn(process.cwd(), held).catch(() => sessions.meant(undefined));
}
