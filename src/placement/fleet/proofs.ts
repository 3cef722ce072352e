import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { AgentRow } from "../../catalog/row.ts";
import { messageOf, Refusal } from "../../core/failure.ts";
import { redact } from "../../core/redact.ts";
import { OWN_LOGIN, type Selection } from "../../core/selection.ts";
import { type Admission, admit, secretsOutside } from "../../launch/admission/admission.ts";
import { selectionFor } from "../../launch/admission/request.ts";
import type { Context } from "../../launch/context.ts";
import { trial } from "../../launch/trial.ts";
import { ANY_MODEL, modelsOf, rememberModels } from "../../setup/models.ts";
import { offersLogin, providersFor } from "../../setup/offered-logins.ts";
import type { Advert, Proved } from "./adverts.ts";

const OUTAGE_RETRY_MS = 500;
const OUTAGE_TRIES = 20;

export type Proofs = Pick<Advert, "agents" | "unproved" | "models">;

/** Finds what this process can run: each agent in its configured tier, on its own login and with each provider. */
export class Prover {
  /** What each agent with no probe has said of itself in a handshake. */
  readonly #identities = new Map<string, Proved["versions"]>();

  constructor(
    private readonly context: Context,
    /** Gets the keys that resolve. */
    private readonly keys: Set<string>,
    private readonly signal: AbortSignal,
  ) {}

  async prove(): Promise<Proofs> {
    const { catalog, serve } = this.context.config;
    const proofs: Proofs = { agents: [], unproved: [], models: [] };
    const workspace = realpathSync(mkdtempSync(join(tmpdir(), "gangway-proof-")));
    try {
      for (const row of catalog.values()) {
        if (!serve.agents || serve.agents.includes(row.id)) await this.#proveAgent(row, workspace, proofs);
      }
    } finally {
      rmSync(workspace, { recursive: true, force: true });
    }
    return proofs;
  }

  async #proveAgent(row: AgentRow, workspace: string, { agents, unproved, models }: Proofs): Promise<void> {
    const { context, signal } = this;
    const agent = row.id;
    const fitting = providersFor(context.config, agent);
    const routes = row.credentials.flatMap((credential) => (credential === "own" ? OWN_LOGIN : fitting));
    let proved: Proved | undefined;
    for (const provider of routes) {
      const asked = selectionFor(context, { agent, provider });
      const needsModel = asked.provider && row.quirks?.managedNeedsModel;
      const selection = { ...asked, model: asked.model ?? (needsModel ? ANY_MODEL : undefined) };
      let admission: Admission | undefined;
      try {
        admission = await admit(context, { selection, workspace }, signal);
        for (const key of secretsOutside(admission)) this.keys.add(key);
        let { versions } = admission;
        if (Object.keys(versions).length === 0) {
          versions = this.#identities.get(agent) ?? (await this.#identify(selection));
          this.#identities.set(agent, versions);
        }
        const providers = [...(proved?.providers ?? []), provider];
        proved = {
          agent,
          tier: selection.sandbox,
          versions,
          providers,
          offersLogin: offersLogin(context.config, agent),
        };
      } catch (error) {
        signal.throwIfAborted();
        unproved.push({ agent, provider, why: redact(messageOf(error)) });
        // Another credential would not bring a missing agent or tier.
        if (!proved && !admission && !(error instanceof Refusal && error.about === "credential")) break;
      }
    }
    if (!proved) return;
    agents.push(proved);
    models.push(modelsOf(context, row, row.defaults?.provider));
  }

  /** A launch is stored, so it fails while the database is away. That says nothing of the agent, and is waited out. */
  async #identify(selection: Selection): Promise<Proved["versions"]> {
    const { context, signal } = this;
    for (let tries = 1; ; await sleep(OUTAGE_RETRY_MS, undefined, { signal })) {
      try {
        return await trial(context, { selection }, signal, (launch) => {
          rememberModels(context, selection, launch.agent.menus);
          return launch.agent.can.identity;
        });
      } catch (error) {
        if (!context.ledger.outageOf(error) || tries++ === OUTAGE_TRIES) throw error;
      }
    }
  }
}
