import { statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { Refusal } from "../core/failure.ts";
import { LIMITS } from "../core/limits.ts";
import type { Context } from "../launch/context.ts";
import { currentConfig } from "./opening.ts";

/** Keeps a server's config as the file has it, so that mending the set-up takes no restart. */
export class ConfigWatch {
  /** Why the file is not in use. The last good one then stays. */
  trouble: string | undefined;
  #stamp: string | undefined;
  #reading: Promise<void> | undefined;

  constructor(private readonly context: Context) {
    this.#stamp = this.#look();
  }

  /** Resolves once the config is the file's. */
  catchUp(): Promise<void> | undefined {
    const stamp = this.#look();
    // An editor may move the file away while it saves.
    if (stamp && stamp !== this.#stamp) this.#reading ??= this.#read(stamp).finally(() => (this.#reading = undefined));
    return this.#reading;
  }

  #look(): string | undefined {
    try {
      const { ino, ctimeMs, size } = statSync(this.context.config.file);
      return `${ino} ${ctimeMs} ${size}`;
    } catch {
      return undefined;
    }
  }

  async #read(stamp: string): Promise<void> {
    const { context } = this;
    // Half a file could lack its rules.
    await sleep(LIMITS.configQuietMs);
    if (this.#look() !== stamp) return;
    this.#stamp = stamp;
    try {
      const fresh = await currentConfig(context.folders);
      const { database, workspaces, leaseMs, serve } = context.config;
      const sizes = { maxAgents: serve.maxAgents, maxStreams: serve.maxStreams };
      context.config = { ...fresh, database, workspaces, leaseMs, serve: { ...fresh.serve, ...sizes } };
      this.trouble = undefined;
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      this.trouble = `${error.message}\nUntil that is mended, the server keeps the settings that it had.`;
    }
  }
}
