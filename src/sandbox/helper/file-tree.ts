// Lists and writes files in the same way on both sides of a copy. No link is ever followed.
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";

/** `d`, `l TARGET` or `f MODE SIZE MTIME`. It changes when the entry does. */
export type Stamp = string;
export const FOLDER: Stamp = "d";
export const STAMP = /^(d|l [^\0]{1,4096}|f [0-7]{1,3} \d{1,15} -?\d{1,15}(\.\d+)?)$/;

/** Sockets and devices have none, and count as absent. */
export function stampOf(path: string): Stamp | undefined {
  let entry: fs.Stats;
  try {
    entry = fs.lstatSync(path);
  } catch (error) {
    if (["ENOENT", "ENOTDIR"].includes(String((error as NodeJS.ErrnoException).code))) return undefined;
    throw error;
  }
  if (entry.isDirectory()) return FOLDER;
  if (entry.isSymbolicLink()) return `l ${fs.readlinkSync(path)}`;
  return entry.isFile() ? `f ${(entry.mode & 0o777).toString(8)} ${entry.size} ${entry.mtimeMs}` : undefined;
}

export function fileOf(stamp: Stamp | undefined): { mode: number; size: number; mtimeMs: number } | undefined {
  const [kind, mode = "", size, mtimeMs] = stamp?.split(" ") ?? [];
  return kind === "f" ? { mode: Number.parseInt(mode, 8), size: Number(size), mtimeMs: Number(mtimeMs) } : undefined;
}

/** `path` and all below it that `admits` lets in, folders first. */
export function* walk(path: string, admits: (path: string, stamp: Stamp) => boolean): Generator<[string, Stamp]> {
  const stamp = stampOf(path);
  if (!stamp || !admits(path, stamp)) return;
  yield [path, stamp];
  if (stamp === FOLDER) for (const name of fs.readdirSync(path)) yield* walk(join(path, name), admits);
}

export function isReachedWithoutLinks(path: string): boolean {
  return stampOf(dirname(path)) === FOLDER && fs.realpathSync.native(dirname(path)) === dirname(path);
}

/** Puts an entry at `path` in one step, in place of a file or a link. `content` is asked for only for a file. */
export async function place(path: string, stamp: Stamp, content: () => Readable): Promise<void> {
  if (stamp === FOLDER) {
    if (stampOf(path) === FOLDER) return;
    fs.rmSync(path, { force: true });
    return void fs.mkdirSync(path);
  }
  const draft = join(dirname(path), `.gangway-${crypto.randomUUID()}`);
  const file = fileOf(stamp);
  try {
    if (file) {
      await pipeline(content(), exactly(file.size), fs.createWriteStream(draft, { flags: "wx", mode: 0o600 }));
      fs.chmodSync(draft, file.mode);
      fs.utimesSync(draft, new Date(), new Date(file.mtimeMs));
    } else fs.symlinkSync(stamp.slice(2), draft);
    fs.renameSync(draft, path);
  } finally {
    fs.rmSync(draft, { force: true });
  }
}

function exactly(size: number): (chunks: AsyncIterable<Buffer>) => AsyncGenerator<Buffer> {
  return async function* (chunks) {
    let seen = 0;
    for await (const chunk of chunks) {
      seen += chunk.length;
      if (seen > size) break;
      yield chunk;
    }
    if (seen !== size) throw new Error("a file changed its size while it was copied");
  };
}
