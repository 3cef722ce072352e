import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { ConnectionClosed, RpcError } from "../../acp/errors.ts";
import { Peer } from "../../acp/peer.ts";
import type { Folders } from "../../config/folders.ts";
import type { LedgerEvent } from "../../core/events.ts";
import { Refusal } from "../../core/failure.ts";
import { LIMITS } from "../../core/limits.ts";
import { quoteWord } from "../../core/tool-call.ts";
import { LATE, unlessAborted, within } from "../../core/waiting.ts";
import type { Setting } from "../../launch/context.ts";
import { type BackgroundHolder, backgroundHolder, hasEnded } from "../../placement/background.ts";
import { atSocket, type HolderCalls, REFUSED } from "./protocol.ts";

/** A command's connection to a session's background holder. */
export class HolderClient {
  /** The holder waits for another run to end. */
  onWait: (() => void) | undefined;
  /** It has done so. */
  hasWaited = false;
  #isFrozen = false;
  readonly #events = new PassThrough({ objectMode: true });
  readonly #peer: Peer;

  private constructor(
    private readonly socket: Socket,
    private readonly holder: BackgroundHolder,
    /** For how long it may be silent. */
    public patienceMs: number,
  ) {
    const events = this.#events.on("error", () => {});
    this.#peer = new Peer(socket, socket, {
      request: async (method) => Promise.reject(RpcError.methodNotFound(method)),
      notification: (method, event) => {
        if (method === "event") return void (events.destroyed || events.write(event));
        if (!this.hasWaited) this.onWait?.();
        this.hasWaited = true;
      },
      noise(): void {},
    });
    void this.#peer.closed.then(() => events.end());
    void this.#watch();
  }

  static reach(folders: Folders, holder: BackgroundHolder, patienceMs: number): Promise<HolderClient> {
    return atSocket(folders, holder.pid, async (path) => {
      const socket = connect(path);
      await once(socket, "connect");
      return new HolderClient(socket, holder, patienceMs);
    });
  }

  /** Nothing if the session has none. One that is just beginning or ending is waited for. */
  static async find(
    { folders, config }: Setting,
    session: string,
    signal?: AbortSignal,
  ): Promise<HolderClient | undefined> {
    for (const deadline = Date.now() + 3 * LIMITS.killMs; ; await sleep(LIMITS.ledgerPollMs, undefined, { signal })) {
      const holder = backgroundHolder(folders, session);
      if (!holder) return undefined;
      const client = await HolderClient.reach(folders, holder, config.leaseMs + LIMITS.commandMs).catch(
        () => undefined,
      );
      if (client) return client;
      if (Date.now() > deadline) throw noAnswer(session);
    }
  }

  /** `command` runs this Gangway. */
  static async start(
    command: [string, ...string[]],
    setting: Setting,
    session: string,
    signal: AbortSignal,
  ): Promise<HolderClient> {
    const [program, ...args] = command;
    const child = spawn(program, [...args, "hold", "--", session], {
      detached: true,
      stdio: ["ignore", "ignore", "pipe"],
    });
    child.unref();
    // It closes this once it listens, and so keeps no pipe of the user's open.
    const said = await unlessAborted(text(child.stderr), signal).finally(() => child.stderr.destroy());
    const client = await HolderClient.find(setting, session, signal);
    if (client) return client;
    // It has given way to another, which has ended since for a command that wants a different agent.
    if (!said.trim()) throw new HolderGone(session);
    throw new Error(`The background holder could not start. ${said.trim().slice(-LIMITS.errorTextChars)}`);
  }

  get gone(): Promise<unknown> {
    return this.#peer.closed;
  }

  async call<Name extends keyof HolderCalls>(
    name: Name,
    ...[given]: Parameters<HolderCalls[Name]>
  ): Promise<ReturnType<HolderCalls[Name]>> {
    try {
      return (await this.#peer.request(name, given ?? {})) as ReturnType<HolderCalls[Name]>;
    } catch (error) {
      if (error instanceof ConnectionClosed) throw this.#loss();
      throw error instanceof RpcError && error.code === REFUSED ? new Refusal(error.message) : error;
    }
  }

  /** Until `signal` fires. It throws if the holder goes first. */
  async *events(afterSeq: number, signal?: AbortSignal): AsyncGenerator<LedgerEvent> {
    signal?.addEventListener("abort", () => this.#events.destroy());
    await this.call("follow", { afterSeq });
    try {
      yield* this.#events;
      throw this.#loss();
    } catch (error) {
      if (!signal?.aborted) throw error;
    }
  }

  /** Cancels the run that it has begun, unless it has detached. Returns whether the holder has ended with it. */
  async leave(keepsTicket: boolean = false): Promise<boolean> {
    const ends = await this.call("leave", { keepsTicket }).catch(() => false);
    if (ends) await this.ended();
    this.socket.destroy();
    return ends;
  }

  /** Leaves, and waits for no answer. */
  hangUp(): void {
    this.socket.destroy();
  }

  async ended(): Promise<void> {
    this.socket.destroy();
    await hasEnded(this.holder, 3 * LIMITS.killMs);
  }

  /** A call may take any time, so it is this that finds a holder frozen. */
  async #watch(): Promise<void> {
    while (!this.socket.destroyed) {
      await sleep(LIMITS.agentWatchMs, undefined, { ref: false });
      this.#isFrozen =
        (await within(
          this.call("ping").catch(() => {}),
          this.patienceMs,
        )) === LATE;
      if (this.#isFrozen) this.hangUp();
    }
  }

  #loss(): Error {
    const { session } = this.holder;
    return this.#isFrozen ? noAnswer(session) : new HolderGone(session);
  }
}

function noAnswer(session: string): Refusal {
  return new Refusal(`The background holder of ${session} does not answer. Run: gangway stop ${quoteWord(session)}`);
}

export class HolderGone extends Error {
  constructor(session: string) {
    super(`The background holder of ${session} has ended. See: gangway log ${quoteWord(session)}`);
  }
}
