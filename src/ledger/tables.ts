import type { Generated } from "kysely";
import type { LedgerEvent } from "../core/events.ts";

/** The stored format. Times are milliseconds since 1970, and JSON is stored as text, so the SQL stays portable. */
export interface Tables {
  /** `probes` counts the writes that have proved a server ready. */
  format: { version: number; probes?: number };
  sessions: {
    name: string;
    /** Names the session's folder, because `name` is the user's text. */
    key: string;
    workspace: string;
    selection: string;
    /** The start of the first prompt, as JSON. */
    title: string | null;
    /** Rules that a person has granted for this session. */
    grants: string | null;
    /** Where it was begun. */
    origin: string | null;
    created_at: number;
    updated_at: number;
    last_seq: number;
    /** How far the search index goes: -1 before it has even the name. */
    indexed_seq: Generated<number>;
    /** A random id, by which a writer whose connection broke learns whether its commit landed. */
    last_commit: string;
    epoch: number;
    holder: string | null;
    held_until: number;
  };
  runs: {
    id: string;
    session: string;
    first_seq: number;
    /** 1 once the current attempt's prompt may have reached the agent. */
    prompted: number;
    /** How many processes have died with it unprompted. */
    crashes: number;
    /** What another process needs to go on with it. Dropped at its end. */
    terms: string | null;
    /** The answered ticket that its next attempt starts from. */
    resumes: string | null;
    outcome: string | null;
    /** In a fleet: the workers that may take it, its token, its place in the fair order, and since when it waits. */
    task: string | null;
    queued_by: string | null;
    turn: number | null;
    queued_at: number | null;
  };
  events: {
    session: string;
    seq: number;
    run: string | null;
    at: number;
    type: string;
    data: string;
    /** Of a `tool` event whose `data` is a delta: its call's last whole event, and its own length when whole. */
    base?: number | null;
    size?: number | null;
  };
  /** The stretches of history that are in the search index. Their texts and terms go when they do. */
  passages: { id: Generated<number>; session: string; after_seq: number; last_seq: number };
  /** Each run's model calls, by its id, and each call between runs. It outlives its session, and does not name it. */
  usage: {
    id: string;
    owner: string | null;
    agent: string;
    at: number;
    outcome: string | null;
    calls: number;
    input_tokens: number;
    output_tokens: number;
    cached_read_tokens: number;
    cached_write_tokens: number;
    /** Billionths of a US dollar, for the calls that are `priced`. */
    cost_nanos: number;
    priced: number;
    unpriced: number;
  };
  /** Permission requests that were put to a person. `seq` is the `permission.asked` event. */
  tickets: { id: string; session: string; run: string; seq: number; expires_at: number; decision: string | null };
  /** Messages that were accepted during a run, and that the agent does not have yet. `id` is a client's text, as JSON. */
  messages: { id: string; session: string; position: number; state: string; data: string };
  /** Commands from other processes to the holder of an epoch, each with its reply once there is one. */
  commands: { id: string; session: string; epoch: number; at: number; data: string; reply: string | null };
  /** What each agent knows of a session. */
  conversations: { session: string; agent: string; data: string };
  /** Each agent's saved state: a list, and the files in it, gzipped. */
  states: { session: string; agent: string; data: string };
  state_files: { session: string; agent: string; path: string; data: Uint8Array };
  /** Where the `input` event with each id is, so that a repeated message is known. */
  inputs: { session: string; id: string; seq: number };
  /** The sessions that the server has made, each with the id of its token. */
  served: { session: string; owner: string; input_tokens: number; output_tokens: number; data: string };
  /** The server's access tokens, by their SHA-256. `used` counts model tokens. */
  tokens: { id: string; hash: string; created_at: number; revoked_at: number | null; used: number; data: string };
  /** Published agents and environments. */
  resources: { id: string; kind: string; owner: string; created_at: number; data: string };
  /** The fleet's workers, each with what it has proved. */
  workers: { holder: string; live_until: number; free: number; data: string };
  /** Agent processes that may be alive. */
  launches: { id: string; session: string; holder: string; tier: string };
}

/** Whether a column can hold this as it is. All other text is stored as JSON, so no row has such a key. */
export function isStorable(key: string | undefined): boolean {
  return key === undefined || (key.isWellFormed() && !key.includes("\0"));
}

export function toEvent({ seq, session, run, at, type, data }: Tables["events"]): LedgerEvent {
  const event = { seq, session, run, at: new Date(at).toISOString(), type, ...JSON.parse(data) };
  // A stored event without this field has its cache writes in `inputTokens`.
  const tokens = type === "usage" ? event : type === "run.ended" && event.usage;
  if (tokens) tokens.cachedWriteTokens ??= 0;
  return event;
}
