import { useMutation } from "@tanstack/react-query";
import { type ReactNode, useState } from "react";
import { signIn } from "../api/sign-in.ts";
import { Logo } from "../parts/badges.tsx";
import { Problem } from "../parts/states.tsx";

export function SignInPage({ trouble }: { trouble: string | undefined }): ReactNode {
  const [token, setToken] = useState("");
  const attempt = useMutation({ mutationFn: () => signIn(token.trim()) });
  const message = attempt.error?.message ?? trouble;
  return (
    <main className="sign-in">
      <title>Sign in · Gangway</title>
      <form
        className="card form"
        onSubmit={(event) => {
          event.preventDefault();
          attempt.mutate();
        }}
      >
        <h1>
          <Logo /> Sign in to Gangway
        </h1>
        <p className="quiet">
          Open the link that <code>gangway serve</code> printed, or paste a token from <code>gangway token create</code>
          .
        </p>
        {message && <Problem error={{ message }} />}
        <label>
          Token
          <input type="password" required value={token} onChange={({ target }) => setToken(target.value)} />
        </label>
        <button type="submit" className="primary" disabled={attempt.isPending}>
          Sign in
        </button>
      </form>
    </main>
  );
}
