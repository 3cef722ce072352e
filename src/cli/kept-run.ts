// A run that a command begins in a background holder.
import { resolve } from "node:path";
import type { Folders } from "../config/folders.ts";
import type { Decision } from "../core/commands.ts";
import type { Content } from "../core/content.ts";
import type { LedgerEvent, PermissionAsked } from "../core/events.ts";
import { expandHome } from "../core/paths.ts";
import type { SessionRequest } from "../core/request.ts";
import { quoteWord } from "../core/tool-call.ts";
import type { HolderClient } from "../fronts/background/client.ts";
import type { SessionMark } from "../fronts/background/protocol.ts";
import type { SessionApi } from "../sessions/api.ts";
import type { OpenOptions } from "../sessions/opening.ts";
import { EXIT } from "./exit-codes.ts";
import { putQuestion } from "./questions.ts";
import type { RunScreen } from "./run-screen.ts";
import type { Screen } from "./screen.ts";
import type { RunFlags } from "./selection-flags.ts";

export interface KeptRun {
  view: RunScreen;
  client: HolderClient;
  session: SessionMark;
  /** Most runs need no ledger in this process, so it may be opened only by this call. */
  sessions(): Promise<SessionApi>;
  /** Fires when the person leaves the run in the background. */
  left: AbortController;
}

/** A holder has another current folder, and may later be asked to publish a port. */
export function forHolder<Request extends Pick<SessionRequest, "mounts">>(
  request: Request,
  options: OpenOptions,
  { userHome }: Folders,
): { request: Request; options: OpenOptions } {
  const mounts = request.mounts?.map((one) => ({ ...one, path: resolve(expandHome(one.path, userHome)) }));
  return { request: { ...request, mounts }, options: { ...options, launch: { ...options.launch, takesCalls: true } } };
}

/** Ctrl-\ holds from this call on: the run is then begun, and left at once. */
export function onDetachKey(): AbortController {
  const left = new AbortController();
  process.on("SIGQUIT", () => left.abort());
  return left;
}

/** Begins the run, shows it until it ends, waits or is left, and then leaves the holder. */
export async function runKept(kept: KeptRun, message: () => Content, flags: RunFlags): Promise<number> {
  const { view, client, session } = kept;
  const { screen } = view;
  const shown = { lastSeq: session.lastSeq };
  let code: number | undefined;
  try {
    code = await show(kept, message(), flags.detach === true, shown);
    if (code !== undefined) return code;
    await client.call("detach", { keepsWarm: flags.keepWarm !== false });
    screen.spin(undefined);
    if (flags.detach && !flags.json) screen.write(`${session.name}\n`);
    sayDetached(screen, session.name);
    return EXIT.completed;
  } finally {
    screen.endLine();
    if (await client.leave(code === EXIT.waiting))
      await sayLastWords(await kept.sessions(), session.name, shown.lastSeq, screen);
  }
}

/** Shows the notices of a holder that has ended, such as of the jobs that have ended with it. */
export async function sayLastWords(
  sessions: SessionApi,
  name: string,
  afterSeq: number | undefined,
  screen: Screen,
): Promise<void> {
  const found = await sessions.find(name);
  for await (const event of found ? sessions.history(found, afterSeq) : [])
    if (event.type === "notice" && event.run === null) screen.line([`! ${event.text}`, "yellow"]);
}

export function sayDetached(screen: Screen, name: string): void {
  const word = quoteWord(name);
  screen.line([`In the background. Join it: gangway attach ${word} · End it: gangway stop ${word}`, "dim"]);
}

export function sayWaiting(screen: Screen, name: string): void {
  const text = `! Waiting for another run in the session ${name} to end. To join it: gangway attach ${quoteWord(name)}`;
  screen.line([text, "yellow"]);
}

/** Gives no exit code once the run is left, or with `detaches`. */
async function show(
  kept: KeptRun,
  content: Content,
  detaches: boolean,
  shown: { lastSeq: number },
): Promise<number | undefined> {
  const { view, client, left } = kept;
  view.cancel = (): void => void client.call("cancel").catch(() => {});
  view.interrupted.throwIfAborted();
  const { run, afterSeq } = await client.call("prompt", { content });
  // The run that it has waited for is not this command's to show.
  if (client.hasWaited) shown.lastSeq = afterSeq;
  if (left.signal.aborted) return undefined;
  const broken = new AbortController();
  client.call("over").then(
    ({ cause }) => cause && broken.abort(new Error(cause)),
    // The events end with that too.
    () => {},
  );
  for await (const event of client.events(shown.lastSeq, AbortSignal.any([left.signal, broken.signal]))) {
    shown.lastSeq = event.seq;
    await view.event(event);
    if (event.run === run && detaches) return undefined;
    if (event.run === run && event.type === "run.ended") return view.ended(event);
    if (event.type !== "permission.asked" || !event.expiresAt) continue;
    if (!(await (await kept.sessions()).waits(event))) continue;
    if (view.attended) await ask(kept, event);
    else if (event.run === run) return view.leftWaiting();
  }
  view.screen.endLine();
  broken.signal.throwIfAborted();
  return undefined;
}

async function ask(kept: KeptRun, event: PermissionAsked & LedgerEvent): Promise<void> {
  const { view, client, session, left } = kept;
  const sessions = await kept.sessions();
  const [moot, done] = [new AbortController(), new AbortController()];
  const watch = async (): Promise<void> => {
    for await (const later of sessions.events(session, event.seq, { signal: done.signal }))
      if (later.type === "permission.decided" && later.ticket === event.ticket) break;
  };
  void Promise.race([watch(), client.gone])
    .catch(() => {})
    .then(() => moot.abort());
  const asker = {
    workspace: session.workspace,
    moot: moot.signal,
    answer: (decision: Decision): Promise<unknown> => client.call("answer", { asked: event, decision }),
    cancel: view.cancel,
    detach: (): void => left.abort(),
  };
  await putQuestion(sessions.context, asker, event, !view.json).finally(() => done.abort());
}
