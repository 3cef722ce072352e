import { Random } from "./random.ts";

const STEPS_PER_ROUND = 8;

/** A stage is an event that the holder prints, a line that the agent logs, or the holder's start. */
const BEFORE_TICKET = ["spawned", "input", "starting", "initializing", "opening", "run.started", "prompted", "text"];
const AT_TICKET = ["permission.asked", "permission.decided", "called"];
const AT_END = ["finishing", "run.ended"];

/** The holder goes on after these. */
const PASSING = ["pause holder", "pause agent"] as const;
const FINAL = ["kill holder", "kill agent", "freeze holder", "freeze agent, kill holder"] as const;

export type FaultKind = (typeof PASSING)[number] | (typeof FINAL)[number];

export interface Fault {
  kind: FaultKind;
  stage: string;
  delayMs: number;
  pauseMs: number;
}

/** One process that takes the session, and what is done to it. */
export interface Step {
  holder: "command" | "library";
  /** Whether it answers or resumes what the last step left, where it can, or sends a new prompt regardless. */
  continues: boolean;
  calls: boolean;
  steers: boolean;
  faults: Fault[];
}

export interface Plan {
  agent: "steers" | "queues";
  steps: Step[];
}

export function planRound(seed: number, round: number, leaseMs: number): Plan {
  const random = new Random(`${seed}/${round}`);
  const step = (afterCall: boolean): Step => {
    const calls = random.chance(45);
    const ticketed = calls || afterCall ? [...AT_TICKET, ...AT_TICKET] : [];
    const fault = (kind: FaultKind): Fault => {
      const stage = random.pick([...BEFORE_TICKET, ...ticketed, ...AT_END]);
      // One pause in five outlasts the lease.
      const pauseMs = random.chance(20) ? leaseMs * 1.3 : random.below(100);
      return { kind, stage, delayMs: random.below(stage === "spawned" ? 600 : 12), pauseMs };
    };
    const final = random.pick([...FINAL, "kill holder", "kill holder", "freeze holder"] as const);
    return {
      holder: random.pick(["command", "library"]),
      continues: random.chance(80),
      calls,
      steers: random.chance(20),
      faults: [...PASSING.map(fault), fault(final)],
    };
  };
  const steps: Step[] = [];
  while (steps.length < STEPS_PER_ROUND) steps.push(step(steps.at(-1)?.calls === true));
  return { agent: random.pick(["steers", "queues"]), steps };
}
