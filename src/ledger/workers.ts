import { type Kysely, type RawBuilder, sql } from "kysely";
import type { Tables } from "./tables.ts";

export interface WorkerRecord<Advert> {
  /** The process, as its claims and launches name it. */
  holder: string;
  free: number;
  advert: Advert;
}

export interface Pulse {
  holder: string;
  /** Of its lease. */
  leftMs: number;
  isDraining: boolean;
}

/** As `free`, so that `pulses` need not read the adverts, which are long. */
const DRAINING = -1;

/** The fleet's workers. Each is live for as long as it renews its row, by the database's clock. */
export class Workers {
  constructor(
    private readonly db: Kysely<Tables>,
    private readonly now: () => RawBuilder<number>,
  ) {}

  async renew({ holder, free, advert }: WorkerRecord<{ isDraining: boolean }>, leaseMs: number): Promise<void> {
    const row = {
      free: advert.isDraining ? DRAINING : free,
      live_until: sql<number>`${this.now()} + ${Math.round(leaseMs)}`,
      data: JSON.stringify(advert),
    };
    const insert = this.db.insertInto("workers").values({ holder, ...row });
    await insert.onConflict((conflict) => conflict.column("holder").doUpdateSet(row)).execute();
  }

  /** Its row stays until its launches have been reaped. */
  async retire(holder: string): Promise<void> {
    await this.db.updateTable("workers").set({ live_until: 0 }).where("holder", "=", holder).execute();
  }

  async live<Advert>(): Promise<WorkerRecord<Advert>[]> {
    const query = this.db.selectFrom("workers").selectAll().where("live_until", ">", this.now());
    const rows = await query.orderBy("holder").execute();
    return rows.map(({ holder, free, data }) => ({ holder, free: Math.max(free, 0), advert: JSON.parse(data) }));
  }

  /** Of the lost workers too, in the same order for all who ask. */
  async pulses(): Promise<Pulse[]> {
    const query = this.db.selectFrom("workers").select(["holder", "free", "live_until", this.now().as("now")]);
    return (await query.orderBy("holder").execute()).map(({ holder, free, live_until, now }) => {
      return { holder, leftMs: live_until - now, isDraining: free === DRAINING };
    });
  }

  /** Forgets the lost workers that have left nothing, and gives the launches of the others. */
  async orphans(): Promise<Tables["launches"][]> {
    const launchers = this.db.selectFrom("launches").select("holder");
    await this.db
      .deleteFrom("workers")
      .where("live_until", "<=", this.now())
      .where("holder", "not in", launchers)
      .execute();
    const query = this.db.selectFrom("launches").innerJoin("workers", "workers.holder", "launches.holder");
    return query.selectAll("launches").where("live_until", "<=", this.now()).execute();
  }
}
