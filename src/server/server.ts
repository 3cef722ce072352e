import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { getRequestListener } from "@hono/node-server";
import { pino } from "pino";
import { ApiError } from "../core/api-error.ts";
import type { LedgerEvent } from "../core/events.ts";
import { messageOf, Refusal } from "../core/failure.ts";
import type { JsonObject } from "../core/json.ts";
import { LIMITS } from "../core/limits.ts";
import { redact } from "../core/redact.ts";
import type { Engine } from "../service/engine.ts";
import { Hub } from "../service/hub/hub.ts";
import { createApp } from "./app.ts";
import { Metrics } from "./metrics.ts";
import { Streams } from "./streams.ts";

export interface Server {
  url: string;
  /** Drains, unless `hurry` fires, and closes. */
  stop(hurry: AbortSignal): Promise<void>;
}

export async function startServer(engine: Engine, host: string, port: number): Promise<Server> {
  const { ledger, config } = engine.context;
  const log = pino(
    { timestamp: pino.stdTimeFunctions.isoTime, formatters: { level: (level) => ({ level }) } },
    process.stdout,
  );
  const server = createServer({
    requestTimeout: LIMITS.requestMs,
    keepAlive: true,
    keepAliveTimeout: 5 * LIMITS.heartbeatMs,
  });
  await once(server.listen({ port, host, backlog: 4096 }), "listening").catch((error) => {
    throw new Refusal(`Gangway cannot listen there: ${messageOf(error)}. Pass another --port or --host.`);
  });
  const metrics = new Metrics();
  const streams = new Streams(config.serve.maxStreams);
  const hub = new Hub(engine, {
    event(event): void {
      metrics.event(event);
      const facts = factsOf(event);
      if (facts) log.info({ session: event.session, run: event.run, ...facts }, event.type);
    },
    error: (error, session) => log.error({ session, error: redact(messageOf(error)) }, "work failed"),
  });
  metrics.gauge("agents_live", "Agents that are running or idle", () => hub.runner.slots.live);
  metrics.gauge("runs_queued", "Runs that wait for an agent", () => hub.runner.slots.queued);
  metrics.gauge("streams_open", "Requests that last", () => streams.count);
  metrics.gauge("tickets_waiting", "Tickets with no answer", async () => (await ledger.work.tickets()).length);
  server.on(
    "request",
    getRequestListener(createApp(hub, streams, metrics, log).fetch, { overrideGlobalObjects: false }),
  );
  const revocations = setInterval(async () => {
    const revoked = (await ledger.registry.tokens().catch(() => [])).flatMap(({ id, revokedAt }) =>
      revokedAt ? id : [],
    );
    streams.end(new ApiError(401, "The token has been revoked."), revoked);
  }, LIMITS.tidyMs);

  const { address, port: bound } = server.address() as AddressInfo;
  const url = `http://${address.includes(":") ? `[${address}]` : address}:${bound}`;
  log.info({ url }, "listening");
  return {
    url,
    async stop(hurry): Promise<void> {
      log.info("draining");
      await hub.drain(hurry);
      clearInterval(revocations);
      const closed = once(server.close(), "close");
      // Readers get the last events first.
      if (streams.count > 0) await sleep(LIMITS.lastWordsMs);
      streams.end(new ApiError(503, "The server is shutting down. Connect again to go on."));
      await sleep(LIMITS.ledgerPollMs);
      server.closeAllConnections();
      await closed;
      log.info("stopped");
    },
  };
}

/** What the log says of an event. Nobody's words are among it. */
function factsOf(event: LedgerEvent): JsonObject | undefined {
  switch (event.type) {
    case "input":
      return { delivery: event.delivery };
    case "run.started":
      return { agent: event.agent, provider: event.provider?.name, sandbox: event.sandbox };
    case "permission.decided":
      return { ticket: event.ticket, decision: event.decision, by: event.by };
    case "run.ended":
      return { outcome: event.outcome, class: event.failure?.class, ms: event.durationMs };
    default:
      return undefined;
  }
}
