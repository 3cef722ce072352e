import { closeSync, mkdirSync, openSync, readSync, unlinkSync, writeSync } from "node:fs";
import { join } from "node:path";
import { numberAt, parseJson } from "../core/json.ts";
import { type ProcessInfo, processInfo } from "./processes.ts";

const INFO_BYTES = 1024;

/**
 * Where bubblewrap names the sandbox's first process. It is a file, because a pipe breaks if Gangway is killed just
 * then. That would end bubblewrap before it has released that process, which would wait for ever.
 */
export function openInfoFile(sessionFolder: string, launch: string): number {
  const path = join(sessionFolder, `.info-${launch}`);
  mkdirSync(sessionFolder, { recursive: true });
  const file = openSync(path, "w+");
  unlinkSync(path);
  // A full disk is to fail here, and not there.
  writeSync(file, " ".repeat(INFO_BYTES), 0);
  return file;
}

/** Closes the file. */
export function firstProcessIn(file: number): ProcessInfo | undefined {
  const info = Buffer.alloc(INFO_BYTES);
  readSync(file, info, { position: 0 });
  closeSync(file);
  return processInfo(numberAt(parseJson(info.toString()), "child-pid") ?? -1);
}

/** Writes a line to a pipe first. So it does not run if Gangway has died too early for `--die-with-parent`. */
export function ifStillWanted(command: string[], pipe: number): string[] {
  return ["/bin/sh", "-c", `echo >&${pipe} && exec "$@" ${pipe}>&-`, "sh", ...command];
}
