import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { createParser } from "eventsource-parser";
import type { LedgerEvent } from "../src/core/events.ts";
import { Effects } from "./effects.ts";
import { type FleetBed, TOKEN } from "./fleet-bed.ts";
import { violations } from "./invariants.ts";
import type { Random } from "./random.ts";
import type { RoundResult } from "./round.ts";
import { historyOf, type Testbed } from "./testbed.ts";

const TASKS_PER_ROUND = 6;
const RECOVERY_TRIES = 12;
const WEDGED_MS = 120_000;
const RETRY_MS = 50;

/** One session, as an application uses it: through any server that answers, with a key on each request. */
export class FleetRound {
  readonly #seen: LedgerEvent[] = [];
  readonly #changes = new EventEmitter();
  readonly #acknowledged: string[] = [];
  readonly #asides: Promise<unknown>[] = [];
  readonly #problems: string[] = [];
  readonly #over = new AbortController();
  #session = "";
  #tokens = 0;
  #calls = 0;

  constructor(
    private readonly bed: Testbed,
    private readonly fleet: FleetBed,
    private readonly name: string,
    private readonly random: Random,
  ) {}

  async play(): Promise<RoundResult> {
    const { ledger } = this.bed;
    this.#session = (await this.#post("/sessions", { agent: this.random.pick(["steers", "queues"]) }, this.name)).id;
    const effects = new Effects((await ledger.persist(() => ledger.session(this.#session)))?.workspace ?? "");
    const reading = this.#read();
    await this.#work().catch((error) => this.#problems.push(`wedged: ${error.message}`));
    this.#over.abort();
    await reading;
    effects.close();
    const history = await historyOf(ledger, this.#session);
    const prompts = history.flatMap((event) =>
      event.type === "input" && event.delivery === "prompt" ? event.text : [],
    );
    const steers = this.#acknowledged.filter((text) => !prompts.includes(text));
    if (new Set(prompts).size < prompts.length) this.#problems.push("twice: one message began two runs");
    const actors = [{ label: "the reader", events: this.#seen, replacedAtSeq: undefined }];
    if (this.#seen.some(({ seq }, at) => seq !== at + 1)) this.#problems.push("lost: the reader has a gap");
    const found = [...this.#problems, ...violations({ history, actors, effects: effects.all, steers })];
    return { faults: [], history, steers: steers.length, replaced: 0, violations: found, trace: [] };
  }

  /** At the end, a run must complete, and take the queued messages. */
  async #work(): Promise<void> {
    for (let task = 0; task < TASKS_PER_ROUND; task++) await this.#task(this.random.chance(45), this.random.chance(35));
    for (let tries = 0; (await this.#task(false, false)) !== "completed"; tries++) {
      if (tries === RECOVERY_TRIES) throw new Error("the session completes no further run");
    }
  }

  /** Gives its outcome, once the session is at rest. */
  async #task(calls: boolean, steers: boolean): Promise<string> {
    const number = ++this.#tokens;
    const runs = [
      await this.#send([`task-${number}`, calls && `call-${number}`, steers && "slowly"].filter(Boolean).join(" ")),
    ];
    if (steers) {
      await sleep(this.random.below(500));
      runs.push(await this.#send(`steer-${++this.#tokens}`));
    }
    const signal = AbortSignal.timeout(WEDGED_MS);
    for (;;) {
      const end = this.#seen.find((event) => event.type === "run.ended" && event.run === runs.at(-1));
      if (end?.type === "run.ended") return Promise.all(this.#asides).then(() => end.outcome);
      await once(this.#changes, "event", { signal });
    }
  }

  async #send(text: string): Promise<string> {
    const { run } = await this.#post(`/sessions/${this.#session}/messages`, { text, mode: "steer" }, text);
    this.#acknowledged.push(text);
    return run;
  }

  /** Asks again until a server has an answer that holds. */
  async #post(path: string, body: object, key: string, mayBeLate = false): Promise<{ id: string; run: string }> {
    let last = "";
    for (const deadline = Date.now() + WEDGED_MS; Date.now() < deadline; await sleep(RETRY_MS)) {
      const request = { method: "POST", body: JSON.stringify(body), signal: AbortSignal.timeout(WEDGED_MS) };
      const [status, text] = await this.#fetch(path, request, key)
        .then(async (answer) => [answer.status, await answer.text()] as const)
        .catch((error) => [0, error.message] as const);
      last = `${path} answered ${status} ${text}`;
      if (status === 200 || (mayBeLate && status === 409)) return JSON.parse(text);
      if (![0, 429, 503].includes(status)) break;
    }
    throw new Error(last);
  }

  #fetch(path: string, request: RequestInit, key = ""): Promise<Response> {
    const { urls } = this.fleet;
    const headers = { authorization: `Bearer ${TOKEN}`, "idempotency-key": key };
    return fetch(`${urls[this.#calls++ % urls.length]}/api${path}`, { ...request, headers });
  }

  /** Follows the session, going on from its last event whenever the stream breaks, and approves each ticket. */
  async #read(): Promise<void> {
    const { signal } = this.#over;
    while (!signal.aborted) {
      const parser = createParser({ onEvent: ({ id, data }) => id && this.#take(JSON.parse(data)) });
      try {
        const path = `/sessions/${this.#session}/events/stream?after=${this.#seen.at(-1)?.seq ?? 0}`;
        const { body } = await this.#fetch(path, { signal });
        for await (const text of body?.pipeThrough(new TextDecoderStream()) ?? []) parser.feed(text);
      } catch {}
      await sleep(RETRY_MS);
    }
  }

  #take(event: LedgerEvent): void {
    this.#seen.push(event);
    this.#changes.emit("event");
    if (event.type !== "permission.asked" || !event.expiresAt) return;
    // Some wait long enough for their worker to be lost.
    const answered = sleep(event.seq % 3 === 0 ? 1500 : 0).then(() =>
      this.#post(`/tickets/${event.ticket}/answer`, { approved: true }, event.ticket, true),
    );
    this.#asides.push(answered.catch((error) => this.#problems.push(`wedged: ${error.message}`)));
  }
}
