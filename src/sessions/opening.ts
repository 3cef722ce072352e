import type { Folders } from "../config/folders.ts";
import { type Config, loadConfig } from "../config/load.ts";
import type { ConfigFile } from "../config/schema.ts";
import { Refusal } from "../core/failure.ts";
import { present } from "../core/json.ts";
import { isInside } from "../core/paths.ts";
import { APPROVALS, type Approval } from "../core/permissions.ts";
import type { SessionRequest } from "../core/request.ts";
import type { Rule } from "../core/rules.ts";
import type { RunPolicy } from "../core/run-policy.ts";
import { agentId, type Selection, type SessionDraft } from "../core/selection.ts";
import { quoteWord } from "../core/tool-call.ts";
import { type Admission, admit } from "../launch/admission/admission.ts";
import { type LaunchRequest, selectionFor, workspaceFor } from "../launch/admission/request.ts";
import type { Context } from "../launch/context.ts";
import { newDraft } from "../launch/draft-place.ts";
import type { SessionRecord } from "../ledger/ledger.ts";
import type { HolderOptions } from "../placement/holder.ts";
import { tiers } from "../sandbox/index.ts";
import { realPath } from "../workspace/files.ts";

export interface AdmitOptions {
  /** What a `SessionRequest` has no field for. */
  launch?: Pick<
    LaunchRequest,
    "network" | "allowHosts" | "clientMounts" | "mcpServers" | "withoutMcp" | "furtherFolders" | "takesCalls"
  >;
  /** What fills the request's gaps, in place of the session's stored choices. `null` is nothing. */
  base?: Selection | null;
  signal?: AbortSignal;
  /** Gets what the `key_command`s give. */
  commandKeys?: Map<string, string>;
}

export type OpenOptions = AdmitOptions &
  Partial<Omit<HolderOptions, "policy">> & {
    policy?: Partial<RunPolicy>;
    /** It is opened at a terminal or in an editor, where the default policy is `auto`. */
    hasPerson?: boolean;
  };

/** The config as its file is now, or as it was when it gave `settings`. */
export async function currentConfig(folders: Folders, settings?: ConfigFile): Promise<Config> {
  const config = loadConfig(folders, settings);
  return { ...config, rules: await readRules(config.rules, `${config.file}: `) };
}

/** A command's words with the agent first. One that continues a session need not name it. */
export function agentAndWords({ catalog }: Config, given: string[], continued?: SessionRecord): string[] {
  return !continued || catalog.has(agentId(given[0] ?? "")) ? given : [continued.selection.agent, ...given];
}

/** Fills a request of the user's from the session and the config, and admits it. */
export async function admitRequest(
  context: Context,
  request: SessionRequest,
  options: AdmitOptions,
): Promise<Admission> {
  const { base, signal, launch } = options;
  const { mounts, env, session } = request;
  const stored = session === undefined ? undefined : await context.ledger.session(session);
  const chosen = selectionFor(context, request, base === undefined ? stored?.selection : (base ?? undefined));
  const workspace = workspaceFor(request, stored);
  const draft = stored
    ? draftOf(stored, request, workspace)
    : (chosen.draft ?? (request.draft ? newDraft(context, workspace) : undefined));
  const selection = { ...chosen, ...present({ draft }) };
  // The user has insisted on it before.
  const insists = request.anyWorkspace || workspace === stored?.workspace;
  const anyWorkspace = insists && isInside(realPath(context.folders.userHome) ?? "", workspace);
  return admit(
    { ...context, commandKeys: options.commandKeys },
    { ...launch, selection, workspace, mounts, env, anyWorkspace, personal: true },
    signal,
  );
}

/** A session is a draft, or is none, for all its life. */
function draftOf(
  { name, selection: { draft }, workspace: own }: SessionRecord,
  request: SessionRequest,
  workspace: string,
): SessionDraft | undefined {
  if (request.draft && !draft)
    throw new Refusal(
      `The session ${name} works in the real folder. For a draft of it, run: gangway fork ${quoteWord(name)} ${quoteWord(`${name}-draft`)}`,
    );
  if (draft && workspace !== own)
    throw new Refusal(`The session ${name} is a draft of ${own}, and cannot move to another folder.`);
  return draft;
}

/** Only a sandbox makes `auto` safe. */
export function approvalsFor({ sandbox }: Selection): Approval[] {
  return APPROVALS.filter((one) => one !== "auto" || tiers[sandbox].isolated);
}

function checkApproval(approve: Approval | undefined, selection: Selection): void {
  if (approve && !approvalsFor(selection).includes(approve))
    throw new Refusal(
      `The policy ${approve} needs a sandbox, and ${selection.sandbox} is none. Choose another sandbox, or the policy ask.`,
    );
}

export async function holderOptions(
  { config }: Context,
  selection: Selection,
  { policy = {}, hasPerson, ...given }: OpenOptions,
): Promise<HolderOptions> {
  const rules = await readRules(policy.rules ?? [], "");
  checkApproval(policy.approve, selection);
  const usual = config.approve ?? (selection.draft || hasPerson ? "auto" : "ask");
  // A client that allows all that it is asked would gain nothing, and could no longer allow a call.
  const approve = policy.approvesBlindly || !approvalsFor(selection).includes(usual) ? "ask" : usual;
  return {
    ...{ isAttended: true, idleMs: config.idleMs, ...present(given) },
    policy: { approve, timeoutMs: config.timeoutMs, ...present(policy), rules },
  };
}

/** The parser is loaded only where there are rules. */
export async function readRules(rules: Rule[], where: string): Promise<Rule[]> {
  return rules.length > 0 ? (await import("../core/rule-text.ts")).readRules(rules, where) : rules;
}
