import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parse, stringify } from "smol-toml";
import { onMachine } from "../test/support/machines.ts";
import type { Landed } from "./plan.ts";
import type { Random } from "./random.ts";
import type { Testbed } from "./testbed.ts";
import { type Place, Tripwires } from "./tripwires.ts";

export const TOKEN = "chaos";
const LEASE_MS = 2000;
const STOP_MS = 120_000;
/** graphile-worker prints this, with any fields of the error, when the database goes. The worker goes on. */
const LIBRARY_TRACE = /^Trace: .*\n(?:(?: +.*|\})\n)*? +at .*graphile-worker\/dist\/main\.js:\d+:\d+\n(?: +at .*\n)*/gm;
const FAULTS = [
  ...(["kill worker", "kill worker", "freeze worker", "freeze worker", "pause worker"] as const),
  ...(["kill server", "kill server", "pause server", "drain worker", "restart database", "crash database"] as const),
];
const PLACES: Record<"server" | "worker", Place[]> = {
  server: ["checkpoint", "writing files", "writing files", "writing files"],
  worker: ["checkpoint", "private git", "bringing back"],
};
/** A victim that does not come to the place in this time is struck wherever it is. */
const AIM_MS = 1500;

type FleetFault = (typeof FAULTS)[number];

/** One server or worker, on a machine of its own. */
class Member {
  url: string | undefined;
  isFaulted = false;
  child!: ChildProcess;
  readonly tripwires: Tripwires;

  constructor(
    readonly name: string,
    private readonly args: string[],
    private readonly bed: Testbed,
    private readonly trouble: string[],
  ) {
    this.tripwires = new Tripwires(join(bed.folder, `${name}-tripwires`));
  }

  /** As its supervisor would, this tries again while the database is away. */
  async start(): Promise<void> {
    const { cli, folder, env } = this.bed;
    for (let isUp = false; !isUp; ) {
      const child = spawn(...onMachine(this.name, process.execPath, cli, ...this.args), {
        cwd: folder,
        env: { ...env, ...this.tripwires.env, GANGWAY_HOME: join(folder, this.name), GANGWAY_TOKEN: TOKEN },
        stdio: ["ignore", "ignore", "pipe"],
      });
      this.child = child;
      let said = "";
      isUp = await new Promise<boolean>((resolve) => {
        child.stderr.on("data", (text) => {
          said += text;
          if (/is serving at|is ready/.test(said)) resolve(true);
        });
        child.on("close", (code) => {
          if (/^\s+at .*:\d+/m.test(said.replace(LIBRARY_TRACE, "")) || (isUp && code))
            this.trouble.push(`crashed: ${this.name}: ${said}`);
          resolve(false);
        });
      });
      this.url = /serving at (\S+)/.exec(said)?.[1];
    }
  }

  async stop(signal: NodeJS.Signals): Promise<void> {
    if (!this.child.kill(signal)) return;
    await once(this.child, "exit", { signal: AbortSignal.timeout(STOP_MS) }).catch(() => {
      this.trouble.push(`wedged: ${this.name} has not ended on ${signal}`);
      return this.stop("SIGKILL");
    });
  }
}

/** Two servers and three workers on the testbed's PostgreSQL, and all that can be done to them. */
export class FleetBed {
  readonly trouble: string[] = [];
  readonly #servers: Member[];
  readonly #workers: Member[];

  constructor(private readonly bed: Testbed) {
    const settings = {
      ...parse(readFileSync(join(bed.env.GANGWAY_HOME ?? "", "config.toml"), "utf8")),
      ...{ workspaces: join(bed.folder, "volume"), lease_seconds: LEASE_MS / 1000 },
      serve: { max_agents: 2, agents: ["steers", "queues"], drain_seconds: 10 },
    };
    const member = (name: string, ...args: string[]) => {
      mkdirSync(join(bed.folder, name));
      writeFileSync(join(bed.folder, name, "config.toml"), stringify(settings));
      return new Member(name, args, bed, this.trouble);
    };
    this.#servers = ["a", "b"].map((name) => member(name, "serve", "--no-worker", "--port", "0"));
    this.#workers = ["x", "y", "z"].map((name) => member(name, "worker"));
  }

  /** Some of them may lead nowhere. */
  get urls(): string[] {
    return this.#servers.flatMap(({ url }) => url ?? []);
  }

  async start(): Promise<void> {
    await Promise.all([...this.#servers, ...this.#workers].map((member) => member.start()));
  }

  async stop(): Promise<void> {
    await Promise.all([...this.#servers, ...this.#workers].map((member) => member.stop("SIGTERM")));
    for (const { tripwires } of [...this.#servers, ...this.#workers]) tripwires.close();
  }

  /** Resolves once the fault has been mended. It does nothing if its victim is under one. */
  async strike(random: Random, onLanded: (fault: Landed) => void): Promise<void> {
    const kind = random.pick(FAULTS);
    const isOnDatabase = kind.endsWith("database");
    const role = kind.endsWith("server") || (isOnDatabase && random.chance(50)) ? "server" : "worker";
    const victim = random.pick(role === "server" ? this.#servers : this.#workers);
    const [place, nth, isAimed] = [random.pick(PLACES[role]), 1 + random.below(6), random.chance(70)];
    const lengthMs = random.below(LEASE_MS / 2);
    if (victim.isFaulted) return;
    victim.isFaulted = true;
    const trip = isAimed ? await victim.tripwires.set(place, nth, AbortSignal.timeout(AIM_MS)) : undefined;
    const landed = () => {
      trip?.release();
      onLanded({ kind, during: `a ${role}'s work`, stage: trip ? place : "any" });
    };
    if (isOnDatabase) await this.bed.outages.cause(kind.startsWith("crash") ? "crash" : "clean", lengthMs / 2, landed);
    else await this.#hurt(victim, kind, lengthMs, landed);
    trip?.release();
    victim.isFaulted = false;
  }

  async #hurt(victim: Member, kind: FleetFault, lengthMs: number, landed: () => void): Promise<void> {
    if (/^(kill|drain)/.test(kind)) {
      const stopped = victim.stop(kind.startsWith("kill") ? "SIGKILL" : "SIGTERM");
      landed();
      await stopped;
      return victim.start();
    }
    victim.child.kill("SIGSTOP");
    landed();
    // A freeze outlasts the lease and the next look for it.
    await sleep(lengthMs + (kind.startsWith("freeze") ? 2 * LEASE_MS : 0));
    victim.child.kill("SIGCONT");
  }
}
