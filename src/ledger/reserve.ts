import { randomBytes } from "node:crypto";
import { rmSync, statfsSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export const RESERVE_BYTES = 4 * 1024 * 1024;
/** SQLite needs 32 KiB for its log's index even to read. */
const OPENING_BYTES = 64 * 1024;

/** Disk space that is set aside beside a SQLite ledger, because opening it and deleting from it both have to write. */
export class Reserve {
  readonly #file: string;

  constructor(private readonly folder: string) {
    this.#file = join(folder, "reserve");
  }

  /** Fills it while space is plentiful, and gives up enough to open the ledger when there is none. */
  prepare(): void {
    const { bavail, bsize } = statfsSync(this.folder);
    const free = bavail * bsize;
    const size = statSync(this.#file, { throwIfNoEntry: false })?.size ?? 0;
    try {
      if (free < OPENING_BYTES && size >= OPENING_BYTES) truncateSync(this.#file, size - OPENING_BYTES);
      // Random, because a file system that compresses would set nothing aside for zeros.
      if (free > 2 * RESERVE_BYTES && size < RESERVE_BYTES)
        writeFileSync(this.#file, randomBytes(RESERVE_BYTES), { mode: 0o600 });
    } catch {
      // Such as over a quota. The ledger works without it.
    }
  }

  release(): void {
    rmSync(this.#file, { force: true });
  }
}
