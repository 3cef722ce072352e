import { createRequire } from "node:module";
import type Database from "libsql";

/**
 * To tell glibc from musl, libsql has Node write a whole diagnostic report, which takes longer than loading SQLite.
 * Given an empty one, it reads `ldd` instead.
 */
export function loadLibsql(): typeof Database {
  const load = (): typeof Database => createRequire(import.meta.url)("libsql");
  const { report } = process;
  const { getReport } = report;
  try {
    report.getReport = () => ({});
    return load();
  } catch {
    // A system with no `ldd`.
    report.getReport = getReport;
    return load();
  } finally {
    report.getReport = getReport;
  }
}
