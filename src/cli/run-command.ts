import { type Content, textBlock } from "../core/content.ts";
import { Refusal } from "../core/failure.ts";
import { isInside } from "../core/paths.ts";
import { parsePortPair } from "../core/ports.ts";
import type { SessionRequest } from "../core/request.ts";
import type { Admission } from "../launch/admission/admission.ts";
import { backgroundHolder } from "../placement/background.ts";
import type { SessionApi } from "../sessions/api.ts";
import type { Found } from "../sessions/found.ts";
import { agentAndWords, type OpenOptions } from "../sessions/opening.ts";
import { imageIn, imagesNamedIn } from "./attachments.ts";
import { EXIT } from "./exit-codes.ts";
import { onDetachKey, runKept } from "./kept-run.ts";
import { readPrompt } from "./prompt-input.ts";
import { hasTerminal } from "./questions.ts";
import { Screen } from "./screen.ts";
import { type RunFlags, requestFrom, terminalOptions } from "./selection-flags.ts";
import { RunView } from "./show-run.ts";

/** One command's wish, once its words have been read. */
interface Errand {
  request: SessionRequest;
  options: OpenOptions;
  flags: RunFlags;
  view: RunView;
  images: Content;
  /** Absent for a conversation. */
  message?: (admission: Admission) => Content;
}

export async function runCommand(sessions: SessionApi, given: string[], flags: RunFlags): Promise<number> {
  const { context } = sessions;
  const earlier = await earlierSession(sessions, flags);
  const [agent, ...words] = agentAndWords(context.config, given, flags.continue ? earlier : undefined);
  if (agent === undefined)
    throw new Refusal(
      'Name an agent, as in: gangway run claude "PROMPT". To go on with the last session, pass --continue.',
    );
  const converses = words.length === 0 && process.stdin.isTTY;
  if (converses && (!process.stderr.isTTY || flags.detach))
    throw new Refusal(`Give a prompt: gangway run ${agent} "PROMPT", or pipe one in.`);
  const prompt = converses ? undefined : await readPrompt(words, new Screen());
  const images = (flags.image ?? []).map((file) => imageIn(file));
  const request = { ...requestFrom(flags), agent, session: earlier?.name ?? flags.session, cwd: flags.cwd };
  if (hasTerminal() && !(await (await import("./offer-install.ts")).offerInstall(sessions, request)))
    return EXIT.cancelled;
  if (flags.mcp && hasTerminal()) await (await import("./trust.ts")).offerTrust(sessions, request);
  const view = new RunView(sessions, flags.json === true, hasTerminal());
  if (earlier) await welcomeBack(sessions, earlier, view, flags, converses);
  const options = { ...terminalOptions(flags, view.attended), isWatched: view.attended && !flags.detach };
  // Only what the user has typed may name a file. Piped text may be anybody's.
  const message = (admission: Admission): Content => [
    textBlock(prompt ?? ""),
    ...imagesNamedIn(words.join(" "), context, admission),
    ...images,
  ];
  const errand = { request, options, flags, view, images, message: converses ? undefined : message };
  const keepsWarm = flags.keepWarm ?? (flags.detach === true || (view.attended && request.session !== undefined));
  const isKept = earlier && backgroundHolder(context.folders, earlier.name);
  return view.during(flags.draft ? `Making a draft for ${agent}` : `Starting ${agent}`, () =>
    keepsWarm || converses || flags.detach || isKept
      ? runInBackground(sessions, errand, keepsWarm)
      : runHere(sessions, errand),
  );
}

async function earlierSession(
  sessions: SessionApi,
  { session, continue: continues, cwd }: RunFlags,
): Promise<Found | undefined> {
  if (continues && session !== undefined) throw new Refusal("Pass --continue or --session, and not both.");
  if (continues) return sessions.lastIn(cwd ?? process.cwd());
  return session === undefined ? undefined : sessions.findByStart(session, true);
}

async function welcomeBack(
  sessions: SessionApi,
  found: Found,
  { screen, attended }: RunView,
  flags: RunFlags,
  converses: boolean,
): Promise<void> {
  const { name, workspace, selection } = found;
  if (flags.cwd === undefined && !isInside(process.cwd(), workspace)) {
    const move = selection.draft ? "" : " To move it here, pass --cwd .";
    screen.line([`! The session ${name} works in ${workspace}, and not in this folder.${move}`, "yellow"]);
  }
  // A conversation shows its own.
  if (!flags.continue || !attended || converses) return;
  for (const line of await (await import("../reports/recap.ts")).recapOf(sessions, found)) screen.line([line, "dim"]);
}

async function runHere(sessions: SessionApi, { request, options, flags, view, message }: Errand): Promise<number> {
  const { screen, attended, interrupted: signal } = view;
  const ports = (flags.publish ?? []).map(parsePortPair);
  if (attended)
    process.once("SIGQUIT", () =>
      screen.line([
        "! This run cannot be detached. Next time, pass --keep-warm or --session. Ctrl-C cancels it.",
        "yellow",
      ]),
    );
  const holder = await sessions.open(request, {
    ...{ ...options, idleMs: 0, signal },
    launch: { ...options.launch, ...(ports.length > 0 && { takesCalls: true }) },
    onWait: () => screen.line([`! Waiting for another run in the session ${request.session} to end.`, "yellow"]),
    onRecovered: (run) => void view.show(run),
  });
  view.cancel = (): void => void sessions.cancel(holder);
  signal.throwIfAborted();
  const advice = (port: number): string => `To open it on this machine next time, pass --publish ${port}`;
  const watch =
    attended || ports.length > 0
      ? new (await import("../sessions/agent-watch.ts")).AgentWatch(holder, advice)
      : undefined;
  try {
    for (const line of (await watch?.publish(ports)) ?? []) screen.line([line, "cyan"]);
    return await view.show(await sessions.prompt(holder, message?.(holder.live.admission) ?? []));
  } finally {
    await watch?.close();
  }
}

async function runInBackground(sessions: SessionApi, errand: Errand, keepsWarm: boolean): Promise<number> {
  const { request, options, flags, view, message } = errand;
  const { screen, interrupted: signal } = view;
  const left = message && onDetachKey();
  const { openInBackground } = await import("./background.ts");
  const stay = { keepsWarm, ports: (flags.publish ?? []).map(parsePortPair), screen, signal };
  const { client, found, admission } = await openInBackground(sessions, request, options, stay);
  if (message && left) {
    const kept = { view, client, session: found, left, sessions: async () => sessions };
    return runKept(kept, () => message(admission), flags);
  }
  const { takeSeat } = await import("./conversation/take-seat.ts");
  const launch = await client.call("reach");
  screen.spin(undefined);
  return takeSeat(client, found, {
    sessions,
    interrupted: signal,
    json: flags.json,
    attachments: errand.images,
    launch,
  });
}
