import type { AgentRow } from "./row.ts";

/** Written from Maka's source, and tested only against a script of that behaviour. */
export const maka: AgentRow = {
  id: "maka",
  title: "Maka",
  programs: [{ name: "maka" }],
  args: ["--acp"],
  installHint: "npm install -g maka-agent@nightly",
  // Its tools and model calls run in the Host, where no sandbox or proxy of ours would reach.
  tiers: ["local"],
  credentials: ["own"],
  service: {
    title: "Runtime Host",
    statusArgs: (args) => [...args.filter((arg) => arg !== "--acp"), "runtime-host", "service", "status"],
    isUp: ({ exitCode, stdout }) =>
      exitCode === 0 && !/not[ _](running|installed|ready)|stopped|inactive|offline/i.test(stdout),
    remedy: "Start it, and check it with: maka runtime-host service status",
  },
  askingOptions: { permission_mode: "ask" },
  quirks: { adoptsSessions: true, knowsSurroundings: true },
};
