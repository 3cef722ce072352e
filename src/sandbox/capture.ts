import type { Readable } from "node:stream";
import { LIMITS } from "../core/limits.ts";
import type { Environment } from "../core/selection.ts";
import { LATE, unlessAborted, within } from "../core/waiting.ts";
import { spawnLocal } from "./local.ts";
import type { Exit } from "./tier.ts";

export interface Captured extends Exit {
  stdout: string;
  stderr: string;
}

export interface CaptureOptions {
  cwd: string;
  env: Environment;
  limitMs: number;
  signal?: AbortSignal;
  sparesDaemons?: boolean;
  onOutput?(text: string): void;
}

/** Runs a helper command, such as a probe, on the host: bounded in time and output, and leaving nothing behind. */
export async function capture(command: [string, ...string[]], options: CaptureOptions): Promise<Captured> {
  const { cwd, env, limitMs, signal, sparesDaemons, onOutput } = options;
  signal?.throwIfAborted();
  const tree = spawnLocal({ id: crypto.randomUUID(), command, cwd, env, sparesDaemons });
  tree.stdin.on("error", () => {}).end();
  const read = (stream: Readable): Promise<string> => {
    let kept = "";
    stream.setEncoding("utf8").on("data", (text: string) => {
      kept = (kept + text).slice(-LIMITS.probeOutputBytes);
      onOutput?.(text);
    });
    return new Promise((resolve) => stream.once("close", () => resolve(kept)));
  };
  const output = Promise.all([read(tree.stdout), read(tree.stderr)]);
  const exit = await within(signal ? unlessAborted(tree.exited, signal) : tree.exited, limitMs).catch(
    (): typeof LATE => LATE,
  );
  await tree.stop(0);
  await within(output, LIMITS.lastWordsMs);
  tree.stdout.destroy();
  tree.stderr.destroy();
  const [stdout, stderr] = await output;
  signal?.throwIfAborted();
  const late = { exitCode: null, ending: `gave no answer in ${limitMs / 1000} s` };
  return { ...(exit === LATE ? late : exit), stdout, stderr };
}
