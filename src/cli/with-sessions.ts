import type { ConfigFile } from "../config/schema.ts";
import type { SessionApi } from "../sessions/api.ts";
import type { Sessions } from "../sessions/sessions.ts";

export const JSON_HELP = "print JSON, one object a line";
export const EVENTS_HELP = "print each event as a line of JSON";

type Opened = { sessions: SessionApi; all: Sessions };

/** Loads the session API and the command's own code only once it is known that they are needed. */
export async function withSessions<Module>(
  code: Promise<Module>,
  act: (module: Module, sessions: SessionApi, all: Sessions) => number | Promise<number>,
): Promise<void> {
  process.exitCode = await withLazySessions(async (open) => {
    const { sessions, all } = await open();
    return act(await code, sessions, all);
  });
}

/** For a command that may do without the config and the ledger. `settings` stand in for the config's file. */
export async function withLazySessions<T>(
  act: (open: () => Promise<Opened>) => Promise<T>,
  settings?: ConfigFile,
): Promise<T> {
  let opening: Promise<Opened> | undefined;
  const open = async (): Promise<Opened> => {
    const { Sessions, USER } = await import("../sessions/sessions.ts");
    const all = await Sessions.open(process.env, undefined, settings);
    return { sessions: all.for(USER), all };
  };
  try {
    return await act(() => (opening ??= open()));
  } finally {
    await (await opening)?.all.close();
  }
}
