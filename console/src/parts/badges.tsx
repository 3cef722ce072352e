import { type ReactNode, useSyncExternalStore } from "react";
import { Store } from "../api/store.ts";
import { ago, capital, moment } from "../text/format.ts";

const clock = new Store(Date.now());
setInterval(() => clock.set(Date.now()), 10_000);

export function Ago({ at }: { at: string }): ReactNode {
  return (
    <time dateTime={at} title={moment(at)}>
      {ago(at, useSyncExternalStore(clock.subscribe, clock.get))}
    </time>
  );
}

/** A session's state, or a run's outcome. */
export function State({ state }: { state: string }): ReactNode {
  return (
    <span className="state" data-state={state}>
      {capital(state)}
    </span>
  );
}

export function Logo(): ReactNode {
  return (
    <svg className="logo" viewBox="0 0 24 24" aria-hidden="true">
      <rect width="24" height="24" rx="6" fill="#2f5fd0" />
      <path d="M5 18 19 12M5 12 19 6M8 10.700v6M16 7.300v6" stroke="white" strokeWidth="2" strokeLinecap="round" />
    </svg>
  );
}
