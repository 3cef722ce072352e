import { StringDecoder } from "node:string_decoder";
// pi-tui is held at its last version that runs on Node 20.
import { CURSOR_MARKER, Editor, matchesKey, StdinBuffer, type TUI } from "@earendil-works/pi-tui";
import { plain } from "../plain-text.ts";
import { MARK_PASTES } from "../screen.ts";
import { Completion, type CompletionSource } from "./completion.ts";
import { rows } from "./live-area.ts";
import { dim, styled } from "./styles.ts";

/** The editor would turn a tab into spaces, which breaks a pasted Makefile. */
const TAB = "␉";
const BORDER = "\0";
const ESCAPE = "\x1b";
/** How long the rest of a key's sequence may take to follow its escape, as over a slow connection. */
const SEQUENCE_MS = 50;
// biome-ignore lint/suspicious/noControlCharactersInRegex: the editor draws its cursor in inverse video
const DRAWN_CURSOR = /\x1b\[7m(.*?)\x1b\[0m/s;

export interface KeyboardListener {
  message(text: string): void;
  /** Ctrl-C with nothing typed. */
  interrupt(): void;
  escape(): void;
  /** Ctrl-D with nothing typed, or the terminal has gone. */
  end(): void;
  detach(): void;
  suspend(): void;
  changed(): void;
}

/** The message that is being typed, and the keys that act on the conversation. */
export class Keyboard {
  readonly #editor: Editor;
  readonly #completion: Completion;
  readonly #keys = new StdinBuffer({ timeout: SEQUENCE_MS });
  readonly #decoder = new StringDecoder();
  #isListening = false;
  #isLoneKey = false;
  #hasMoved = false;
  readonly #read = (bytes: Buffer): void => {
    const text = this.#decoder.write(bytes);
    this.#isLoneKey = text.length === 1;
    if (text) this.#keys.process(text);
  };

  constructor(
    private readonly listener: KeyboardListener,
    source: CompletionSource,
  ) {
    // All that the editor uses of the library's screen.
    const screen = {
      requestRender: () => listener.changed(),
      terminal: {
        get rows(): number {
          return rows();
        },
      },
    };
    const chosen = styled("cyan");
    this.#editor = new Editor(
      screen as unknown as TUI,
      {
        borderColor: (text) => BORDER + text,
        selectList: { selectedPrefix: chosen, selectedText: chosen, description: dim, scrollInfo: dim, noMatch: dim },
      },
      { autocompleteMaxVisible: 8 },
    );
    this.#completion = new Completion(source);
    this.#editor.setAutocompleteProvider(this.#completion);
    this.#editor.onSubmit = (typed) => {
      const text = typed.replaceAll(TAB, "\t");
      this.remember(text);
      if (text) listener.message(text);
    };
    this.#keys.on("data", (key) => {
      // The rest of a read that has handed the terminal over is for nobody.
      if (this.#isListening) this.#key(key);
      listener.changed();
    });
    this.#keys.on("paste", (text) => {
      this.#editor.handleInput(`\x1b[200~${editable(text.replace(/\r\n?/g, "\n"))}\x1b[201~`);
      listener.changed();
    });
    process.stdin.on("end", listener.end).on("error", listener.end);
  }

  get isEmpty(): boolean {
    return this.#editor.getText() === "";
  }

  get isCompleting(): boolean {
    return this.#editor.isShowingAutocomplete();
  }

  listen(): void {
    this.#isListening = true;
    process.stdin.setRawMode(true).on("data", this.#read).resume();
    process.stderr.write(MARK_PASTES.on);
  }

  release(): void {
    if (!this.#isListening) return;
    this.#isListening = false;
    this.#keys.clear();
    process.stderr.write(MARK_PASTES.off);
    process.stdin.off("data", this.#read).pause().setRawMode(false);
  }

  /** Adds to what Up goes back through. */
  remember(text: string): void {
    this.#editor.addToHistory(editable(text));
  }

  /** Begins a message, and lists what can follow, unless the person has begun another. */
  offer(text: string): void {
    if (!this.isEmpty) return;
    this.#editor.setText(text);
    this.#editor.handleInput("\t");
  }

  /** With `drawsCursor`, the terminal's own cursor is left free. */
  render(width: number, drawsCursor: boolean): string[] {
    const lines = this.#editor.render(width - 2);
    const bottom = lines.findLastIndex((line) => line.startsWith(BORDER));
    return lines.flatMap((line, at) => {
      // Of a border, only its note of lines that are scrolled away is of use.
      if (at === 0 || at === bottom) return /[↑↓] \d+/.exec(line)?.map((more) => dim(`  ${more} more`)) ?? [];
      if (at > bottom) return line.trimEnd();
      const text = drawsCursor ? line : line.replace(DRAWN_CURSOR, `${CURSOR_MARKER}$1`);
      return `${at === 1 ? styled("cyan")(">") : " "} ${text.trimEnd()}`;
    });
  }

  #key(given: string): void {
    const { listener, isEmpty, isCompleting } = this;
    const editor = this.#editor;
    // Ctrl-J adds a line. But an Enter that was typed ahead, or sent by a program, is the same byte among others.
    const key = given === "\n" && !this.#isLoneKey ? "\r" : given;
    if (matchesKey(key, "ctrl+c")) {
      this.remember(editor.getExpandedText());
      editor.setText("");
      if (isEmpty) listener.interrupt();
    } else if (matchesKey(key, "ctrl+d") && isEmpty) listener.end();
    else if (matchesKey(key, "ctrl+\\")) listener.detach();
    else if (matchesKey(key, "ctrl+z")) listener.suspend();
    else if ((key === ESCAPE || key === ESCAPE + ESCAPE) && !isCompleting) listener.escape();
    else {
      const isStale = this.#completion.listedFor !== editor.getText();
      const isUnwanted = key === "\r" && this.#completion.isOptional && !this.#hasMoved;
      if (isCompleting && (key === "\r" || key === "\t") && (isStale || isUnwanted)) editor.handleInput(ESCAPE);
      this.#hasMoved = isCompleting && (matchesKey(key, "up") || matchesKey(key, "down"));
      editor.handleInput(key);
    }
  }
}

function editable(text: string): string {
  return plain(text).replaceAll("\t", TAB);
}
