import { LRUCache } from "lru-cache";

/** Keeps the entries that were used last. It begins empty, where `max` would take the memory for all of them at once. */
export function recentMap<Value extends {}>(most: number): LRUCache<string, Value> {
  return new LRUCache<string, Value>({ maxSize: most, sizeCalculation: () => 1 });
}
