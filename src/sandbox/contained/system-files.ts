import { chmodSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Mount } from "../../core/selection.ts";
import { quoteWord } from "../../core/tool-call.ts";
import type { SpawnRequest } from "../tier.ts";

export interface User {
  uid: number;
  gid: number;
}

/** Runs agents where the user's own id cannot. Distributions give out this one last, if ever. */
export const STAND_IN: User = { uid: 59_999, gid: 59_999 };

/** The request's mounts, one for each path, with the files that fit the image to this user and this machine. */
export function mountsOnImage({ mounts, session, env, nodeAliases }: SpawnRequest, { uid, gid }: User): Mount[] {
  const folder = join(session.folder, ".system");
  mkdirSync(folder, { recursive: true });
  const file = (name: string, content: string, mode = 0o644): string => {
    writeFileSync(join(folder, name), content);
    chmodSync(join(folder, name), mode);
    return join(folder, name);
  };
  const name = /^(?!root$)\w[\w.-]*$/.exec(env.USER ?? "")?.[0] ?? "agent";
  const home = /^[^:\n]+$/.exec(env.HOME ?? "")?.[0] ?? "/tmp";
  const node = nodeAliases && file("node", `#!/bin/sh\nexec ${quoteWord(nodeAliases.node)} "$@"\n`, 0o755);
  const all = [
    {
      path: "/etc/passwd",
      source: file("passwd", `root:x:0:0::/root:/bin/sh\n${name}:x:${uid}:${gid}::${home}:/bin/sh\n`),
    },
    { path: "/etc/group", source: file("group", `root:x:0:\n${name}:x:${gid}:\n`) },
    ...mounts,
    ...(nodeAliases?.paths ?? []).map((path) => ({ path, source: node })),
  ];
  return [...new Map(all.map((mount) => [mount.path, mount])).values()].sort((a, b) => a.path.length - b.path.length);
}
