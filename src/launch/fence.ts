import { type ChildProcess, spawn } from "node:child_process";
import { fileURLToPath } from "node:url";
import type { TierId } from "../core/selection.ts";
import type { FenceOrder } from "../sandbox/fence.ts";
import { type Exit, exitOf, type Host, type Tree } from "../sandbox/tier.ts";

/** The rest of a lease is for ending the sandbox. */
const USABLE_SHARE = 0.9;
/** A timer that is set for 25 days fires at once. A term is extended long before this. */
const LONGEST_LEASE_MS = 24 * 24 * 60 * 60 * 1000;
const MOST_UNREAD_BYTES = 16 * 1024 * 1024;
const LAPSED: Exit = { exitCode: null, ending: "was stopped, because its worker had stalled and lost its lease" };

export interface FencedLaunch {
  id: string;
  session: string;
  tier: TierId;
  host: Host;
}

interface Term extends FencedLaunch {
  endsAt: number;
}

/**
 * Keeps a worker's agents from outlasting its leases. Other machines take a frozen worker's sessions, and cannot reach
 * its agents, which would write on in the shared folders. So a second process ends each one whose term is not extended.
 */
export class Fence {
  readonly #terms = new Set<Term>();
  /** By session, when its lease was last renewed. */
  readonly #leases = new Map<string, number>();
  readonly #leaseMs: number;
  readonly #beat: NodeJS.Timeout;
  #process: { child: ChildProcess; gone: Promise<unknown> } | undefined;

  constructor(leaseMs: number) {
    this.#leaseMs = Math.min(leaseMs, LONGEST_LEASE_MS);
    // An idle agent has no lease, but may have jobs. It stays as long as its worker is awake.
    const extendIdle = (): void => {
      for (const term of this.#terms) if (!this.#leases.has(term.session)) this.#extend(term);
    };
    this.#beat = setInterval(extendIdle, this.#leaseMs / 6).unref();
  }

  guard(launch: FencedLaunch, tree: Tree): Tree {
    const term = { ...launch, endsAt: Infinity };
    this.#terms.add(term);
    this.#extend(term);
    const stop = async (exitGraceMs: number): Promise<void> => {
      await tree.stop(exitGraceMs);
      if (this.#terms.delete(term)) this.#send({ id: term.id });
    };
    return { ...tree, stop, exited: tree.exited.then((exit) => (performance.now() > term.endsAt ? LAPSED : exit)) };
  }

  /** `sentAt` is when the renewal was sent, because the database may have begun the lease at any time since. */
  renewed(session: string, sentAt: number): void {
    // The answers can overtake each other.
    this.#setLease(session, Math.max(sentAt, this.#leases.get(session) ?? sentAt));
  }

  /** Another process has the session, so its agent gets no time to finish. */
  lost(session: string): void {
    if (this.#leases.has(session)) this.#setLease(session, -Infinity);
  }

  /** Its agent may still be ending. */
  hasLapsed(launch: string): boolean {
    return [...this.#terms].some(({ id, endsAt }) => id === launch && performance.now() > endsAt);
  }

  released(session: string): void {
    this.#leases.delete(session);
  }

  async close(): Promise<void> {
    clearInterval(this.#beat);
    this.#terms.clear();
    this.#process?.child.kill("SIGKILL");
    await this.#process?.gone;
  }

  #setLease(session: string, since: number): void {
    this.#leases.set(session, since);
    for (const term of this.#terms) if (term.session === session) this.#extend(term);
  }

  #extend(term: Term): void {
    const now = performance.now();
    if (now > term.endsAt) return;
    term.endsAt = (this.#leases.get(term.session) ?? now) + this.#leaseMs * USABLE_SHARE;
    this.#send({ id: term.id, term: { ms: Math.max(term.endsAt - now, 0), tier: term.tier, host: term.host } });
  }

  /** Each order is whole, so a process that has been killed is replaced with the next. */
  #send(order: FenceOrder): void {
    this.#process ??= this.#start();
    const { child } = this.#process;
    child.stdin?.write(`${JSON.stringify(order)}\n`);
    if ((child.stdin?.writableLength ?? 0) > MOST_UNREAD_BYTES) child.kill("SIGKILL");
  }

  #start(): { child: ChildProcess; gone: Promise<unknown> } {
    // The build puts it beside every other file of the bundle. It is detached, because Ctrl-Z stops a whole group.
    const script = fileURLToPath(new URL("./fence.js", import.meta.url));
    const child = spawn(process.execPath, [script], {
      cwd: "/",
      env: {},
      detached: true,
      stdio: ["pipe", "ignore", "ignore"],
    });
    child.stdin?.on("error", () => {});
    return { child, gone: exitOf(child).then(() => (this.#process = undefined)) };
  }
}
