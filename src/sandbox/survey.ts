import { readdirSync, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";

const MOST_PROCESSES = 500;
const COMMAND_CHARS = 200;

export interface InnerProcess {
  pid: number;
  parent: number;
  group: number;
  command: string;
}

/** What is going on in a sandbox. An agent can make it say anything. */
export interface SandboxSurvey {
  processes: InnerProcess[];
  /** The TCP ports that something listens on. */
  ports: number[];
}

/** Reads a sandbox's own `/proc`, or these processes in this machine's. */
export async function surveyOf(proc: string, pids?: number[]): Promise<SandboxSurvey> {
  // For each of these the kernel walks the whole machine's table, which takes milliseconds.
  const tables = (pids ? [] : ["tcp", "tcp6"]).map((name) => readFile(`${proc}/1/net/${name}`, "utf8").catch(() => ""));
  const read = (path: string): string => orElse(() => readFileSync(`${proc}/${path}`, "utf8"), "");
  const all =
    pids ??
    orElse(() => readdirSync(proc), [])
      .map(Number)
      .filter(Number.isInteger);
  const processes = all.slice(0, MOST_PROCESSES).flatMap((pid) => {
    const stat = read(`${pid}/stat`);
    const [state, parent, group] = stat.slice(stat.lastIndexOf(")") + 2).split(" ", 3);
    // One that is just starting its program has a name, and no command line yet.
    const line = read(`${pid}/cmdline`) || stat.slice(stat.indexOf("(") + 1, stat.lastIndexOf(")"));
    const command = line.slice(0, COMMAND_CHARS).replaceAll("\0", " ").trim();
    return command && state !== "Z" ? { pid, parent: Number(parent), group: Number(group), command } : [];
  });
  const sockets = (await Promise.all(tables)).join("");
  const ports = [...sockets.matchAll(/^ *\d+: \w+:(\w{4}) \S+ 0A /gm)].map(([, port = ""]) =>
    Number.parseInt(port, 16),
  );
  return { processes, ports: [...new Set(ports)] };
}

function orElse<T>(read: () => T, otherwise: T): T {
  try {
    return read();
  } catch {
    return otherwise;
  }
}
