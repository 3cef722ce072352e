import type { SessionApi } from "../sessions/api.ts";
import type { Sessions } from "../sessions/sessions.ts";

export const JSON_HELP = "print JSON, one object a line";
export const EVENTS_HELP = "print each event as a line of JSON";

/** Loads the session API and the command's own code only once it is known that they are needed. */
export async function withSessions<Module>(
  code: Promise<Module>,
  act: (module: Module, sessions: SessionApi, all: Sessions) => number | Promise<number>,
): Promise<void> {
  const { Sessions, USER } = await import("../sessions/sessions.ts");
  const all = await Sessions.open(process.env);
  try {
    process.exitCode = await act(await code, all.for(USER), all);
  } finally {
    await all.close();
  }
}
