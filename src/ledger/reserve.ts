import { randomBytes } from "node:crypto";
import { rmSync, statfsSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export const RESERVE_BYTES = 4 * 1024 * 1024;
/** SQLite needs 32 KiB for its log's index even to read. */
const OPENING_BYTES = 64 * 1024;

export function freeBytes(path: string): number {
  const { bavail, bsize } = statfsSync(path);
  return bavail * bsize;
}

/** Disk space that is set aside beside a SQLite ledger, because opening it and deleting from it both have to write. */
export class Reserve {
  readonly #file: string;
  #isLent = false;

  constructor(private readonly folder: string) {
    this.#file = join(folder, "reserve");
  }

  /** Fills it while space is plentiful, and gives up enough to open the ledger when there is none. */
  prepare(): void {
    const free = freeBytes(this.folder);
    const size = statSync(this.#file, { throwIfNoEntry: false })?.size ?? 0;
    try {
      if (free < OPENING_BYTES && size >= OPENING_BYTES) truncateSync(this.#file, size - OPENING_BYTES);
    } catch {
      // The ledger's own error will say what is wrong.
    }
    if (free > 2 * RESERVE_BYTES && size < RESERVE_BYTES) this.#fill();
  }

  /** As far as there is room. */
  #fill(): void {
    try {
      // Random, because a file system that compresses would set nothing aside for zeros.
      writeFileSync(this.#file, randomBytes(RESERVE_BYTES), { mode: 0o600 });
    } catch {
      // Such as over a quota. The ledger works without it.
    }
  }

  release(): void {
    rmSync(this.#file, { force: true });
    this.#isLent = true;
  }

  /** The deletion that it was released for has made room. */
  spent(): void {
    this.#isLent = false;
  }

  /** Comes before closing, whose checkpoint would take the room that the next deletion needs. */
  takeBack(): void {
    if (this.#isLent) this.#fill();
  }
}
