/** Reads a nested field of data that an agent sent, whatever its shape. */
export function field(value: unknown, ...path: string[]): unknown {
  return path.reduce((found, key) => (typeof found === "object" && found ? Reflect.get(found, key) : undefined), value);
}

export function textAt(value: unknown, ...path: string[]): string | undefined {
  const found = field(value, ...path);
  return typeof found === "string" ? found : undefined;
}
