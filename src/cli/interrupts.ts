const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/** Turns the signals that ask a command to stop into an abort, so that it can clean up. `each` sees every one. */
export function onInterrupt(each?: () => void): AbortSignal {
  const interruption = new AbortController();
  for (const name of SIGNALS) {
    process.on(name, () => {
      interruption.abort();
      each?.();
    });
  }
  return interruption.signal;
}
