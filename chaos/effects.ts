import { EventEmitter } from "node:events";
import { type FSWatcher, readFileSync, watch, writeFileSync } from "node:fs";
import { join } from "node:path";

export interface Effect {
  /** Its agent's pid namespace. */
  sandbox: string;
  stage: string;
  token?: string;
}

/** Follows what the agents in one workspace log. Emits each line as `effect`. */
export class Effects extends EventEmitter {
  readonly all: Effect[] = [];
  readonly #file: string;
  readonly #watcher: FSWatcher;

  constructor(logs: string, workspace: string) {
    super();
    this.#file = join(logs, workspace.replaceAll("/", "-"));
    writeFileSync(this.#file, "");
    this.#watcher = watch(this.#file, () => this.#read());
  }

  close(): void {
    this.#watcher.close();
    this.#read();
  }

  #read(): void {
    for (const line of readFileSync(this.#file, "utf8").split("\n").slice(this.all.length, -1)) {
      this.all.push(JSON.parse(line));
      this.emit("effect", this.all.at(-1));
    }
  }
}
