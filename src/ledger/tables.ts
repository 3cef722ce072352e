/** The stored format. Times are milliseconds since 1970, and JSON is stored as text, so the SQL stays portable. */
export interface Tables {
  format: { version: number };
  sessions: {
    name: string;
    /** Names the session's folder, because `name` is the user's text. */
    key: string;
    workspace: string;
    selection: string;
    created_at: number;
    updated_at: number;
    last_seq: number;
    epoch: number;
    holder: string | null;
    held_until: number;
  };
  runs: {
    id: string;
    session: string;
    first_seq: number;
    /** 1 once the prompt may have reached the agent. */
    prompted: number;
    outcome: string | null;
  };
  events: { session: string; seq: number; run: string | null; at: number; type: string; data: string };
  /** What each agent knows of a session. */
  conversations: { session: string; agent: string; data: string };
  /** Agent processes that may be alive. */
  launches: { id: string; session: string; holder: string; tier: string };
}
