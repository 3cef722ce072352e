// Objects come back as a fetch brings them: in one pack, of which git checks every object and every link.
import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import type { Sides } from "./contents.ts";
import { adopt, entryAt, makeFolder, openFile, visit } from "./disk.ts";
import { changeLocked } from "./locked-file.ts";
import { lines } from "./plumbing.ts";
import { OID } from "./ref-files.ts";
import type { UsersFolder } from "./users-folder.ts";

/** Loose objects and packs, and nothing that tells git where else to look. */
export const OBJECT_FILES = /^([0-9a-f]{2}(\/[0-9a-f]{38,62})?|pack(\/[\w-]+\.(pack|idx|promisor))?)$/;
const LFS_FILES = /^[0-9a-f]{2}(\/[0-9a-f]{2}(\/[0-9a-f]{64})?)?$/;
/** Old histories have these, and they harm nothing. */
const BLEMISHES = [
  ...["zeroPaddedFilemode", "badTimezone", "badDate", "zeroPaddedDate", "badEmail", "badName", "missingEmail"],
  ...[
    "missingSpaceBeforeDate",
    "missingSpaceBeforeEmail",
    "missingNameBeforeEmail",
    "missingTaggerEntry",
    "badFilemode",
  ],
].map((name) => `${name}=ignore`);

/** Brings these objects and all that they lead to. Gives the type of each that the agent really has. */
export async function bringObjects(
  target: UsersFolder,
  sides: Sides,
  wanted: string[],
  isPromised: boolean,
): Promise<Map<string, string>> {
  const { base, agent, user } = sides;
  const { git } = target;
  const deepened = base.shallow.filter((oid) => !agent.shallow.includes(oid) && user.shallow.includes(oid));
  fs.writeFileSync(git.path("shallow"), lines(user.shallow));
  if (wanted.length + deepened.length === 0) return new Map();

  const typesOf = async (oids: string[], isUsers: boolean): Promise<Map<string, string>> => {
    const [args, input] = [["cat-file", "--batch-check=%(objectname) %(objecttype)"], lines(new Set(oids))];
    const listing = input && (await (isUsers ? target.onObjects(args, { input }) : git.run(args, { input })));
    return new Map(
      [...listing.matchAll(/^(\w+) (commit|tree|blob|tag)$/gm)].map(([, oid = "", type = ""]) => [oid, type]),
    );
  };
  const types = await typesOf([...wanted, ...deepened], false);
  const cuts = agent.shallow.filter((oid) => !base.shallow.includes(oid));
  const tips = [...user.refs.values(), ...user.trees.flatMap((tree) => user.commit(tree) ?? [])];
  const had = await typesOf([...tips.filter((oid) => OID.test(oid)), ...cuts], true);
  const changeShallow = (change: (oids: string[]) => string[]): Promise<void> =>
    changeLocked(join(target.folder, "shallow"), target, async (now) => ({
      bytes: Buffer.from(lines(new Set(change(now?.bytes.toString().split("\n").filter(Boolean) ?? [])))),
    }));
  // A cut in history that the user has would let the next gc delete the rest.
  const newCuts = cuts.filter((oid) => !had.has(oid));
  if (newCuts.length > 0) await changeShallow((oids) => [...oids, ...newCuts]);
  fs.writeFileSync(git.path("shallow"), lines([...user.shallow.filter((oid) => !deepened.includes(oid)), ...newCuts]));

  // Behind a cut that has gone, the user's tips no longer say what the user has.
  const known = deepened.length > 0 ? [] : tips.filter((oid) => had.has(oid));
  const input = lines([...types.keys(), ...known.map((oid) => `^${oid}`)]);
  const isPartial = [user, agent].some((side) =>
    side.settings().some(({ name }) => /^(promisor|partialclone)$/.test(name)),
  );
  const missing = isPartial ? ["--missing=allow-any"] : [];
  const pack = git.path("new.pack");
  const local = deepened.length > 0 ? ["--local"] : [];
  const packing = ["pack-objects", "--revs", "--stdout", "--quiet", "--delta-base-offset", ...local, ...missing];
  await withFile(pack, "w", (output) => git.run(packing, { input, output }));
  // A pack with no object is its header and its checksum.
  if (fs.statSync(pack).size > 12 + (user.isSha256 ? 32 : 20)) {
    const checks = isPartial ? ["--fsck-objects", ...(isPromised ? ["--promisor"] : [])] : [`--strict=${BLEMISHES}`];
    target.isChanged = true;
    await withFile(pack, "r", (handle) => target.onObjects(["index-pack", "--stdin", ...checks], { input: handle }));
  }
  // An object under a false name has now got its true one, and is missed here.
  await target.onObjects(["rev-list", "--objects", "--quiet", "--stdin", ...missing], { input });
  if (deepened.length > 0) await changeShallow((oids) => oids.filter((oid) => !deepened.includes(oid)));
  return types;
}

/** As a line of `objects/info/alternates`. */
export function quotedPath(path: string): string {
  return path.includes("\n") ? `"${path.replace(/[\\"]/g, "\\$&").replaceAll("\n", "\\n")}"` : path;
}

async function withFile<T>(path: string, flags: string, work: (handle: number) => Promise<T>): Promise<T> {
  const handle = fs.openSync(path, flags);
  return work(handle).finally(() => fs.closeSync(handle));
}

/** Lets the plumbing read all that the agent could. Returns whether a partial fetch has brought some of it. */
export async function gatherObjects(
  { folder, git }: UsersFolder,
  { own, kept }: { own: string; kept: string },
): Promise<boolean> {
  const stores = [join(folder, "objects"), kept].filter((store) => entryAt(store));
  fs.writeFileSync(git.path("objects/info/alternates"), lines(stores.map(quotedPath)));
  // By second names, in a folder where the agent can swap nothing for a link.
  const [from, to] = [join(own, "objects"), git.path("objects")];
  let isPromised = false;
  const unlinked: string[] = [];
  visit(
    from,
    (name) => OBJECT_FILES.test(name),
    (name, entry) => {
      const copy = join(to, name);
      isPromised ||= name.endsWith(".promisor");
      if (!name.includes("/")) return;
      fs.mkdirSync(dirname(copy), { recursive: true });
      try {
        fs.linkSync(entry, copy);
        if (!entryAt(copy)?.isFile()) fs.unlinkSync(copy);
      } catch {
        unlinked.push(name);
      }
    },
  );
  for (const name of unlinked) {
    const fd = openFile(join(from, name));
    if (fd !== undefined) await pipeline(fs.createReadStream("", { fd }), fs.createWriteStream(join(to, name)));
  }
  return isPromised;
}

/** Copies the LFS objects that the user lacks, if each is what its name says. */
export async function bringLfsObjects(target: UsersFolder, own: string): Promise<void> {
  const [from, to] = [join(own, "lfs/objects"), join(target.folder, "lfs/objects")];
  const names: string[] = [];
  visit(
    from,
    (name) => LFS_FILES.test(name),
    (name) => name.length > 64 && !entryAt(join(to, name)) && names.push(name),
  );
  for (const name of names) {
    const fd = openFile(join(from, name));
    if (fd === undefined) continue;
    makeFolder(target.folder, dirname(join(to, name)));
    const draft = join(to, `.gangway-${target.owner}`);
    const hash = createHash("sha256");
    const content = fs.createReadStream("", { fd }).on("data", (piece) => hash.update(piece));
    try {
      await pipeline(content, fs.createWriteStream(draft, { flush: true }));
      adopt(draft);
      if (name.endsWith(hash.digest("hex"))) fs.renameSync(draft, join(to, name));
    } finally {
      fs.rmSync(draft, { force: true });
    }
  }
}
