import { existsSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import which from "which";
import type { AgentRow } from "../catalog/row.ts";
import type { Folders } from "../config/folders.ts";
import { Refusal } from "../core/failure.ts";
import { realPath } from "../workspace/files.ts";

export interface Located {
  source: "installed" | "path" | "config" | "image";
  /** The program that speaks ACP. */
  executable: string;
  /** Every program that was found, by name. */
  programs: Record<string, string>;
}

export function agentsFolder(folders: Folders): string {
  return join(folders.data, "agents");
}

/** The folder carries the pins in its name, so a new pin is a new install and never changes a running one. */
export function installFolder(folders: Folders, row: AgentRow): string | undefined {
  if (!row.programs[0].npmPackage) return undefined;
  return join(agentsFolder(folders), [row.id, ...row.programs.map((program) => program.pin)].join("-"));
}

export function installCommand(row: AgentRow): string | undefined {
  return row.programs[0].npmPackage ? `gangway agents install ${row.id}` : row.installHint;
}

/** Gangway's own install comes first, then PATH. */
export function locate(folders: Folders, row: AgentRow, searchPath: string): Located {
  const folder = installFolder(folders, row);
  const installed = folder && existsSync(folder) ? join(realPath(folder) ?? folder, "node_modules/.bin") : undefined;
  const [main] = row.programs;
  const searched = installed ?? (isAbsolute(main.name) ? `${dirname(main.name)}:${searchPath}` : searchPath);
  const programs: Record<string, string> = {};
  for (const { name, bundled, beside, folders: usual = [] } of row.programs) {
    const elsewhere = usual.map((folder) => join(folders.userHome, folder));
    const first = realPath(programs[main.name] ?? main.name);
    const path = beside && first ? dirname(first) : [searched, ...elsewhere].filter(Boolean).join(":");
    const found = path || isAbsolute(name) ? which.sync(name, { path, nothrow: true }) : null;
    if (found) programs[name] = found;
    else if (beside && !bundled)
      throw new Refusal(`${row.title} needs ${name} in ${path}. Put it there, from the same archive.`);
    else if (!bundled) throw missing(row, name, installed && folder);
  }
  const source = installed ? "installed" : isAbsolute(main.name) ? "config" : "path";
  return { source, executable: programs[main.name] ?? main.name, programs };
}

/** Whether the program that speaks ACP is there. The others may still be missing. */
export function isPresent(folders: Folders, row: AgentRow, searchPath: string): boolean {
  try {
    return Boolean(locate(folders, { ...row, programs: [row.programs[0]] }, searchPath));
  } catch (error) {
    if (error instanceof Refusal) return false;
    throw error;
  }
}

function missing(row: AgentRow, name: string, damaged: string | undefined): Refusal {
  const command = installCommand(row);
  if (damaged) return new Refusal(`The install in ${damaged} has lost ${name}. Run: ${command}`);
  const cause = isAbsolute(name) ? `${name} is not an executable file` : `${name} is not on PATH`;
  const remedy = command ? `Run: ${command}` : `Mend command under [agents.${row.id}] in config.toml.`;
  return new Refusal(`${row.title} is not installed: ${cause}. ${remedy}`);
}
