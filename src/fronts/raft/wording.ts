import { type FailureClass, STDERR_LEAD } from "../../core/failure.ts";

/**
 * Raft classes an error by its words. These would hold every agent in the Grok slot and tell the user to log in to
 * Grok, or make it drop a good session, so each is said another way.
 */
const SYNONYMS: [RegExp, string][] = [
  [/not (logged|signed) into/gi, "signed out of"],
  [/not (logged|signed) in/gi, "signed out"],
  [/(log-?in|authentication) (is )?required/gi, "a sign-in is needed"],
  [/(re-?)?authentication[ _](failed|error)|unauthori[sz]ed/gi, "sign-in rejected"],
  [/(invalid|incorrect)[ _](x-)?api[ _-]key/gi, "key rejected"],
  [/missing credentials/gi, "no sign-in"],
  [/payment required|insufficient[ _](balance|quota)|out of credits/gi, "no funds left"],
  [/quota exceeded|budget limit exceeded/gi, "allowance used up"],
  [/(usage|quota)[ _]limit/gi, "allowance"],
  [/\b((HTTP|status)( code)?:? )?40[12]\b:?/gi, "(rejected)"],
  [/\bnot found\b/gi, "not there"],
  [/\bmissing\b/gi, "absent"],
  // Such a word would become the class, and hide a rate limit.
  [/\b(\w+)(Error|Exception)\b/g, "$1 error"],
];

const TROUBLES: Partial<Record<FailureClass, string>> = {
  credential: "needs a new sign-in on the Raft computer.",
  quota: "has used up its allowance. Wait for the reset, or pick another model.",
  rate_limit: "has met a rate limit.",
};

/** Agents' stderr is left out, because Raft would class that too. */
export function withoutStderr(text: string): string {
  return text.split(STDERR_LEAD)[0] ?? "";
}

export function neutral(text: string): string {
  return SYNONYMS.reduce((said, [words, instead]) => said.replace(words, instead), withoutStderr(text));
}

/** Names the real agent and the remedy first, because Raft shows only 512 characters. */
export function explained(
  who: { id: string; title: string },
  message: string,
  about: FailureClass | undefined,
): string {
  const remedy = about === "credential" ? /(Run:|Check the key of|Set auth_method) .*/.exec(message)?.[0] : undefined;
  const cause = withoutStderr(message.replace(remedy ?? "", "")).trim();
  const trouble = about && TROUBLES[about];
  const parts = trouble
    ? [`${who.title} ${trouble}`, remedy, `(${cause})`]
    : [
        !cause.includes(who.title) && `${who.title}:`,
        cause,
        message.includes(STDERR_LEAD) && `Run: gangway doctor ${who.id}`,
      ];
  return neutral(parts.filter(Boolean).join(" "));
}
