import { EventEmitter, once } from "node:events";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { createParser } from "eventsource-parser";
import type { LedgerEvent } from "../src/core/events.ts";
import { Effects } from "./effects.ts";
import { FileCheck, type Outcome, type Verb } from "./file-check.ts";
import { type FleetBed, TOKEN } from "./fleet-bed.ts";
import { violations } from "./invariants.ts";
import { promptFor, type Task } from "./plan.ts";
import type { Random } from "./random.ts";
import type { RoundResult } from "./round.ts";
import { draftFolderOf, historyOf, type Testbed } from "./testbed.ts";
import { User } from "./user.ts";

const EPISODES = 3;
const TASKS_PER_EPISODE = 2;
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
  readonly #trace: string[] = [];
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
    const wanted = { agent: this.random.pick(["steers", "queues"]), approve: "ask" };
    const { id } = await this.#post("/sessions", wanted, this.name);
    const user = await User.at((await ledger.persist(() => ledger.session(id)))?.workspace ?? "");
    const isDraft = this.random.chance(35);
    this.#session = isDraft ? (await this.#post("/sessions", { ...wanted, draftOf: id }, `${this.name}-draft`)).id : id;
    const effects = new Effects(this.bed.logs, user.folder);
    const files = new FileCheck(user, isDraft, {
      perform: (verb, run) => this.#perform(verb, run, user),
      draftFolder: () => draftFolderOf(this.bed, this.#session, join(this.bed.folder, "volume/.drafts")),
    });
    const reading = this.#read();
    await this.#work(files).catch((error) => this.#problems.push(error.message));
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
    return {
      faults: [],
      history,
      steers: steers.length,
      replaced: 0,
      violations: found,
      trace: this.#trace,
      checked: files.checked,
    };
  }

  /** At the end, a run must complete, and take the queued messages. */
  async #work(files: FileCheck): Promise<void> {
    const { random } = this;
    for (let episode = 0; episode < EPISODES; episode++) {
      const firstRun = this.#seen.filter(({ type }) => type === "run.ended").length + 1;
      await files.episode(firstRun, async () => {
        for (let task = 0; task < TASKS_PER_EPISODE; task++) {
          const chances = { edits: 100, commits: 60, calls: 45, steers: 35 };
          const [edits, commits, calls, steers] = Object.values(chances).map((percent) => random.chance(percent));
          const ended = this.#task({ edits, commits, calls, steers });
          await Promise.all([ended, sleep(random.below(300)).then(() => files.user.scribble())]);
        }
      });
    }
    for (let tries = 0; (await this.#task({})) !== "completed"; tries++) {
      if (tries === RECOVERY_TRIES) throw new Error("wedged: the session completes no further run");
    }
    await files.unchanged();
  }

  /** One try, since a second `undo` would take back more. The user types meanwhile. */
  async #perform(verb: Verb, run: number | undefined, user: User): Promise<Outcome> {
    const path = `/sessions/${this.#session}/${verb === "diff" ? "patch" : verb}`;
    const post = verb === "diff" ? {} : { method: "POST", body: JSON.stringify({ run }) };
    user.type();
    const [status, said] = await this.#ask(path, post, crypto.randomUUID());
    this.#trace.push(`${verb}: ${status} ${verb === "diff" && status === 200 ? "" : said}`);
    if (status !== 200) await sleep(10 * RETRY_MS);
    return { isDone: status === 200, said: `${status} ${said}` };
  }

  /** Gives its outcome, once the session is at rest. */
  async #task(task: Partial<Task>): Promise<string> {
    const { steers } = task;
    const runs = [await this.#send(promptFor(++this.#tokens, task))];
    if (steers) {
      await sleep(this.random.below(500));
      runs.push(await this.#send(`steer-${++this.#tokens}`));
    }
    const signal = AbortSignal.timeout(WEDGED_MS);
    for (;;) {
      const end = this.#seen.find((event) => event.type === "run.ended" && event.run === runs.at(-1));
      if (end?.type === "run.ended") return Promise.all(this.#asides).then(() => end.outcome);
      await once(this.#changes, "event", { signal }).catch(() => Promise.reject(new Error("wedged: a run has no end")));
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
      const [status, text] = await this.#ask(path, { method: "POST", body: JSON.stringify(body) }, key);
      last = `${path} answered ${status} ${text}`;
      if (status === 200 || (mayBeLate && status === 409)) return JSON.parse(text);
      if (![0, 429, 503].includes(status)) break;
    }
    throw new Error(`wedged: ${last}`);
  }

  /** The status is 0 if no server answers. */
  #ask(path: string, request: RequestInit, key: string): Promise<readonly [status: number, text: string]> {
    return this.#fetch(path, { ...request, signal: AbortSignal.timeout(WEDGED_MS) }, key)
      .then(async (answer) => [answer.status, await answer.text()] as const)
      .catch((error) => [0, error.message]);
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
    this.#asides.push(answered.catch((error) => this.#problems.push(error.message)));
  }
}
