const KiB = 1024;
const MiB = 1024 * KiB;

/** Every fixed buffer and wait. `docs/configuration.md` says what happens at each. */
export const LIMITS = {
  messageBytes: 32 * MiB,
  promptBytes: 16 * MiB,
  stderrTailChars: 4 * KiB,
  diagnosticChars: 16 * KiB,
  errorTextChars: 2 * KiB,
  transcriptChars: 96 * KiB,
  transcriptItemChars: 4 * KiB,
  openToolCalls: 1000,
  eventsPerPage: 64,
  pendingMessages: 100,
  stateBytes: 64 * MiB,
  stateFiles: 2000,
  crashesPerRun: 5,
  modelsListed: 200,
  settingsBytes: MiB,
  hostsPerRun: 1000,
  brokerConnections: 512,
  mcpRedirects: 3,

  probeMs: 20_000,
  probeOutputBytes: MiB,
  installMs: 15 * 60_000,
  handshakeStepMs: 30_000,
  replayQuietMs: 500,
  replayTailQuietMs: 100,
  emptyTurnMs: 300,
  lateSteerMs: 5000,
  lateCallMs: 2000,
  lingerQuietMs: 2000,
  saveLagMs: 1000,
  effortSurveyMs: 10_000,
  cancelGraceMs: 3000,
  exitGraceMs: 1000,
  terminateGraceMs: 2000,
  killMs: 5000,
  lastWordsMs: 500,

  engineMs: 60_000,
  podStartMs: 5 * 60_000,
  helperReportBytes: MiB,
  copiedFiles: 500_000,
  copiedBytes: 16 * 1024 * MiB,
  copyMs: 30 * 60_000,

  modelRequestBytes: 64 * MiB,
  modelErrorBytes: 64 * KiB,
  modelConnectMs: 6000,
  connectMs: 15_000,
  keepAliveMs: 5000,
  modelRetries: 3,
  modelRetryBudgetMs: 8000,

  ledgerBusyMs: 10_000,
  ledgerQueryMs: 60_000,
  ledgerPollMs: 25,
  pollsPerSweep: 20,
  signalMs: 10_000,
} as const;

export function formatBytes(bytes: number): string {
  return bytes >= MiB ? `${bytes / MiB} MiB` : `${bytes} bytes`;
}
