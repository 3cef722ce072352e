import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { LIMITS } from "../../core/limits.ts";
import { formatConfig, type GitSetting, keyOf, parseConfig } from "../git-config.ts";
import { withoutSecrets } from "./config-rules.ts";
import type { Sides } from "./contents.ts";
import { changeLocked } from "./locked-file.ts";
import type { UsersFolder } from "./users-folder.ts";

/** These say how the user's folder is to be read, which is not the agent's to change. */
const FORMAT = /^(core\.(repositoryformatversion|bare|worktree)|extensions\.(?!worktreeconfig).*)$/;
const NAMED = 5;

function byKey(settings: GitSetting[]): Map<string, GitSetting[]> {
  const keys = new Map<string, GitSetting[]>();
  for (const setting of settings) keys.set(keyOf(setting), [...(keys.get(keyOf(setting)) ?? []), setting]);
  return keys;
}

function isSame(one: GitSetting[] = [], other: GitSetting[] = []): boolean {
  return isDeepStrictEqual(...([one, other].map((side) => side.map(({ value }) => value)) as [unknown, unknown]));
}

export interface ConfigRequest {
  /** The file, from the git folder. */
  name: string;
  /** The user's refs. */
  refs: Map<string, string>;
  /** Whether a setting may come back. */
  allows(setting: GitSetting): boolean;
}

/** Sets in the user's config what the agent has changed, where that is data and the user has left it alone. */
export async function bringConfig(
  target: UsersFolder,
  { base, agent }: Sides,
  { name, refs, allows }: ConfigRequest,
): Promise<void> {
  if (agent.text(name) === base.text(name)) return;
  const { settings, isWhole } = parseConfig(agent.text(name) ?? "");
  const [before, now] = [byKey(base.settings(name)), byKey(settings)];
  const version = "core.repositoryformatversion";
  // A config that has been wrecked is no wish to lose every remote.
  const isWrecked = !isWhole || (before.has(version) && !now.has(version));
  const isNew = !base.head("");
  const changed = [...new Set([...before.keys(), ...now.keys()])].filter((key) => {
    const [{ section = "", subsection = "" } = {}] = before.get(key) ?? [];
    const branch = `refs/heads/${subsection}`;
    const stays = isWrecked || (section === "branch" && refs.has(branch) && !agent.refs.has(branch));
    return !isSame(before.get(key), now.get(key)) && (now.has(key) || !stays) && (isNew || !FORMAT.test(key));
  });
  const taken = changed
    .filter((key) => (now.get(key) ?? before.get(key) ?? []).every(allows))
    .slice(0, LIMITS.gitSettings);
  const refused = changed.filter((key) => !taken.includes(key));
  if (refused.length > 0) {
    const more = refused.length > NAMED ? ` and ${refused.length - NAMED} more` : "";
    target.notice(
      `Only settings that can run no code come back from the agent, so not ${refused.slice(0, NAMED).join(", ")}${more}.`,
    );
  }
  if (taken.length === 0) return;

  await changeLocked(join(target.folder, name), target, async (file) => {
    const all = parseConfig(file?.bytes.toString() ?? "").settings;
    const [users, shown] = [byKey(all), byKey(all.flatMap((one) => withoutSecrets(one) ?? []))];
    // The agent knows an address without its login, which a renamed remote must keep.
    const withLogin = (one: GitSetting): GitSetting => {
      const own = all.find((other) => other.name === one.name && withoutSecrets(other)?.value === one.value);
      return own ? { ...one, value: own.value } : one;
    };
    const due = taken.filter((key) => !isSame(shown.get(key), now.get(key)) && isSame(shown.get(key), before.get(key)));
    const draft = target.git.path("new-config");
    writeFileSync(draft, file?.bytes ?? "");
    for (const key of due.filter((one) => users.has(one))) {
      await target.git.run(["config", "--file", draft, "--unset-all", key]);
      const [{ name = "", value = "" } = {}] = now.get(key) ?? [];
      if (/url$/.test(name))
        target.notice(`The agent has set ${key} to ${withoutSecrets({ section: "", name, value })?.value}.`);
    }
    const kept = readFileSync(draft);
    const added = formatConfig(due.flatMap((key) => now.get(key) ?? []).map(withLogin));
    const gap = added && kept.length > 0 && kept.at(-1) !== 10 ? "\n" : "";
    return { bytes: Buffer.concat([kept, Buffer.from(gap + added)]) };
  });
}
