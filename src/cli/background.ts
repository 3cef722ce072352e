import { fileURLToPath } from "node:url";
import type { PortPair } from "../core/ports.ts";
import type { SessionRequest } from "../core/request.ts";
import { unlessAborted } from "../core/waiting.ts";
import { HolderClient, HolderGone } from "../fronts/background/client.ts";
import type { HolderCalls } from "../fronts/background/protocol.ts";
import type { Admission } from "../launch/admission/admission.ts";
import { sessionNameFor } from "../launch/admission/request.ts";
import type { SessionApi } from "../sessions/api.ts";
import type { Found } from "../sessions/found.ts";
import type { OpenOptions } from "../sessions/opening.ts";
import { fingerprintOf } from "../sessions/warmth.ts";
import { forHolder, sayLastWords, sayWaiting } from "./kept-run.ts";
import type { Screen } from "./screen.ts";

// The build puts this entry beside every other file of the bundle.
const ENTRY = fileURLToPath(new URL("./cli.js", import.meta.url));

export interface Stay {
  keepsWarm: boolean;
  ports: PortPair[];
  screen: Screen;
  signal: AbortSignal;
}

/** Admits a request here, where a person can be asked, and hands it to the session's background holder, old or new. */
export async function openInBackground(
  sessions: SessionApi,
  request: SessionRequest,
  given: OpenOptions,
  { keepsWarm, ports, screen, signal }: Stay,
): Promise<{ client: HolderClient; found: Found; admission: Admission }> {
  const { context } = sessions;
  const { folders, env } = context;
  const name = sessionNameFor(request);
  const commandKeys = new Map<string, string>();
  const { request: whole, options } = forHolder(request, given, folders);
  const admission = await sessions.makeReady(name, whole, { ...options, commandKeys, signal });
  const { wanted, workspace, selection, row } = admission;
  if (!(await sessions.find(name))) await context.ledger.createSession(name, workspace, selection, options.origin);
  const notices = [...admission.notices];
  const enter = async (client: HolderClient): Promise<ReturnType<HolderCalls["open"]>> => {
    const changed = await client.call("fit", fingerprintOf(context, admission, options.policy ?? {}));
    const visit = {
      wanted,
      options,
      rules: context.config.rules,
      notices,
      env,
      keys: [...commandKeys],
      keepsWarm,
      ports,
    };
    return changed.length > 0 ? { changed, lines: [] } : client.call("open", visit);
  };
  const attempt = async (): Promise<HolderClient | undefined> => {
    const client =
      (await HolderClient.find(context, name, signal)) ??
      (await HolderClient.start([process.execPath, ENTRY], context, name, signal));
    client.onWait = (): void => sayWaiting(screen, name);
    try {
      const { changed, lines } = await unlessAborted(enter(client), signal);
      if (changed.length > 0) {
        notices.unshift(`Starting ${row.title} again, for a change in ${changed.join(", ")}.`);
        return void (await client.ended());
      }
      for (const line of lines) screen.line([line, "cyan"]);
      return client;
    } catch (error) {
      if (signal.aborted) client.hangUp();
      else await client.leave();
      throw error;
    }
  };
  // A holder can end by itself just as it is reached.
  const reach = async (triesLeft: number): Promise<HolderClient> =>
    (await attempt().catch((error) =>
      error instanceof HolderGone && triesLeft > 0 ? undefined : Promise.reject(error),
    )) ?? reach(triesLeft - 1);
  const before = await sessions.find(name);
  const client = await reach(3);
  try {
    await sayLastWords(sessions, name, before?.lastSeq, screen);
    return { client, found: await sessions.require(name), admission };
  } catch (error) {
    // The connection would keep this command from ending.
    client.hangUp();
    throw error;
  }
}

/** For work during which a holder may end. */
export async function withLastWords<T>(
  sessions: SessionApi,
  name: string,
  screen: Screen,
  end: () => Promise<T>,
): Promise<T> {
  const before = await sessions.find(name);
  const result = await end();
  await sayLastWords(sessions, name, before?.lastSeq, screen);
  return result;
}
