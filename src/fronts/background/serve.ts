import { once } from "node:events";
import { createServer, type Socket } from "node:net";
import { RpcError } from "../../acp/errors.ts";
import { Peer } from "../../acp/peer.ts";
import { messageOf, Refusal } from "../../core/failure.ts";
import { LIMITS } from "../../core/limits.ts";
import { within } from "../../core/waiting.ts";
import { END_IF_IDLE, enlist } from "../../placement/background.ts";
import type { HeldRun } from "../../placement/holder.ts";
import { type Sessions, USER } from "../../sessions/sessions.ts";
import { takeFollowUp } from "./follow-up.ts";
import type { Guest } from "./guests.ts";
import { Keeper } from "./keeper.ts";
import { atSocket, type HolderCalls, REFUSED } from "./protocol.ts";

type Answers = {
  [Name in keyof HolderCalls]: (
    ...given: Parameters<HolderCalls[Name]>
  ) => ReturnType<HolderCalls[Name]> | Promise<ReturnType<HolderCalls[Name]>>;
};

/** Is a session's background holder until it has nothing to keep, or `stopped` fires. It calls `ready` either way. */
export async function holdInBackground(
  all: Sessions,
  name: string,
  stopped: AbortSignal,
  ready: () => void,
): Promise<void> {
  const { folders } = all.context;
  const keeper = new Keeper(all, all.for(USER), name);
  const sockets = new Set<Socket>();
  const flows: Promise<unknown>[] = [];
  const server = createServer((socket) => {
    sockets.add(socket.on("error", () => {}).once("close", () => sockets.delete(socket)));
    visit(keeper, socket, flows);
  });
  server.maxConnections = LIMITS.visitors;
  process.on(END_IF_IDLE, () => keeper.retire());
  stopped.addEventListener("abort", () => keeper.end());
  const resign = enlist(folders, name);
  try {
    if (!resign) return ready();
    await atSocket(folders, process.pid, async (path) => {
      await once(server.listen(path), "listening");
      ready();
      await keeper.done.promise.finally(() => server.close());
    });
  } finally {
    await keeper.close();
    await within(Promise.all(flows), LIMITS.lastWordsMs);
    resign?.();
    for (const socket of sockets) socket.destroySoon();
  }
}

function visit(keeper: Keeper, socket: Socket, flows: Promise<unknown>[]): void {
  const { sessions, name } = keeper;
  const gone = new AbortController();
  const guest: Guest = { gone: gone.signal, onWait: () => peer.notify("waits", {}) };
  const depart = keeper.arrive(guest);
  let isDetached = false;
  /** A run lasts only as long as the command that began it, unless that detaches. */
  let own: HeldRun | undefined;
  const leave = async ({ keepsTicket }: { keepsTicket: boolean }): Promise<boolean> => {
    const run = isDetached || (keepsTicket && keeper.keepsWarm) ? undefined : own;
    const live = run && keeper.holder.live.run;
    own = undefined;
    if (live && live.id === run.id) {
      if (keepsTicket) live.park(true);
      else if (gone.signal.aborted) keeper.holder.breakOff();
      else await sessions.cancel(keeper.holder);
    }
    await run?.ended.catch(() => {});
    return depart();
  };
  const flow = async (afterSeq: number): Promise<void> => {
    const { closed, live } = keeper.holder;
    const upTo = closed.promise.then(() => live.journal.lastSeq);
    for await (const event of sessions.events(await sessions.require(name), afterSeq, { signal: gone.signal, upTo })) {
      peer.notify("event", event);
      await peer.drained();
    }
  };
  const answers: Answers = {
    fit: (theirs) => keeper.fit(guest, theirs),
    open: (wanted) => keeper.open(guest, wanted),
    isLastIn: async ({ cwd }) => (await sessions.lastIn(cwd)).name === name,
    followUp: (wish) => takeFollowUp(keeper, guest, wish),
    start: ({ rules }) => keeper.start(guest, rules),
    ping(): void {},
    follow({ afterSeq }): void {
      guest.follows = true;
      const flowing = flow(afterSeq).catch(() => void socket.destroy());
      flows.push(flowing);
      void flowing.then(() => flows.splice(flows.indexOf(flowing), 1));
    },
    async prompt({ content }): Promise<{ run: string; afterSeq: number }> {
      own = await keeper.prompt(guest, content);
      return { run: own.id, afterSeq: own.afterSeq };
    },
    over: () =>
      Promise.resolve(own?.ended).then(
        () => ({}),
        (error) => ({ cause: messageOf(error) }),
      ),
    async send({ content }): Promise<void> {
      own = (await keeper.send(guest, content)) ?? own;
    },
    cancel: () => keeper.cancel(guest),
    answer: (reply) => keeper.answer(reply),
    choose: (choice) => keeper.choose(guest, choice),
    state: () => keeper.state(guest),
    publish: (ports) => keeper.publish(ports),
    reach(): ReturnType<HolderCalls["reach"]> {
      const { network, allowHosts, mounts, env } = keeper.holder.live.admission.wanted;
      return { network, allowHosts, mounts, env };
    },
    detach({ keepsWarm }): void {
      isDetached = true;
      keeper.keepsWarm = keepsWarm;
    },
    leave,
  };
  const peer: Peer = new Peer(socket, socket, {
    async request(method, params): Promise<unknown> {
      if (!Object.hasOwn(answers, method)) throw RpcError.methodNotFound(method);
      try {
        return await answers[method as keyof Answers](params as never);
      } catch (error) {
        throw error instanceof Refusal ? new RpcError(REFUSED, messageOf(error)) : error;
      }
    },
    notification(): void {},
    noise(): void {},
  });
  void peer.closed
    .then(() => gone.abort())
    .then(() => {
      // As after a crash of a command that holds its run itself, a ticket waits on.
      const live = own && keeper.holder.live;
      if (!live || live.approvals.tickets.length === 0) return leave({ keepsTicket: false });
      live.run?.park(true);
      return leave({ keepsTicket: true });
    })
    .catch(() => depart());
}
