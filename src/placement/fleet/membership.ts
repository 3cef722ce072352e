import { Refusal } from "../../core/failure.ts";
import { formatSeconds } from "../../core/text.ts";
import type { Context } from "../../launch/context.ts";
import { prepareJobs } from "../../ledger/jobs.ts";
import type { Queue } from "../../ledger/queue.ts";
import type { LocalPlacement } from "../local.ts";
import { endUnheld } from "../unheld.ts";
import { FleetPlacement } from "./placement.ts";
import { type Duty, Rota } from "./rota.ts";
import { Worker } from "./worker.ts";

const INSUFFICIENT_PRIVILEGE = "42501";

/** A `server` starts no agent, and a `worker` answers no caller. */
export type Role = "server" | "worker" | "both";

/** This process's part in the servers and workers that share one PostgreSQL database. */
export interface Membership {
  placement: FleetPlacement;
  queue: Queue;
  worker: Worker | undefined;
  rota: Rota;
  /** Sees to the runs that no job leads a worker to, and to what lost workers have left. */
  tidy(duty: Duty): Promise<void>;
}

/** Gives nothing if this process can do all the work, and may not use the queue. */
export async function joinFleet(
  context: Context,
  queue: Queue,
  local: LocalPlacement,
  role: Role,
  report: (error: unknown, session?: string) => void,
): Promise<Membership | undefined> {
  const { database, timeoutMs } = context.config;
  const denial = await prepareJobs(database).catch((error) => {
    const cause = `The job queue cannot be set up in the database: ${error.message}`;
    if (error.code !== INSUFFICIENT_PRIVILEGE) throw new Refusal(cause);
    return `${cause}. A fleet needs: GRANT CREATE ON DATABASE name TO role`;
  });
  if (denial && role !== "both") throw new Refusal(denial);
  if (denial) return void report(`This server works alone. ${denial}`);
  const worker = role === "server" ? undefined : new Worker(context, queue, local, report);
  const tidy = async (duty: Duty): Promise<void> => {
    const reason = `No worker took the run within ${formatSeconds(timeoutMs)}. See: gangway workers`;
    for (const { session, run } of duty.sweeps ? await queue.mend(timeoutMs) : [])
      await endUnheld(context, session, run, { outcome: "deadline", reason });
    await worker?.tidy(duty);
  };
  const placement = new FleetPlacement(context, queue, local, worker ?? "server");
  return { placement, queue, worker, rota: new Rota(context, role !== "worker"), tidy };
}
