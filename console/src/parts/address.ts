import { navigate, usePathname, useSearch } from "wouter/use-browser-location";

/** The page's choices live in its address, so that a link shows the same. An empty value removes one. */
export function useChoices(): [URLSearchParams, (changes: Record<string, string>) => void] {
  const [path, search] = [usePathname(), useSearch()];
  const change = (changes: Record<string, string>): void => {
    const all = { ...Object.fromEntries(new URLSearchParams(location.search)), ...changes };
    const query = String(new URLSearchParams(Object.entries(all).filter(([, value]) => value)));
    navigate(query ? `${path}?${query}` : path, { replace: true });
  };
  return [new URLSearchParams(search), change];
}
