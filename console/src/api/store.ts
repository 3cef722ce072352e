/** One value that React can follow, with `useSyncExternalStore(store.subscribe, store.get)`. */
export class Store<T> {
  readonly #listeners = new Set<() => void>();

  constructor(private value: T) {}

  readonly get = (): T => this.value;

  readonly subscribe = (listener: () => void): (() => void) => {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  };

  set(value: T): void {
    this.value = value;
    for (const listener of this.#listeners) listener();
  }
}
