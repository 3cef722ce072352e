import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { LIMITS } from "../../core/limits.ts";
import type { Environment } from "../../core/selection.ts";

const RUNS_NOTHING = [
  "core.hooksPath=/dev/null",
  "core.fsmonitor=false",
  "core.splitIndex=false",
  "protocol.allow=never",
];
const DURABLE = "core.fsync=objects,derived-metadata,reference";

export interface GitCall {
  env?: Environment;
  /** Text, or a descriptor. */
  input?: string | Buffer | number;
  output?: number;
  /** Comes once git has started. If it rejects, git gets no input. */
  beforeInput?: () => Promise<void>;
}

/** Runs git's plumbing in an empty repository of our own, which has no config, hooks or attributes of anyone's. */
export class Plumbing {
  #isMade = false;

  constructor(
    private readonly place: string,
    private readonly PATH: string,
    private readonly isSha256: boolean,
  ) {}

  /** A path in that repository, which is made at the first use. */
  path(name = ""): string {
    if (!this.#isMade) {
      rmSync(this.place, { recursive: true, force: true });
      for (const folder of ["refs", "info", "objects/info", "objects/pack", "tree"])
        mkdirSync(join(this.place, folder), { recursive: true });
      writeFileSync(join(this.place, "config"), newConfig(this.isSha256));
      writeFileSync(join(this.place, "HEAD"), "ref: refs/heads/none\n");
      // This file outranks those in a work tree.
      writeFileSync(join(this.place, "info/attributes"), "* -text -eol -filter -ident -working-tree-encoding\n");
      this.#isMade = true;
    }
    return join(this.place, name);
  }

  /** Gives the output with a character for each byte, so that a name can go back to git as it came. */
  async run(args: string[], { env, input = "", output, beforeInput }: GitCall = {}): Promise<string> {
    const own = { GIT_DIR: this.path(), GIT_CONFIG_NOSYSTEM: "1", GIT_LITERAL_PATHSPECS: "1", LC_ALL: "C" };
    const child = spawn("git", [...[...RUNS_NOTHING, DURABLE].flatMap((one) => ["-c", one]), ...args], {
      cwd: env?.GIT_WORK_TREE ?? this.path("tree"),
      env: { PATH: this.PATH, GIT_NO_REPLACE_OBJECTS: "1", GIT_NO_LAZY_FETCH: "1", ...own, ...env },
      stdio: [typeof input === "number" ? input : "pipe", output ?? "pipe", "pipe"],
      timeout: LIMITS.gitMs,
      // A signal for Gangway's group must not stop git while it holds a lock of the user's.
      detached: true,
    });
    let [printed, said] = ["", ""];
    child.stdout?.setEncoding("latin1").on("data", (text: string) => {
      if (printed.length < LIMITS.gitOutputBytes) printed += text;
      else child.kill();
    });
    child.stderr?.setEncoding("utf8").on("data", (text: string) => {
      said = (said + text).slice(-LIMITS.errorTextChars);
    });
    const stdin = child.stdin?.on("error", () => {});
    const feed = async (): Promise<void> => {
      try {
        if (beforeInput) await beforeInput();
        stdin?.write(input);
      } finally {
        stdin?.end();
      }
    };
    const [[code]] = await Promise.all([once(child, "close"), feed()]);
    if (code === 0 && printed.length < LIMITS.gitOutputBytes) return printed;
    const command = args.find((word) => /^[a-z][a-z-]*$/.test(word));
    throw new Error(`git ${command}: ${said.trim().replace(/\s+/g, " ") || "it was stopped"}`);
  }

  close(): void {
    if (this.#isMade) rmSync(this.place, { recursive: true, force: true });
    this.#isMade = false;
  }
}

export function newConfig(isSha256: boolean): string {
  return isSha256
    ? "[core]\n\trepositoryformatversion = 1\n[extensions]\n\tobjectformat = sha256\n"
    : "[core]\n\trepositoryformatversion = 0\n";
}

export function lines(items: Iterable<string>): string {
  return [...items].map((item) => `${item}\n`).join("");
}
