import { oneLine } from "./plain-text.ts";

const CELL_CHARS = 200;

/** As 2030-01-31 12:00. `Intl` would take longer to load than a table to print. */
export function localTime(time: string): string {
  const date = new Date(time);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toISOString().slice(0, 16).replace("T", " ");
}

export function table(rows: string[][]): string {
  const cells = rows.map((row) => row.map((cell) => oneLine(cell, CELL_CHARS)));
  const widths = cells.reduce<number[]>((most, row) => row.map((cell, at) => Math.max(most[at] ?? 0, cell.length)), []);
  return cells
    .map(
      (row) =>
        `${row
          .map((cell, at) => cell.padEnd(widths[at] ?? 0))
          .join("  ")
          .trimEnd()}\n`,
    )
    .join("");
}
