import { useEffect, useEffectEvent } from "react";

/** Single-key shortcuts. They rest while someone types, and under a dialog. */
export function useKeys(actions: Record<string, (() => unknown) | false | undefined>): void {
  const onKey = useEffectEvent((event: KeyboardEvent) => {
    const { key, target, repeat, ctrlKey, metaKey, altKey } = event;
    const types = target instanceof Element && target.matches("input, textarea, select");
    const act = actions[key];
    if (!act || types || repeat || ctrlKey || metaKey || altKey || document.querySelector("dialog[open]")) return;
    event.preventDefault();
    act();
  });
  useEffect(() => {
    const listener = (event: KeyboardEvent): void => onKey(event);
    addEventListener("keydown", listener);
    return () => removeEventListener("keydown", listener);
  }, []);
}
