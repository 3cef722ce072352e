import { closeSync, fsyncSync, mkdirSync, openSync, realpathSync, statSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname } from "node:path";
import { textAt } from "../core/json.ts";
import { freeBytes } from "./reserve.ts";
import { LedgerGone } from "./writing.ts";

const CHECK_MS = 5;

/** SQLite gives its log files the mode of this one. An existing file is not opened: closing it would drop our locks. */
export function createPrivately(file: string): void {
  const firstMade = mkdirSync(dirname(file), { recursive: true, mode: 0o700 }) ?? dirname(file);
  try {
    closeSync(openSync(file, "wx", 0o600));
  } catch (error) {
    if (textAt(error, "code") === "EEXIST") return;
    throw error;
  }
  // SQLite syncs the ledger's own folder, which a power cut could still take out of its parent.
  for (let folder = dirname(file); folder.startsWith(firstMade) && folder !== "/"; folder = dirname(folder)) {
    try {
      const parent = openSync(dirname(folder), "r");
      fsyncSync(parent);
      closeSync(parent);
    } catch {
      // A parent that cannot be read was not made here.
    }
  }
}

/** The three files of a ledger that is open. */
export class SqliteFiles {
  readonly #log: string;
  readonly #inodes: [path: string, inode: bigint | undefined][];
  #checkedAt = -Infinity;
  #lateSync: NodeJS.Timeout | undefined;

  constructor(private readonly file: string) {
    const real = realpathSync(file);
    this.#log = `${real}-wal`;
    this.#inodes = [file, this.#log, `${real}-shm`].map((path) => [path, inodeAt(path)]);
  }

  /** SQLite would go on with a file that has lost its name, where no other process finds what it stores. */
  check(): void {
    for (const [path, inode] of this.#inodes) if (inodeAt(path) !== inode) throw new LedgerGone(path);
    this.#checkedAt = performance.now();
  }

  /** For what acknowledges nothing: a check costs more than most reads. */
  checkOften(): void {
    if (performance.now() - this.#checkedAt > CHECK_MS) this.check();
  }

  /** Of the ledger's own file, without its log. */
  size(): number {
    return statSync(this.file).size;
  }

  room(): number {
    return freeBytes(this.file);
  }

  /** After a commit that has not waited for the disk. The log has no locks, so it is safe to open and close. */
  syncSoon(withinMs: number): void {
    const sync = async (): Promise<void> => {
      this.#lateSync = undefined;
      const log = await open(this.#log);
      await log.datasync().finally(() => log.close());
    };
    // A disk that fails also fails the next commit that waits for it.
    this.#lateSync ??= setTimeout(() => sync().catch(() => {}), withinMs).unref();
  }
}

function inodeAt(path: string): bigint | undefined {
  return statSync(path, { bigint: true, throwIfNoEntry: false })?.ino;
}
