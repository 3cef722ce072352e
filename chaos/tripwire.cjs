// Preloaded into Gangway. The work inside a checkpoint or an undo takes milliseconds, which no signal from outside
// could aim at. So this holds the process just after such a step until its fault has been dealt. See tripwires.ts.
const children = require("node:child_process");
const fs = require("node:fs");
const { join } = require("node:path");

const folder = process.env.CHAOS_TRIPWIRES;
const { renameSync } = fs;
const steps = new Map();

function placeOf(path) {
  if (/\/\.?checkpoints\//.test(path)) return "checkpoint";
  if (path.includes("/.private-git")) return "private git";
  if (path.startsWith("/proc/self/fd/") || path.endsWith(".gangway-restoring")) return "writing files";
  if (/\/\.?drafts\//.test(path)) return "making a draft";
  return path.includes("/.git/") ? "bringing back" : undefined;
}

function pass(place) {
  for (const name of place ? fs.readdirSync(folder) : []) {
    const [state, wanted, nth] = name.split(",");
    if (state !== "set" || wanted !== place) continue;
    steps.set(name, (steps.get(name) ?? 0) + 1);
    if (steps.get(name) < Number(nth)) continue;
    const tripped = join(folder, `tripped,${process.pid},${name}`);
    try {
      renameSync(join(folder, name), tripped);
    } catch {
      // It has been taken away, or another process was first.
    }
    while (fs.existsSync(tripped)) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
  }
}

function follow(module, name, place) {
  const real = module[name];
  module[name] = (...args) => {
    const result = real(...args);
    pass(place(...args));
    return result;
  };
}

if (folder) {
  const pathOf = (file) => (typeof file === "number" ? fs.readlinkSync(`/proc/self/fd/${file}`) : String(file));
  for (const name of ["renameSync", "unlinkSync", "symlinkSync", "rmdirSync", "writeFileSync", "fchmodSync"])
    follow(fs, name, (file) => placeOf(pathOf(file)));
  // The links to git's objects are so many that they would draw all faults.
  follow(fs, "linkSync", (_, file) => (String(file).endsWith(".lock") ? placeOf(String(file)) : undefined));
  follow(children, "spawn", (_, args, options) =>
    String(options?.cwd).includes("/.private-git/") ? "bringing back" : placeOf(`${options?.cwd}/ ${args}`),
  );
  require("node:module").syncBuiltinESMExports();
}
