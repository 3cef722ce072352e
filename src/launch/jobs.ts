import { LIMITS } from "../core/limits.ts";
import { LATE, within } from "../core/waiting.ts";
import type { InnerProcess, SandboxSurvey } from "../sandbox/survey.ts";
import type { Tree } from "../sandbox/tier.ts";

const SHELL = /^(\S*\/)?-?(ba|da|z|fi|a)?sh( |$)/;
const MOST_SHELLS = 8;
/** From here on, ports are picked at random, by an agent for itself and by Gangway. */
const RANDOM_PORTS = 32_768;

/** What an agent has left running. */
export interface Jobs {
  commands: string[];
  ports: number[];
}

/** Tells an agent's background jobs from its own parts. */
export class JobWatch {
  #own: Promise<SandboxSurvey> | undefined;

  constructor(private readonly tree: Tree) {}

  /** Must have resolved before the first prompt, when all that runs is the agent's own. */
  begin(): Promise<unknown> {
    this.#own ??= this.#survey();
    return this.#own;
  }

  async find(): Promise<Jobs> {
    const own = await this.#own;
    if (!own?.processes.length) return { commands: [], ports: [] };
    const { processes, ports } = await this.#survey();
    const [old, groups] = [
      new Set(own.processes.map(({ pid }) => pid)),
      new Set(own.processes.map(({ group }) => group)),
    ];
    const isTop = ({ pid, parent }: InnerProcess): boolean =>
      !old.has(pid) && (old.has(parent) || !processes.some((other) => other.pid === parent));
    // What it starts for itself later, such as a language server, is its direct child and stays in its group.
    const isJob = ({ command, group, parent }: InnerProcess): boolean =>
      SHELL.test(command) || !groups.has(group) || parent === 1 || !old.has(parent);
    // A shell's own command line is the agent's wrapping, which can have several layers.
    const named = (job: InnerProcess, layers: number): string => {
      const inner = layers > 0 && SHELL.test(job.command) && processes.find(({ parent }) => parent === job.pid);
      return inner ? named(inner, layers - 1) : job.command.replace(/\s+/g, " ");
    };
    return {
      commands: processes.filter((one) => isTop(one) && isJob(one)).map((job) => named(job, MOST_SHELLS)),
      ports: ports.filter((port) => port < RANDOM_PORTS && !own.ports.includes(port)),
    };
  }

  async #survey(): Promise<SandboxSurvey> {
    const survey = await within(
      Promise.resolve(this.tree.survey?.()).catch(() => undefined),
      LIMITS.lastWordsMs,
    );
    return (survey !== LATE && survey) || { processes: [], ports: [] };
  }
}

export function describeEnding(title: string, commands: string[]): string {
  const jobs = commands.length > 1 ? `${commands.length} background jobs` : "background job";
  return `Stopping ${title} ends its ${jobs}: ${commands.slice(0, 5).join("; ")}`;
}
