import { formatBytes } from "../core/limits.ts";

const NEWLINE = 0x0a;

export class MessageTooLarge extends Error {
  constructor(maxBytes: number) {
    super(`a message is longer than the limit of ${formatBytes(maxBytes)}`);
  }
}

/**
 * Splits bytes into lines. Each byte is scanned once and the unfinished line grows by doubling,
 * so time is linear and memory bounded however small the writes are.
 * `readline` will not do: it has no limit, and also splits at U+2028, which JSON allows in strings.
 */
export class LineSplitter {
  #held = Buffer.alloc(0);
  #heldBytes = 0;

  constructor(
    private readonly maxBytes: number,
    private readonly onLine: (line: string) => void,
  ) {}

  push(chunk: Buffer): void {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end !== -1; end = chunk.indexOf(NEWLINE, start)) {
      if (this.#heldBytes === 0 && end - start <= this.maxBytes) {
        this.onLine(chunk.toString("utf8", start, end));
      } else {
        this.#hold(chunk.subarray(start, end));
        this.flush();
      }
      start = end + 1;
    }
    this.#hold(chunk.subarray(start));
  }

  /** Gives out a last line that has no newline. */
  flush(): void {
    if (this.#heldBytes === 0) return;
    const line = this.#held.toString("utf8", 0, this.#heldBytes);
    this.#held = Buffer.alloc(0);
    this.#heldBytes = 0;
    this.onLine(line);
  }

  #hold(piece: Buffer): void {
    const needed = this.#heldBytes + piece.length;
    if (needed > this.maxBytes) throw new MessageTooLarge(this.maxBytes);
    if (needed > this.#held.length) {
      const larger = Buffer.allocUnsafe(Math.min(2 * needed, this.maxBytes));
      this.#held.copy(larger, 0, 0, this.#heldBytes);
      this.#held = larger;
    }
    this.#heldBytes += piece.copy(this.#held, this.#heldBytes);
  }
}
