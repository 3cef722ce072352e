import { isUtf8 } from "node:buffer";
import { existsSync } from "node:fs";
import { basename, dirname, join, relative, resolve } from "node:path";
import { hiddenIn } from "../checkpoints/take.ts";
import type { ToolCall } from "../core/events.ts";
import { field } from "../core/json.ts";
import { formatBytes, LIMITS } from "../core/limits.ts";
import { isInside } from "../core/paths.ts";
import { applied, type PlannedEdit, plannedEdits } from "../core/planned-edits.ts";
import { hideSecrets } from "../core/redact.ts";
import { isSecretFile } from "../core/secret-files.ts";
import type { Selection } from "../core/selection.ts";
import { type Diff, diffsOf } from "../core/tool-call.ts";
import { ownSecrets } from "../launch/admission/carried.ts";
import type { Context, Setting } from "../launch/context.ts";
import { filesOf } from "../launch/draft-place.ts";
import { KnownKeys } from "../placement/known-keys.ts";
import { tiers } from "../sandbox/index.ts";
import { realPath } from "../workspace/files.ts";
import { UserHome } from "../workspace/home.ts";
import { inFolder, openEntry } from "../workspace/no-follow.ts";

const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY/;
const BEYOND = `is beyond the limit of ${formatBytes(LIMITS.previewBytes)}`;

export interface RealChange extends Diff {
  /** What the lines do not say: a move, a deletion, or why they are only the agent's own account. */
  note?: string;
}

/** A file's text, which is absent if the file is, or why that cannot be shown. */
type Held = { text?: string; why?: undefined } | { text?: undefined; why: string };

/**
 * What a call that waits would do to the files as they are now. An agent's own diff may leave out the lines that a
 * write replaces, a move, or all matches but one. Only whoever `seesHost` is shown a file outside the workspace.
 * It is worked out when it is shown, so that no file's text goes into the ledger, and an edit made meanwhile counts.
 */
export async function realChanges(
  context: Context,
  session: { workspace: string; selection: Selection },
  call: ToolCall,
  seesHost: boolean = true,
): Promise<RealChange[]> {
  const { workspace } = session;
  const absolute = (path: string): string => resolve(workspace, path);
  const edits = plannedEdits(call, absolute);
  const told = diffsOf(call).map((diff) => ({ ...diff, path: absolute(diff.path) }));
  if (edits.length === 0) return told;
  const read = readerFor(context, session, seesHost, await new KnownKeys(context).all());
  const nameOf = (path: string): string => (isInside(path, workspace) ? relative(workspace, path) : path);
  let room: number = LIMITS.previewBytes;

  const changeOf = async ({ path, from, deletes, replacements }: PlannedEdit): Promise<RealChange[]> => {
    const { text, why } = await read(from ?? path, !deletes);
    const real = why || deletes || from ? path : filesOf(context, session.selection).resolve(path);
    const detour = real !== path && `Through a link, this changes ${nameOf(real)}.`;
    const fate = deletes ? "Deletes the file." : from ? `Moves ${nameOf(from)} here.` : detour;
    const noted = (diffs: Diff[], more?: string): RealChange[] => {
      const [first = { path, oldText: "", newText: "" }, ...rest] = diffs;
      return [{ ...first, note: [fate, more].filter(Boolean).join(" ") || undefined }, ...rest];
    };
    const own = told.filter((diff) => diff.path === path);
    const every = replacements?.some(({ isEveryMatch }) => isEveryMatch) ? " Every match is replaced." : "";
    if (why) return noted(own, `What it holds now is not shown, because it ${why}.${every}`);
    if (deletes) return noted(text === undefined ? own : [{ path, oldText: text, newText: "" }]);
    if (!replacements) return noted([]);
    const result = applied(text ?? "", replacements, room);
    if (result === "too long") return noted(own, `This is the agent's own account: the result ${BEYOND}.${every}`);
    if (!result) return noted(own, `This is the agent's own account: the file does not hold that text.${every}`);
    room -= result.text.length;
    const isOver = text && replacements.some(({ oldText }) => !oldText);
    const more = isOver ? "Writes over the file." : result.isSure ? "" : "That text is there more than once.";
    return noted([{ path, oldText: text ?? "", newText: result.text }], more);
  };

  const changes: RealChange[] = [];
  for (const edit of edits) {
    const { path, from } = edit;
    const { text = "", why }: Held = from && from !== path ? await read(path) : {};
    if (text || why) {
      const lost = why ? `What it holds now is not shown, because it ${why}.` : "These lines are lost.";
      changes.push({ path, oldText: text, newText: "", note: `The move writes over this file. ${lost}` });
    }
    changes.push(...(await changeOf(edit)));
  }
  return changes;
}

/** Gangway's own folders and key files, and the agents' logins, unless the workspace lies in one. */
function secretsBeside(setting: Setting, workspace: string): string[] {
  const { config, folders, env } = setting;
  const logins = [...config.catalog.values()].flatMap((row) =>
    row.login?.file ? new UserHome(folders.userHome, row, { ...env, ...row.env }).path(row.login.file) : [],
  );
  const all = [...ownSecrets(setting), ...logins].flatMap((path) => realPath(path) ?? []);
  return all.flatMap((path) => (isInside(workspace, path) ? [] : path));
}

/** Reads files as the agent sees them, up to a sum of bytes. The `keys` are hidden, as they are in the ledger. */
function readerFor(
  setting: Setting,
  { workspace, selection }: { workspace: string; selection: Selection },
  seesHost: boolean,
  keys: string[],
): (path: string, followsLink?: boolean) => Promise<Held> {
  const files = filesOf(setting, selection);
  const tier = tiers[selection.sandbox];
  const hidden = hiddenIn(setting, files.onHost(workspace)).map((path) =>
    resolve(workspace, Buffer.from(path, "latin1").toString()),
  );
  // Outside the workspace, none is spared.
  const [inside, outside] = [secretsBeside(setting, workspace), secretsBeside(setting, "/")];
  let room: number = LIMITS.previewBytes;
  return async (written, followsLink = true) => {
    // In a fleet, only a worker may have the workspace.
    if (tier.copiesFiles || !existsSync(files.onHost(workspace))) return { why: "is on another machine" };
    const path = followsLink ? files.resolve(written) : join(files.resolve(dirname(written)), basename(written));
    if (path === workspace) return { why: "is a folder" };
    // In a sandbox, another path may be another file than it is here.
    if (!isInside(path, workspace) && (tier.isolated || !seesHost)) return { why: "is outside the workspace" };
    if (hidden.some((one) => isInside(path, one))) return { why: "is hidden" };
    if ((isInside(path, workspace) ? inside : outside).some((one) => isInside(path, one)) && existsSync(path))
      return { why: "looks like a secret" };
    const names = files.onHost(path).split("/").filter(Boolean);
    const root = isInside(path, workspace) ? files.onHost(workspace) : "/";
    const folders = names.slice(root.split("/").filter(Boolean).length, -1);
    return inFolder(root, folders, false, async (folder): Promise<Held> => {
      const file = await openEntry(`${folder}/${names.at(-1)}`);
      try {
        const entry = await file.stat();
        if (!entry.isFile()) return { why: entry.isDirectory() ? "is a folder" : "is no plain file" };
        if (isSecretFile(path) || isSecretFile(written)) return { why: "looks like a secret" };
        if (entry.size > room) return { why: BEYOND };
        room -= entry.size;
        const { buffer, bytesRead } = await file.read(Buffer.alloc(entry.size), 0, entry.size, 0);
        const bytes = buffer.subarray(0, bytesRead);
        if (!isUtf8(bytes) || bytes.includes(0)) return { why: "is not UTF-8 text" };
        const text = bytes.toString();
        return PRIVATE_KEY.test(text) ? { why: "looks like a secret" } : { text: hideSecrets(text, keys) };
      } finally {
        await file.close();
      }
    }).catch((error): Held => {
      const code = field(error, "code");
      return code === "ENOENT" ? {} : { why: code === "ELOOP" ? "is a link" : "cannot be read" };
    });
  };
}
