import { createHash } from "node:crypto";
import * as z from "zod";
import { RpcError } from "../../acp/errors.ts";
import { ApiError } from "../../core/api-error.ts";
import { type Content, textBlock } from "../../core/content.ts";
import { field, type JsonObject } from "../../core/json.ts";
import { VERSION } from "../../core/version.ts";
import type { Hub } from "../../service/hub/hub.ts";
import { attachment } from "../http/attachments.ts";
import { type App, agentChoice, type Call, frame, knownError, parsed, stream } from "../http/call.ts";
import { answer, type Stretch, say, stepsOf } from "../http/chat.ts";
import { Steps } from "../http/steps.ts";
import { TaskUpdates, taskOf } from "./tasks.ts";

const CODES = { taskNotFound: -32001, notCancelable: -32002, noPush: -32003, unsupported: -32004 };

const envelope = z.object({
  jsonrpc: z.literal("2.0"),
  id: z.union([z.string(), z.number()]),
  method: z.string(),
  params: z.unknown().optional(),
});
const part = z.object({
  text: z.string().optional(),
  raw: z.string().optional(),
  url: z.string().optional(),
  data: z.unknown().optional(),
  filename: z.string().optional(),
  mediaType: z.string().optional(),
});
const sending = z.object({
  message: z.object({
    messageId: z.string().min(1),
    contextId: z.string().optional(),
    taskId: z.string().optional(),
    parts: z.array(part).min(1),
    metadata: z.looseObject({}).nullish(),
  }),
  configuration: z.looseObject({ returnImmediately: z.boolean().optional() }).nullish(),
  metadata: z.looseObject({}).nullish(),
});
const approval = z.object({ approved: z.boolean(), ticket: z.string().optional(), reason: z.string().optional() });
const byId = z.object({ id: z.string() });

/** It says how to call the server and nothing of what is on it, so it needs no token. */
export function agentCard(origin: string): JsonObject {
  return {
    name: "Gangway",
    description: "Coding agents, each in a sandbox with a workspace of its own.",
    version: VERSION,
    supportedInterfaces: [{ url: `${origin}/v1/a2a`, protocolBinding: "JSONRPC", protocolVersion: "1.0" }],
    capabilities: { streaming: true, pushNotifications: false },
    securitySchemes: { bearer: { httpAuthSecurityScheme: { scheme: "Bearer" } } },
    securityRequirements: [{ schemes: { bearer: { list: [] } } }],
    defaultInputModes: ["text/plain", "application/json", "image/png", "image/jpeg"],
    defaultOutputModes: ["text/plain", "application/json"],
    skills: [
      {
        id: "code",
        name: "Code",
        description: "Works on files and runs commands. metadata.agent picks the agent.",
        tags: ["code"],
      },
    ],
  };
}

/** A2A 1.0 over JSON-RPC. */
export function a2aRoutes(app: App, hub: Hub): void {
  app.post("/v1/a2a", async (call) => {
    const { id, method, params } = parsed(envelope, call.var.body);
    try {
      const result = await serve(hub, call, method, params, id);
      return result instanceof Response ? result : call.json({ jsonrpc: "2.0", id, result });
    } catch (thrown) {
      const known = knownError(thrown);
      const code = { 400: -32602, 404: CODES.taskNotFound, 409: CODES.unsupported }[Number(known?.status)];
      const error = known && code ? new RpcError(code, known.message) : thrown;
      if (!(error instanceof RpcError)) throw error;
      return call.json({ jsonrpc: "2.0", id, error: { code: error.code, message: error.message } });
    }
  });
}

async function serve(
  hub: Hub,
  call: Call,
  method: string,
  params: unknown,
  id: string | number,
): Promise<JsonObject | Response> {
  const { caller } = call.var;
  const current = async (run: string, contextId?: string, upTo?: number): ReturnType<typeof taskOf> => {
    const { found, run: record } = await hub.run(caller, run);
    return taskOf(hub, found, record, contextId ?? hub.directory.threadId(caller, found), upTo);
  };
  const streamed = async (stretch: Stretch, signal: AbortSignal, contextId?: string): Promise<Response> => {
    const task = await current(stretch.run, contextId, stretch.afterSeq);
    const updates = new TaskUpdates(
      { taskId: stretch.run, contextId: String(task.contextId) },
      task.artifacts.length > 0,
    );
    async function* frames(): AsyncGenerator<string> {
      yield frame({ jsonrpc: "2.0", id, result: { task } });
      for await (const step of stepsOf(hub, stretch, signal)) {
        const result = updates.of(step);
        if (result) yield frame({ jsonrpc: "2.0", id, result });
      }
    }
    return stream(call, {
      signal,
      frames: frames(),
      broken: ({ message }) => frame({ jsonrpc: "2.0", id, error: { code: -32603, message } }),
    });
  };
  switch (method) {
    case "SendMessage":
    case "SendStreamingMessage": {
      const request = parsed(sending, params);
      if (request.configuration?.taskPushNotificationConfig)
        throw new RpcError(CODES.noPush, "Gangway sends no push notifications.");
      const signal = call.var.openStream();
      const stretch = await send(hub, call, request);
      const contextId = request.message.contextId || undefined;
      if (method === "SendStreamingMessage") return streamed(stretch, signal, contextId);
      for await (const _ of request.configuration?.returnImmediately ? [] : stepsOf(hub, stretch, signal));
      return { task: await current(stretch.run, contextId) };
    }
    case "GetTask":
      return current(parsed(byId, params).id);
    case "CancelTask": {
      const { found, run } = await hub.run(caller, parsed(byId, params).id);
      if (run.outcome) throw new RpcError(CODES.notCancelable, "The task has ended.");
      await hub.runner.cancel(found);
      return current(run.id);
    }
    case "SubscribeToTask": {
      const { found, run } = await hub.run(caller, parsed(byId, params).id);
      if (run.outcome) throw new RpcError(CODES.unsupported, "The task has ended. Use GetTask.");
      return streamed({ found, run: run.id, afterSeq: found.lastSeq, steps: new Steps() }, call.var.openStream());
    }
    default:
      if (/PushNotification/.test(method)) throw new RpcError(CODES.noPush, "Gangway sends no push notifications.");
      throw new RpcError(
        /^(ListTasks|GetExtendedAgentCard)$/.test(method) ? CODES.unsupported : -32601,
        `Gangway does not support ${method}.`,
      );
  }
}

async function send(hub: Hub, call: Call, { message, metadata }: z.infer<typeof sending>): Promise<Stretch> {
  const { caller } = call.var;
  const { messageId, contextId, taskId, parts } = message;
  const task = taskId ? await hub.run(caller, taskId) : undefined;
  const reply = parts.find(({ data }) => field(data, "approved") !== undefined);
  if (task && reply) {
    const { approved, ticket, reason } = parsed(approval, reply.data);
    const waiting = await hub.tickets(caller, task.found.name);
    // With several, an answer that names none could allow a call that its sender has not seen.
    const named = ticket ?? (waiting.length === 1 && waiting[0]?.run === task.run.id ? waiting[0].ticket : undefined);
    if (!named) throw new ApiError(409, `The task waits for ${waiting.length} approvals. Name a ticket.`);
    return answer(hub, call, task.found.name, [{ ticket: named, allows: approved, reason }], []);
  }
  if (task?.run.outcome) throw new ApiError(409, "The task has ended. Send the message with only its contextId.");
  // From the message's id, so that a repeated first message finds the session that it made.
  const fresh = createHash("sha256").update(messageId).digest("hex").slice(0, 16);
  const agent = agentChoice(call, message.metadata?.agent, metadata?.agent);
  return say(hub, call, {
    thread: task?.found.name ?? (contextId || fresh),
    field: "contextId",
    agent,
    content: contentOf(parts),
    key: messageId,
  });
}

function contentOf(parts: z.infer<typeof part>[]): Content {
  return parts.map(({ text, raw, url, data, filename: name, mediaType: mimeType }) => {
    if (text !== undefined) return textBlock(text);
    return data === undefined
      ? attachment({ base64: raw, url, name, mimeType }, "parts")
      : textBlock(JSON.stringify(data));
  });
}
