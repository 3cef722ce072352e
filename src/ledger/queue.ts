import { type Kysely, type RawBuilder, sql } from "kysely";
import { ApiError } from "../core/api-error.ts";
import { LIMITS } from "../core/limits.ts";
import { type Notifier, withCommit } from "./notifier.ts";
import { Registry } from "./registry.ts";
import type { Tables } from "./tables.ts";

/** Every job has this flag, so that a worker with no room can pass over them all. */
export const JOB_FLAG = "gangway";
/** PostgreSQL's clock, in milliseconds since 1970. */
export const DATABASE_NOW = sql<number>`(extract(epoch from clock_timestamp()) * 1000)::bigint`;

/** Offers an open run to the workers. A job only leads one to the run: the claim says who has it. */
export interface Job {
  run: string;
  owner: string;
  /** The task of the workers that have all that the run needs. */
  task: string;
  /** The task of the one worker that is asked first. */
  warmTask?: string;
  /** The worker that is woken for it. Without one, all are. */
  wakes?: string;
  /** The owner's limit on open runs, this one included. */
  maxRuns?: number;
}

export interface JobPayload {
  session: string;
  run: string;
}

export interface Load {
  /** Runs that a worker has, or that wait for one. */
  open: number;
  queued: number;
  oldestQueuedMs: number;
}

/** An open run of the fleet's that waits for no person. */
const IS_ACTIVE = sql`runs.outcome is null and runs.task is not null
  and not exists (select from tickets where tickets.session = runs.session and decision is null)`;
const UNCLAIMED = sql`runs join sessions on name = session and holder is null and ${IS_ACTIVE}`;
const JOB_KEY = sql`'gangway ' || runs.id`;

/** How many slots a run's owner has, or gets before this run's turn. A job's priority is a smallint. */
const AHEAD = sql`(select least(count(*), 32767)::int from runs as earlier
  where earlier.outcome is null and earlier.queued_by = runs.queued_by and earlier.turn < runs.turn
    and earlier.id != runs.id
    and not exists (select from tickets where tickets.session = earlier.session and decision is null))`;

function addressOf(worker?: string): string {
  return `jobs ${worker ?? "all"}`;
}

/**
 * graphile-worker hands jobs out by priority and then by `run_at`. So the owner with the fewest slots comes first, and
 * among equals the run whose turn it is, which is written as a time long past.
 */
function addJob(task: RawBuilder<unknown>, priority: RawBuilder<unknown> = AHEAD): RawBuilder<unknown> {
  return sql`graphile_worker.add_job(${task}, json_build_object('session', runs.session, 'run', runs.id),
    priority := ${priority}, run_at := to_timestamp(runs.turn), job_key := ${JOB_KEY}, flags := array[${sql.lit(JOB_FLAG)}])`;
}

/**
 * A run's turn comes after those that are being served, and after its owner's others. So owners take turns, however
 * many runs one of them has queued.
 */
export async function enqueue(tx: Kysely<Tables>, session: string, job: Job): Promise<void> {
  const { run, owner, task, warmTask, wakes, maxRuns } = job;
  if (maxRuns) await checkLimit(tx, owner, maxRuns);
  // Priorities fall only in `mend`, and until then a run must not overtake its owner's earlier ones.
  const priority = sql`greatest(${AHEAD}, (select max(priority) from runs as earlier
    join graphile_worker.jobs on key = 'gangway ' || earlier.id
    where earlier.outcome is null and earlier.queued_by = ${owner} and locked_at is null))`;
  await sql`
    with queued as (
      update runs set task = ${task}, queued_by = ${owner}, queued_at = ${DATABASE_NOW}, turn = 1 + greatest(0,
        (select max(turn) from runs where outcome is null and prompted = 1),
        (select max(turn) from runs where outcome is null and queued_by = ${owner}))
      where id = ${run} returning id, session, turn, queued_by)
    select (${addJob(sql`${warmTask ?? task}`, priority)}).id, ${withCommit({ session }, addressOf(wakes))}
    from queued as runs`.execute(tx);
}

/** Servers take turns at the token's row, so that together they cannot pass its limit. */
async function checkLimit(tx: Kysely<Tables>, owner: string, maxRuns: number): Promise<void> {
  await tx.selectFrom("tokens").select("id").where("id", "=", owner).forUpdate().execute();
  if ((await new Registry(tx).openRunCount(owner)) > maxRuns) throw ApiError.tooManyRuns(maxRuns);
}

/** The runs that wait for a worker. PostgreSQL only. */
export class Queue {
  constructor(
    private readonly db: Kysely<Tables>,
    private readonly notifier: Notifier,
  ) {}

  /** Tells all workers to look for a job now and not at their next poll. */
  wakeAll(session: string): void {
    this.notifier.notify({ session }, addressOf());
  }

  onWake(worker: string, hear: () => void): void {
    for (const address of [addressOf(), addressOf(worker)]) this.notifier.listen(hear, address);
  }

  /** Whether no worker has fetched this run's job yet. */
  async isOffered(run: string): Promise<boolean> {
    const job = sql`select 1 from graphile_worker.jobs where key = ${`gangway ${run}`} and locked_at is null`;
    return (await job.execute(this.db)).rows.length > 0;
  }

  async load(): Promise<Load> {
    const { rows } = await sql<Load>`
      select count(*) as open, count(*) filter (where holder is null) as queued,
        coalesce(${DATABASE_NOW} - min(queued_at) filter (where holder is null), 0) as "oldestQueuedMs"
      from runs join sessions on name = session where ${IS_ACTIVE}`.execute(this.db);
    return rows[0] as Load;
  }

  async queuedByOwner(): Promise<Map<string, number>> {
    const { rows } = await sql<{ owner: string; count: number }>`
      select queued_by as owner, count(*) from ${UNCLAIMED} group by queued_by`.execute(this.db);
    return new Map(rows.map(({ owner, count }) => [owner, count]));
  }

  /** Whether a run of one of these tasks has been queued for so long. */
  async hasWaited(tasks: string[], ms: number): Promise<boolean> {
    const { rows } = await sql`select 1 from ${UNCLAIMED}
      where task = any(${tasks}) and queued_at < ${DATABASE_NOW} - ${ms} limit 1`.execute(this.db);
    return rows.length > 0;
  }

  /**
   * Offers to all fit workers each unclaimed run whose job is gone, is stuck with a lost worker, or has waited long
   * enough for its warm one, and ranks the jobs anew. Gives the runs that have been queued for `limitMs`.
   */
  async mend(limitMs: number): Promise<JobPayload[]> {
    const unclaimed = sql`${UNCLAIMED} left join graphile_worker.jobs on jobs.key = ${JOB_KEY}`;
    let offered: string | undefined;
    const overdue = await this.db.transaction().execute(async (tx) => {
      const lock = sql<{ ours: boolean }>`select pg_try_advisory_xact_lock(hashtext('gangway queue')) as ours`;
      if (!(await lock.execute(tx)).rows[0]?.ours) return [];
      // A run that a worker has had waits anew, from its last event. One that only lost its job goes on waiting.
      await sql`update runs set queued_at = least(${DATABASE_NOW}, greatest(queued_at, updated_at))
        from sessions where name = session and id in
          (select runs.id from ${unclaimed} where jobs.id is null for update of runs skip locked)`.execute(tx);
      const added = await sql<{ session: string }>`select session, (${addJob(sql`runs.task`)}).id from ${unclaimed}
        where jobs.id is null or locked_at < now() - ${2 * LIMITS.takeMs} * interval '1 ms'
          or (task_identifier != task and queued_at < ${DATABASE_NOW} - ${LIMITS.warmWaitMs})`.execute(tx);
      offered = added.rows[0]?.session;
      await sql`select graphile_worker.reschedule_jobs(array[jobs.id], priority := ${AHEAD}) from ${unclaimed}
        where locked_at is null and priority != ${AHEAD}`.execute(tx);
      await sql`select graphile_worker.remove_job(key) from graphile_worker.jobs
        where key like 'gangway %' and locked_at is null
          and not exists (select from runs where runs.id = substr(key, 9) and outcome is null)`.execute(tx);
      const late = sql<JobPayload>`select session, runs.id as run from ${unclaimed}
        where queued_at < ${DATABASE_NOW} - ${Math.round(limitMs)}`;
      return (await late.execute(tx)).rows;
    });
    if (offered) this.wakeAll(offered);
    return overdue;
  }
}
