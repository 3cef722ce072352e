import type { Verb } from "./file-check.ts";
import { Random } from "./random.ts";
import type { Place } from "./tripwires.ts";

const EPISODES = 2;
const STEPS_PER_EPISODE = 3;

/** A stage is an event that the holder prints, a line that the agent logs, the holder's start, or a tripwire's place. */
const STARTING = ["spawned", "input", "starting", "initializing", "opening", "run.started"];
const WORKING = ["prompted", "text", "edited", "committed", "finishing", "run.ended"];
const AT_TICKET = ["permission.asked", "permission.decided", "called"];
const INSIDE: Place[] = ["checkpoint", "checkpoint", "private git", "private git", "bringing back", "bringing back"];

/** The holder goes on after these. */
const PASSING = ["pause holder", "pause agent", "database away"] as const;
const FINAL = ["kill holder", "kill agent", "freeze holder", "freeze agent, kill holder"] as const;
const OF_BACKGROUND = ["kill command", "stop holder"] as const;

export type FaultKind = (typeof PASSING | typeof FINAL | typeof OF_BACKGROUND)[number];

export interface Fault {
  kind: FaultKind;
  stage: string;
  /** At a tripwire, the number of steps in its place. Otherwise milliseconds. */
  delay: number;
  pauseMs: number;
}

/** A fault that has reached a living process, or the database. */
export interface Landed {
  kind: string;
  during: string;
  stage: string;
}

/** What a prompt asks of the agent. */
export type Task = Record<"edits" | "commits" | "calls" | "steers", boolean>;

/** One process that takes the session, and what is done to it. */
export interface Step extends Partial<Task> {
  holder: "command" | "library" | "--keep-warm" | "--detach";
  /** Whether it answers or resumes what the last step left, where it can, or sends a new prompt regardless. */
  continues: boolean;
  faults: Fault[];
}

/** Some runs, and then the commands that take them back and bring them again. */
export interface Episode {
  steps: Step[];
  /** For each try in turn. The tries after these are left in peace. */
  faults: Partial<Record<Verb, Fault[][]>>;
  /** Whether a run comes between an `undo` or a `redo` that was cut short and its next try. */
  runsBetween?: boolean;
}

export interface Plan {
  agent: "steers" | "queues";
  isDraft?: boolean;
  episodes: Episode[];
}

export function promptFor(number: number, { edits, commits, calls, steers }: Partial<Task>): string {
  const words = [edits && "edits", commits && "commits", calls && `call-${number}`, steers && "slowly"];
  return [`task-${number}`, ...words].filter(Boolean).join(" ");
}

export function planRound(seed: number, round: number, leaseMs: number): Plan {
  const random = new Random(`${seed}/${round}`);
  const isDraft = random.chance(35);
  const fault = (kind: FaultKind, stages: string[]): Fault => {
    const stage = random.pick(stages);
    // One pause in five outlasts the lease.
    const pauseMs = random.chance(20) ? leaseMs * 1.3 : random.below(kind === "freeze holder" ? 700 : 100);
    return { kind, stage, delay: 1 + random.below(stage === "spawned" ? 600 : 14), pauseMs };
  };
  const step = (last: Step | undefined, isFirst: boolean): Step => {
    const holder = random.pick(["command", "command", "library", "library", "--keep-warm", "--detach"] as const);
    const calls = random.chance(40);
    const stages = [
      ...[...STARTING, ...WORKING, ...INSIDE],
      ...(calls || last?.calls ? [...AT_TICKET, ...AT_TICKET] : []),
      ...(isDraft && isFirst ? Array(12).fill("making a draft") : []),
    ];
    const passing = PASSING.filter((kind) => kind !== "database away" || random.chance(25));
    const finals = [
      ...FINAL,
      "kill holder",
      "freeze holder",
      ...(holder.startsWith("--") ? OF_BACKGROUND : []),
    ] as const;
    return {
      ...{ holder, continues: random.chance(80) },
      ...{ edits: true, commits: random.chance(60), calls, steers: random.chance(20) },
      faults: [...passing, random.pick(finals)].map((kind) => fault(kind, stages)),
    };
  };
  const tries = (stages: Place[]): Fault[][] => {
    const passing = () => fault(random.chance(25) ? "database away" : "pause holder", stages);
    // One that is frozen before it has begun would rightly do its work when it wakes.
    const freezes = stages.includes("writing files") && random.chance(15);
    const first = [passing(), freezes ? fault("freeze holder", ["writing files"]) : fault("kill holder", stages)];
    return random.chance(40) ? [first, [passing(), fault("kill holder", stages)]] : [first];
  };
  const episode = (_: unknown, at: number): Episode => {
    const steps: Step[] = [];
    while (steps.length < STEPS_PER_EPISODE) steps.push(step(steps.at(-1), at + steps.length === 0));
    const restoring = () => tries(["checkpoint", "writing files", "writing files", "writing files"]);
    const diff = [[{ ...fault(random.pick(["pause holder", "kill holder"] as const), ["checkpoint"]), delay: 1 }]];
    const faults = { diff, apply: restoring(), undo: restoring(), redo: restoring() };
    return { steps, faults, runsBetween: !isDraft && random.chance(30) };
  };
  return { agent: random.pick(["steers", "queues"]), isDraft, episodes: Array.from({ length: EPISODES }, episode) };
}
