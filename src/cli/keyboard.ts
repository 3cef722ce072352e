import { createInterface, type Interface } from "node:readline";
import { type Deferred, deferred } from "../core/waiting.ts";
import type { Screen } from "./screen.ts";
import type { Typist } from "./show-run.ts";

/** Lines that follow each other faster than this were pasted, and are one message. */
const PASTE_MS = 15;

export interface KeyboardListener {
  message(text: string): void;
  interrupt(): void;
  end(): void;
}

/** A line editor that is always listening. Output waits while a line is being typed, so neither covers the other. */
export class Keyboard implements Typist {
  #editor: Interface | undefined;
  #history: string[] = [];
  #lines: string[] = [];
  #paste: NodeJS.Timeout | undefined;
  #typing: Deferred<void> | undefined;
  #invited = false;
  readonly #beforeKey = (): void => this.#showPrompt();
  readonly #afterKey = (): void => {
    if (!this.#invited && !this.#editor?.line && this.#lines.length === 0) this.#hidePrompt();
  };

  constructor(
    private readonly screen: Screen,
    private readonly listener: KeyboardListener,
  ) {
    this.#open();
  }

  /** Shows the prompt until a message is sent. */
  invite(): void {
    this.#invited = true;
    this.#showPrompt();
  }

  async paused(): Promise<void> {
    await this.#typing?.promise;
  }

  async without(work: () => Promise<void>): Promise<void> {
    const wasOpen = this.#editor !== undefined;
    this.close();
    await work();
    if (wasOpen) this.#open();
  }

  close(): void {
    process.stdin.off("keypress", this.#beforeKey).off("keypress", this.#afterKey);
    this.#editor?.removeAllListeners("close").close();
    this.#editor = undefined;
    process.stdin.removeAllListeners("keypress");
    this.#hidePrompt();
  }

  #open(): void {
    const editor = createInterface({ input: process.stdin, output: process.stderr, history: this.#history });
    this.#editor = editor;
    process.stdin.prependListener("keypress", this.#beforeKey).on("keypress", this.#afterKey);
    editor.on("history", (history) => {
      this.#history = history;
    });
    editor.on("line", (line) => {
      this.#lines.push(line);
      clearTimeout(this.#paste);
      this.#paste = setTimeout(() => editor.line || this.#submit(), PASTE_MS);
    });
    editor.on("SIGINT", () => {
      if (!editor.line && this.#lines.length === 0) return this.listener.interrupt();
      this.#lines = [];
      editor.write("", { ctrl: true, name: "e" });
      editor.write("", { ctrl: true, name: "u" });
    });
    editor.on("close", () => this.listener.end());
  }

  #submit(): void {
    const text = this.#lines.splice(0).join("\n");
    if (text.trim()) this.#invited = false;
    this.#hidePrompt();
    if (text.trim()) this.listener.message(text);
    else if (this.#invited) this.#showPrompt();
  }

  #showPrompt(): void {
    if (this.#typing) return;
    this.#typing = deferred();
    this.screen.spin(undefined);
    this.screen.endLine();
    this.#editor?.prompt();
  }

  #hidePrompt(): void {
    if (this.#typing) process.stderr.write("\r\x1b[K");
    this.#typing?.resolve();
    this.#typing = undefined;
  }
}
