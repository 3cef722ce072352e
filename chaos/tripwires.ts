import { type FSWatcher, mkdirSync, readdirSync, rmSync, watch, writeFileSync } from "node:fs";
import { join } from "node:path";

/** The places in Gangway's work that tripwire.cjs can tell apart. */
export const PLACES = ["checkpoint", "private git", "bringing back", "making a draft", "writing files"] as const;
export type Place = (typeof PLACES)[number];

/** A process that is being held. */
export interface Trip {
  pid: number;
  release(): void;
}

/** Stops the processes that have its `env` at chosen places. Each wire is a file, which the process renames. */
export class Tripwires {
  readonly env: Record<string, string>;
  readonly #watcher: FSWatcher;
  #wires = 0;

  constructor(private readonly folder: string) {
    mkdirSync(folder);
    this.env = { CHAOS_TRIPWIRES: folder };
    this.#watcher = watch(folder).setMaxListeners(0);
  }

  /** Gives the first process that takes `nth` steps there, or nothing if `until` fires first. */
  set(place: Place, nth: number, until: AbortSignal): Promise<Trip | undefined> {
    const name = `set,${place},${nth},${this.#wires++}`;
    writeFileSync(join(this.folder, name), "");
    return new Promise((resolve) => {
      const look = () => {
        if (until.aborted) rmSync(join(this.folder, name), { force: true });
        const tripped = readdirSync(this.folder).find((one) => one.endsWith(`,${name}`));
        if (!tripped && !until.aborted) return;
        this.#watcher.off("change", look);
        until.removeEventListener("abort", look);
        const release = () => rmSync(join(this.folder, tripped ?? ""), { force: true });
        resolve(tripped ? { pid: Number(tripped.split(",")[1]), release } : undefined);
      };
      this.#watcher.on("change", look);
      until.addEventListener("abort", look);
    });
  }

  close(): void {
    this.#watcher.close();
  }
}
