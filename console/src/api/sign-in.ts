import { ApiError, api, credentials, keep } from "./client.ts";

/** Trades the code in the address, if there is one, for a token. */
export async function followLink(): Promise<void> {
  const code = /^#([\w-]{32})$/.exec(location.hash)?.[1];
  if (!code) return;
  history.replaceState(null, "", location.pathname + location.search);
  try {
    keep(await api<{ token: string }>("/sign-in", { method: "POST", token: code }));
  } catch (error) {
    const isSpent = error instanceof ApiError && error.status === 401;
    const trouble = isSpent ? "That link has been used, or is more than 10 minutes old." : (error as Error).message;
    credentials.set({ ...credentials.get(), trouble });
  }
}

export async function signIn(token: string): Promise<void> {
  if (!/^[ -~]+$/.test(token)) throw new Error("A token has only plain ASCII characters.");
  await api("/sign-in", { token }).catch((error: ApiError) => {
    throw error.status === 401 ? new Error("The server does not know that token.") : error;
  });
  keep({ token });
}

export async function signOut(): Promise<void> {
  const trouble = await api("/sign-in", { method: "DELETE" }).then(
    () => undefined,
    () => "This browser has forgotten its token, but the server could not be told to revoke it.",
  );
  sessionStorage.clear();
  keep({ token: null, trouble });
}
