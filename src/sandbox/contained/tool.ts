import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import type { Readable } from "node:stream";
import which from "which";
import { Refusal } from "../../core/failure.ts";
import { LIMITS } from "../../core/limits.ts";
import type { Environment } from "../../core/selection.ts";
import { LATE, unlessAborted, within } from "../../core/waiting.ts";
import { type Exit, exitOf } from "../tier.ts";

export interface RunOptions {
  input?: string | Readable;
  limitMs?: number;
  signal?: AbortSignal;
}

/** An engine's own command line, such as `docker`. */
export class Tool {
  readonly #path: string;

  constructor(
    readonly name: string,
    readonly env: Environment,
    /** They lead every call. */
    private readonly flags: string[] = [],
  ) {
    const path = which.sync(name, { path: env.PATH, nothrow: true });
    if (!path)
      throw new Refusal(`This sandbox needs ${name}, which is not on PATH. Install it, or choose another sandbox.`);
    this.#path = path;
  }

  start(args: string[]): ChildProcessWithoutNullStreams {
    // Detached, so that Ctrl-C reaches Gangway alone and becomes an orderly cancel.
    const child = spawn(this.#path, [...this.flags, ...args], { cwd: "/", env: this.env, detached: true });
    child.stdin.on("error", () => {});
    return child;
  }

  /** Gives its output. A failure is a `Refusal`, in the tool's own words. */
  async run(args: string[], { input, limitMs = LIMITS.engineMs, signal }: RunOptions = {}): Promise<string> {
    signal?.throwIfAborted();
    const child = this.start(args);
    if (typeof input === "object") input.pipe(child.stdin);
    else child.stdin.end(input);
    const [stdout, stderr] = [
      tailOf(child.stdout, LIMITS.probeOutputBytes),
      tailOf(child.stderr, LIMITS.errorTextChars),
    ];
    const closed = new Promise((resolve) => child.once("close", resolve));
    try {
      const ended = exitOf(child).then((exit): Promise<Exit> => closed.then(() => exit));
      const exit = await within(signal ? unlessAborted(ended, signal) : ended, limitMs);
      if (exit !== LATE && exit.exitCode === 0) return stdout();
      const cause = exit === LATE ? `no answer in ${limitMs / 1000} s` : stderr().trim() || `it ${exit.ending}`;
      throw new Refusal(`${this.name} ${args[0]} failed: ${cause}`);
    } finally {
      child.kill("SIGKILL");
    }
  }
}

/** Reads a stream, and gives what tells its last `chars` so far. */
export function tailOf(stream: Readable, chars: number): () => string {
  let kept = "";
  stream.setEncoding("utf8").on("data", (text: string) => {
    kept = (kept + text).slice(-chars);
  });
  return () => kept;
}

/** For a `catch`: adds the remedy to a tool's refusal. */
export function withRemedy(remedy: string): (error: unknown) => never {
  return (error) => {
    throw error instanceof Refusal ? new Refusal(`${error.message}\n${remedy}`) : error;
  };
}
