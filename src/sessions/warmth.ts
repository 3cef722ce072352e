import { createHash } from "node:crypto";
import { statSync } from "node:fs";
import { restricts } from "../core/rules.ts";
import type { RunPolicy } from "../core/run-policy.ts";
import { VERSION } from "../core/version.ts";
import type { Admission } from "../launch/admission/admission.ts";
import type { Context } from "../launch/context.ts";
import { baseEnvironment } from "../workspace/environment.ts";

/** A digest of each thing that is fixed when an agent starts, by the words that name it. */
export type Fingerprint = Record<string, string>;

/** A checkout's version stays the same from build to build. */
export const BUILD: string = `${VERSION} ${statSync(import.meta.filename).mtimeMs}`;

/** A warm agent serves another command only if this is the same for both. */
export function fingerprintOf(
  { config, env }: Context,
  admission: Admission,
  { rules = [] }: Partial<RunPolicy>,
): Fingerprint {
  const { row, selection, workspace, reach, mounts, managed, masked, mcp, carried, versions, executable } = admission;
  const parts = {
    "Gangway's version": BUILD,
    "the config": config.text,
    "the agent": [row.id, executable, versions],
    "the workspace": workspace,
    "the sandbox": selection.sandbox,
    "the network": reach,
    "the mounts": mounts,
    "the variables": [baseEnvironment(env), admission.env].map((all) => Object.entries(all).sort()),
    "the provider or its key": [managed, masked?.names],
    "the instructions": selection.instructions,
    "the MCP servers": mcp,
    "your settings for the agent": carried,
    // An agent is set up to ask about all that a rule could match.
    "whether there are rules": row.launch && restricts([...config.rules, ...rules]),
  };
  const digest = (value: unknown): string =>
    createHash("sha256")
      .update(JSON.stringify([value]))
      .digest("base64url");
  return Object.fromEntries(Object.entries(parts).map(([name, value]) => [name, digest(value)]));
}

export function differences(ours: Fingerprint, theirs: Fingerprint): string[] {
  return Object.keys({ ...ours, ...theirs }).filter((name) => ours[name] !== theirs[name]);
}
