import { join } from "node:path";

/** Names a session's volume claim, and the cluster that has it. */
export function claimFile(sessionFolder: string): string {
  return join(sessionFolder, ".k8s/claim.json");
}
