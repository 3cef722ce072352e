import { oneLine } from "./plain-text.ts";

const CELL_CHARS = 200;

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
