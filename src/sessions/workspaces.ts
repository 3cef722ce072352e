import { createHash } from "node:crypto";
import { createWriteStream, existsSync } from "node:fs";
import { type FileHandle, mkdir, open, opendir, realpath, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { pathToFileURL } from "node:url";
import { ApiError } from "../core/api-error.ts";
import { describeTarget, targetOf } from "../core/hosts.ts";
import { type JsonObject, textAt } from "../core/json.ts";
import { formatBytes, LIMITS } from "../core/limits.ts";
import { redact } from "../core/redact.ts";
import type { TierId } from "../core/selection.ts";
import type { Context } from "../launch/context.ts";
import { folderWorkedIn, forgetVerdict } from "../launch/draft-place.ts";
import type { runInSandbox, SandboxScript } from "../launch/run-in-sandbox.ts";
import { inFolder, openEntry } from "../workspace/no-follow.ts";
import type { Found } from "./found.ts";

const CLONE = `git -c http.followRedirects=false clone --quiet --no-recurse-submodules -- "$1" .
  if [ -n "$2" ]; then git checkout --quiet "$2" --; fi
  git rev-parse --quiet --verify HEAD || true`;
/**
 * In a repository of its own, so that it reads none of the agent's config, and changes nothing.
 * Git takes a nested repository for a plain folder once the index has an entry in it, which `add` then removes.
 */
const DIFF = `export GIT_ALTERNATE_OBJECT_DIRECTORIES=.git/objects GIT_DIR=$HOME/diff GIT_WORK_TREE=.
  git init --quiet; base=\${1:-$(git mktree </dev/null)}
  git read-tree "$base"; empty=$(git hash-object -w --stdin </dev/null)
  for depth in 1 2 3 4 5 6 7 8; do
    git ls-files --others --exclude-standard | sed -n "s|^\\(.*/\\)\\(\\"*\\)\\$|100644 $empty\t\\1.gangway-entry\\2|p" >~/nested
    [ -s ~/nested ] || break; git update-index --add --replace --index-info <~/nested
  done
  git add --all; git diff --cached --binary "$base"`;

export interface Repository {
  url: string;
  ref?: string;
}

export type WorkspaceEntry = { file: FileHandle; bytes: number } | { entries: { name: string; type: string }[] };

/** The folders that the server makes for its sessions. An agent controls each, so nothing in one is trusted. */
export class Workspaces {
  #scripts = 0;

  constructor(
    private readonly context: Context,
    private readonly closing: AbortSignal,
  ) {}

  async make(): Promise<string> {
    const folder = join(this.context.config.workspaces, crypto.randomUUID());
    await mkdir(folder, { recursive: true, mode: 0o700 });
    const parent = await open(this.context.config.workspaces);
    await parent.sync().finally(() => parent.close());
    return realpath(folder);
  }

  /** The folder in which the agent of a server's session works: its workspace, or its draft of that. */
  folderOf({ served, selection }: Found): string {
    if (served) return folderWorkedIn(this.context, { workspace: served.workspace, selection });
    throw new ApiError(403, "This session's workspace is a folder of the host's, which the server does not serve.");
  }

  /** Gives the commit that it is at, unless the repository is empty. */
  async clone(workspace: string, sandbox: TierId, { url, ref = "" }: Repository, field: string): Promise<string> {
    const address = URL.canParse(url) ? new URL(url) : undefined;
    const isPlain =
      address && !(address.username || address.password || address.search || address.hash) && !/%(2e|2f|5c)/i.test(url);
    const isUnder = (offer: string): boolean =>
      offer.endsWith("/") ? address?.href.startsWith(offer) === true : address?.href === offer;
    if (!isPlain || !this.context.config.serve.repositories.some(isUnder)) {
      throw ApiError.badField(field, "This server does not offer that repository.");
    }
    if (!/^(\w[\w./-]{0,200})?$/.test(ref))
      throw ApiError.badField(field, "The ref must name a branch, a tag or a commit.");
    const onlyHosts = [describeTarget(targetOf(address))];
    const { ok, output, complaint } = await this.#git({
      workspace,
      sandbox,
      network: "ask",
      onlyHosts,
      script: CLONE,
      args: [address.href, ref],
    });
    if (!ok) throw ApiError.badField(field, `It could not be cloned: ${redact(complaint)}`);
    return output.toString().trim();
  }

  /** All that has changed since `base`, committed or not, as a patch. */
  async diff(workspace: string, sandbox: TierId, base: string): Promise<Buffer> {
    checkPresent(workspace);
    const { ok, output, complaint } = await this.#git({
      workspace,
      sandbox,
      network: "none",
      script: DIFF,
      args: [base],
    });
    if (!ok) throw new ApiError(409, `The diff could not be made: ${redact(complaint)}`);
    return output;
  }

  /** The caller closes a file. */
  async read(workspace: string, path: string): Promise<WorkspaceEntry> {
    checkPresent(workspace);
    const names = namesIn(path);
    const read = async (folder: string): Promise<WorkspaceEntry> => {
      const file = await openEntry(`${folder}/${names.at(-1) ?? "."}`);
      const entry = await file.stat();
      if (entry.isFile()) return { file, bytes: entry.size };
      await file.close();
      return { entries: await inFolder(workspace, names, false, entriesIn) };
    };
    return inFolder(workspace, names.slice(0, -1), false, read).catch((error) =>
      Promise.reject(explained(error, path)),
    );
  }

  /** The file appears whole or not at all, and is on disk before it is acknowledged. */
  async write(workspace: string, path: string, body: Readable): Promise<void> {
    checkPresent(workspace);
    const names = namesIn(path);
    if (names.length === 0 || names.some((name) => name.toLowerCase() === ".git")) {
      throw ApiError.badField("path", "It must name a file outside .git.");
    }
    async function* limited(): AsyncGenerator<Buffer> {
      let bytes = 0;
      for await (const piece of body.iterator({ destroyOnReturn: false })) {
        bytes += piece.length;
        if (bytes > LIMITS.uploadBytes) throw new ApiError(413, `A file may have ${formatBytes(LIMITS.uploadBytes)}.`);
        yield piece;
      }
    }
    await inFolder(workspace, names.slice(0, -1), true, async (folder) => {
      const draft = `${folder}/.upload-${crypto.randomUUID()}`;
      try {
        await pipeline(limited, createWriteStream(draft, { flags: "wx", flush: true }));
        await rename(draft, `${folder}/${names.at(-1)}`);
        forgetVerdict(this.context, workspace);
      } finally {
        await rm(draft, { force: true });
      }
    }).catch((error) => Promise.reject(explained(error, path)));
  }

  /** Agents that say they take embedded files drop the binary ones without a word, so those become links. */
  async place(session: Found, block: JsonObject): Promise<JsonObject> {
    const blob = textAt(block, "resource", "blob");
    if (blob === undefined) return block;
    const workspace = session.served?.workspace;
    if (!workspace) throw ApiError.unsupported("files", "a binary file in a session that the server did not make");
    const name = decodeURIComponent(textAt(block, "resource", "uri")?.replace(/^\w+:/, "") ?? "")
      .replace(/[^\p{L}\p{N}._-]/gu, "_")
      .slice(-60)
      .toWellFormed();
    const path = `attachments/${createHash("sha256").update(blob).digest("hex").slice(0, 8)}-${name}`;
    await this.write(this.folderOf(session), path, Readable.from([Buffer.from(blob, "base64")]));
    return {
      type: "resource_link",
      uri: pathToFileURL(join(workspace, path)).href,
      name,
      mimeType: textAt(block, "resource", "mimeType"),
    };
  }

  async #git(script: SandboxScript): ReturnType<typeof runInSandbox> {
    if (this.#scripts >= LIMITS.scripts)
      throw new ApiError(429, `${LIMITS.scripts} clones and diffs are under way.`, 1);
    this.#scripts++;
    return import("../launch/run-in-sandbox.ts")
      .then((code) => code.runInSandbox(this.context, script, this.closing))
      .finally(() => this.#scripts--);
  }
}

async function entriesIn(folder: string): Promise<{ name: string; type: string }[]> {
  const entries: { name: string; type: string }[] = [];
  for await (const one of await opendir(folder, { bufferSize: LIMITS.pageItems })) {
    const type = one.isFile() ? "file" : one.isDirectory() ? "folder" : "other";
    if (entries.push({ name: one.name, type }) > LIMITS.folderEntries)
      throw new ApiError(409, `The folder has more than ${LIMITS.folderEntries} entries. Ask for its files by name.`);
  }
  return entries.sort((a, b) => (a.name < b.name ? -1 : 1));
}

function checkPresent(workspace: string): void {
  if (!existsSync(workspace)) throw new ApiError(409, "This session's workspace has been deleted. Make a new session.");
}

function namesIn(path: string): string[] {
  const names = path.split("/").filter(Boolean);
  if (names.length <= LIMITS.nesting && names.every((name) => !/^\.\.?$|\0/.test(name))) return names;
  throw ApiError.badField("path", "It must lead down from the workspace, with no . or ..");
}

function explained(error: unknown, path: string): unknown {
  const code = textAt(error, "code") ?? "";
  if (code === "ENOENT") return new ApiError(404, `The workspace has no ${path}.`);
  const isOfPath = /^E(LOOP|NOTDIR|ISDIR|NOTEMPTY|ACCES|NXIO|NAMETOOLONG|BUSY)$/.test(code);
  return isOfPath
    ? ApiError.badField("path", `It is not a plain file, reached through plain folders (${code}).`)
    : error;
}
