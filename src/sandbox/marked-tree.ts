import { LIMITS } from "../core/limits.ts";
import { listProcesses, pollUntil, signal } from "./processes.ts";

export const MARK_VARIABLE = "GANGWAY_LAUNCH";
/** Where this is set, only the process group that it names belongs to the launch. A dot ends the number. */
export const GROUP_VARIABLE = "GANGWAY_ONLY_GROUP";

/**
 * The processes of one launch, where no kernel boundary holds them together. A member carries the launch's
 * mark in its environment, was a member before, or is a member's child or in a group that a member leads.
 */
export class MarkedTree {
  readonly #known = new Map<number, string>();

  constructor(
    private readonly id: string,
    /** No member is older than this. */
    private readonly sinceTicks: number = 0,
  ) {}

  members(): number[] {
    const all = listProcesses(this.sinceTicks);
    const mark = `${MARK_VARIABLE}=${this.id}`;
    const spared = new Set<unknown>();
    const found = new Set(all.filter((one) => this.#known.get(one.pid) === one.started || one.carries(mark)));
    for (const member of found) {
      if (member.carries(`${GROUP_VARIABLE}=`) && !member.carries(`${GROUP_VARIABLE}=${member.group}.`)) {
        found.delete(member);
        spared.add(member);
        continue;
      }
      this.#known.set(member.pid, member.started);
      for (const one of all)
        if ((one.parent === member.pid || one.group === member.pid) && !spared.has(one)) found.add(one);
    }
    return [...found].map((member) => member.pid);
  }

  async end(): Promise<void> {
    const signalAll = (name: NodeJS.Signals): boolean => {
      const members = this.members();
      for (const pid of members) signal(pid, name);
      return members.length === 0;
    };
    if (signalAll("SIGTERM")) return;
    // A stopped process acts on that only once it runs again.
    signalAll("SIGCONT");
    await pollUntil(() => this.members().length === 0, LIMITS.terminateGraceMs);
    await pollUntil(() => signalAll("SIGKILL"), LIMITS.killMs);
  }
}

export function reapMarked(id: string): Promise<void> {
  return new MarkedTree(id).end();
}
