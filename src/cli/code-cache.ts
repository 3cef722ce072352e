// Compiling the bundle would be half of a short run, so V8's compiled code is kept between runs. Node's own cache
// needs version 22, and keeps only what is compiled before a file runs.
import {
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statfsSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { Script } from "node:vm";
import { crc32 } from "node:zlib";
import { type HeapFlags, tuneHeap } from "./heap.ts";

const CHECKSUM_BYTES = 4;
/** With less free space, the ledger needs it more. */
const SPARE_BYTES = 64 * 1024 * 1024;
/** A process that has lived this long may outlast its install. */
const LONG_LIVED_MS = 1000;

/** Compiled code by the name of its source file. */
type Compiled = Map<string, Buffer>;

/**
 * Loads a file of the bundle with the compiled code that is kept under `name`. A process that had to compile
 * a file, and ends well, stores its own. That is code, so `data` must be a folder that no agent can write.
 */
export function loadCached<Exports>(entry: string, data: string, name: string, heap: HeapFlags = {}): Exports {
  const untuned = tuneHeap(heap);
  const cacheFile = join(data, "code-cache", name);
  const stamp = stampOf(entry);
  const compiled = read(cacheFile, stamp);
  const modules = new Map<string, { script: Script; exports: unknown }>();
  const outside = new Map<string, unknown>();
  const opened = new Map<string, number>();
  const requireOutside = createRequire(import.meta.filename);

  const load = (id: string): unknown => {
    if (!id.startsWith("./")) {
      if (!outside.has(id))
        outside.set(
          id,
          untuned(() => requireOutside(id)),
        );
      return outside.get(id);
    }
    const loaded = modules.get(id);
    if (loaded) return loaded.exports;
    const filename = join(import.meta.dirname, id);
    const source = `(function (exports, require, module, __filename, __dirname) {${readFileSync(opened.get(id) ?? filename, "utf8")}\n})`;
    const module = { script: new Script(source, { filename, cachedData: compiled.get(id) }), exports: {} };
    modules.set(id, module);
    module.script.runInThisContext()(module.exports, load, module, filename, import.meta.dirname);
    return module.exports;
  };

  // An upgrade deletes the files that are yet to be loaded. Open ones can still be read, and take no memory.
  const openTheRest = (): void => {
    try {
      for (const id of readdirSync(import.meta.dirname).map((file) => `./${file}`))
        if (id.endsWith(".js") && !modules.has(id)) opened.set(id, openSync(join(import.meta.dirname, id), "r"));
    } catch {
      // The upgrade has come first.
    }
  };
  setTimeout(openTheRest, LONG_LIVED_MS).unref();

  // By then it also has the functions that were compiled at their first call.
  process.once("exit", (code) => {
    if (code !== 0 || [...modules.values()].every(({ script }) => script.cachedDataRejected === false)) return;
    for (const [id, { script }] of modules) compiled.set(id, script.createCachedData());
    write(cacheFile, stamp, compiled);
  });
  return load(entry) as Exports;
}

/** Changes with every build and install. Of a source, V8 itself checks only the length. */
function stampOf(entry: string): string {
  const { ino, ctimeMs } = statSync(join(import.meta.dirname, entry));
  return [process.version, process.arch, import.meta.dirname, ino, ctimeMs].join(" ");
}

/** The file is a checksum, a line with the stamp and each piece's length, and then the pieces. */
function read(file: string, stamp: string): Compiled {
  const compiled: Compiled = new Map();
  try {
    const whole = readFileSync(file);
    const body = whole.subarray(CHECKSUM_BYTES);
    // V8 would run damaged code.
    if (whole.readUInt32BE() !== crc32(body)) return compiled;
    let at = body.indexOf("\n") + 1;
    const head = JSON.parse(body.toString("utf8", 0, at));
    for (const [id, bytes] of head.stamp === stamp ? head.lengths : []) {
      compiled.set(id, body.subarray(at, at + bytes));
      at += bytes;
    }
  } catch {
    // There is none yet.
  }
  return compiled;
}

function write(file: string, stamp: string, compiled: Compiled): void {
  const head = JSON.stringify({ stamp, lengths: [...compiled].map(([id, code]) => [id, code.length]) });
  const whole = Buffer.concat([Buffer.alloc(CHECKSUM_BYTES), Buffer.from(`${head}\n`), ...compiled.values()]);
  whole.writeUInt32BE(crc32(whole.subarray(CHECKSUM_BYTES)));
  const draft = `${file}.${process.pid}`;
  try {
    // This throws if there is no data folder, so a command that has needed none makes none.
    const { bavail, bsize } = statfsSync(dirname(dirname(file)));
    if (bavail * bsize < SPARE_BYTES) return;
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    try {
      writeFileSync(draft, whole, { mode: 0o600 });
      renameSync(draft, file);
    } finally {
      rmSync(draft, { force: true });
    }
  } catch {
    // The next start compiles again.
  }
}
