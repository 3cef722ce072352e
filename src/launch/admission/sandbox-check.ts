import { rmSync } from "node:fs";
import { join } from "node:path";
import type { TierId } from "../../core/selection.ts";
import { tiers } from "../../sandbox/index.ts";
import { keep, readKept } from "../../workspace/kept.ts";
import { type Context, hostFor } from "../context.ts";

interface Wanted {
  sandbox: TierId;
  hostPath: string;
  isScript?: boolean;
}

/** A check that has passed stands for as long as its conditions do. */
export async function checkSandbox(context: Context, { sandbox, hostPath, isScript }: Wanted): Promise<void> {
  const [tier, host, file] = [tiers[sandbox], hostFor(context, hostPath), fileOf(context, sandbox)];
  const conditions = tier.conditions?.(host);
  if (conditions && readKept(file) === conditions) return;
  await tier.check(host, isScript);
  try {
    if (conditions) keep(file, conditions);
  } catch {
    // The next start checks again.
  }
}

/** After a start that has broken down, perhaps on something that the conditions do not show. */
export async function checkSandboxAgain(context: Context, wanted: Wanted): Promise<void> {
  if (!tiers[wanted.sandbox].conditions) return;
  rmSync(fileOf(context, wanted.sandbox), { force: true });
  await checkSandbox(context, wanted);
}

function fileOf({ folders }: Context, sandbox: TierId): string {
  return join(folders.data, `checked-${sandbox}.json`);
}
