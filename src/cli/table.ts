import { oneLine } from "./plain-text.ts";

const CELL_CHARS = 200;

/** Swedish is the locale that writes local time as 2030-01-31 12:00. */
export function localTime(time: string): string {
  return new Date(time).toLocaleString("sv", { dateStyle: "short", timeStyle: "short" });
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
