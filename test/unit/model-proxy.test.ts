import type { RequestListener } from "node:http";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { Doors } from "../../src/broker/doors.ts";
import { ModelProxy, type ProxyOptions } from "../../src/broker/model-proxy.ts";
import { WayOut } from "../../src/broker/way-out.ts";
import { deferred } from "../../src/core/waiting.ts";
import { serve } from "../support/mock-model.ts";
import type { Json } from "../support/world.ts";

const KEY = "the-real-provider-key";
const SSE = { "content-type": "text/event-stream" };

async function proxyTo(upstream: RequestListener | string, options: Partial<ProxyOptions> = {}) {
  const baseUrl = typeof upstream === "string" ? upstream : await serve(upstream);
  const events: Json[] = [];
  const failure = deferred<Json>();
  const proxy = new ModelProxy({
    provider: { name: "work", api: "anthropic_messages", baseUrl, key: { env: "KEY" } },
    key: KEY,
    model: "chosen",
    isSideCall: (call) => !call.hasTools,
    record: (event) => events.push(event),
    alive() {},
    wayOut: new WayOut({}),
    isCurrent: async () => true,
    fail: (fault) => {
      failure.resolve(fault);
      return true;
    },
    ...options,
  });
  const doors = new Doors(true);
  const url = await doors.serve(proxy.server);
  onTestFinished(() => doors.close());
  const call = (body: object = {}, path = "/v1/messages", token = proxy.token.value) =>
    fetch(url + path, {
      method: "POST",
      headers: { "x-api-key": token },
      body: JSON.stringify({ model: "chosen", tools: [{}], ...body }),
    });
  /** Makes a call that is expected to end the run, and gives the fault. */
  const fault = () => {
    call()
      .then((answer) => answer.text())
      .catch(() => {});
    return failure.promise;
  };
  return { proxy, doors, call, fault, events };
}

test("streams an answer as it comes, with the key in place of the token, and counts its tokens", async () => {
  const firstArrived = deferred();
  let seen: Json;
  const { proxy, call, events } = await proxyTo(async (request, response) => {
    seen = { headers: request.headers, body: JSON.parse(await text(request)) };
    response
      .writeHead(200, SSE)
      .write('data: {"message":{"usage":{"input_tokens":5,"cache_read_input_tokens":90}}}\n\n');
    await firstArrived.promise;
    response.end('data: {"usage":{"output_tokens":3}}\n\n');
  });
  for await (const _ of (await call({ model: "another" })).body ?? []) firstArrived.resolve();

  expect(seen).toMatchObject({ headers: { "x-api-key": KEY }, body: { model: "chosen" } });
  expect(JSON.stringify(seen)).not.toContain(proxy.token.value);
  expect(events).toMatchObject([
    { type: "notice" },
    {
      type: "usage",
      model: "chosen",
      requestedModel: "another",
      inputTokens: 5,
      cachedReadTokens: 90,
      outputTokens: 3,
    },
  ]);
});

test("serves only its token, only model routes, and only until it is closed", async () => {
  let reached = 0;
  const { doors, call } = await proxyTo((_, response) => response.end(String(++reached)));
  expect((await call({}, "/v1/messages", "wrong")).status).toBe(401);
  for (const path of ["/v1/files", "/v1/messages/batches", "/v1/models/../organizations"])
    expect((await call({}, path)).status).toBe(404);
  doors.close();
  await expect(call()).rejects.toThrow();
  expect(reached).toBe(0);
});

test.each([429, 500, 529])("retries a %i with a short wait, and says so", async (status) => {
  let tries = 0;
  const { call, events } = await proxyTo((_, response) => {
    response.writeHead(++tries < 3 ? status : 200, { "retry-after-ms": "5" }).end("{}");
  });
  expect((await call()).status).toBe(200);
  expect(events.map((event) => event.text ?? event.type)).toEqual([
    expect.stringContaining("retry 1 of 3"),
    expect.stringContaining("retry 2 of 3"),
    "usage",
  ]);
});

test.each([
  [429, { error: { code: "insufficient_quota", message: "Pay up" } }, "quota"],
  [404, { error: { message: "No such model" } }, "provider"],
  [400, { error: { message: "API key not valid" } }, "credential"],
  [302, { error: { message: "Moved" } }, "provider"],
])("ends the run at once on %i %j", async (status, body, expected) => {
  let tries = 0;
  const { fault } = await proxyTo((_, response) => {
    tries++;
    response.writeHead(status, { location: "/elsewhere" }).end(JSON.stringify(body));
  });
  expect(await fault()).toEqual({
    class: expected,
    message: `Provider "work" answered HTTP ${status}: ${body.error.message}`,
  });
  expect(tries).toBe(1);
});

test.each([
  ["a full context", {}, 400, "prompt is too long"],
  ["a side call's error", { tools: [] }, 401, "bad key"],
])("leaves %s to the agent, without the key", async (_, body, status, message) => {
  const { call } = await proxyTo((_request, response) => response.writeHead(status).end(`${message} ${KEY}`));
  const answer = await call(body);
  expect([answer.status, await answer.text()]).toEqual([status, `${message} [redacted]`]);
});

test("an error inside a stream, a stream that breaks, and a web page each end the run", async () => {
  const error = 'event: error\ndata: {"type":"error","error":{"type":"rate_limit_error","message":"Slow down"}}\n\n';
  const inside = await proxyTo((_, response) => response.writeHead(200, SSE).end(error));
  expect(await inside.fault()).toMatchObject({ class: "rate_limit", message: expect.stringContaining("Slow down") });
  const broken = await proxyTo((_, response) =>
    response.writeHead(200, SSE).write("data: {}\n\n", () => response.destroy()),
  );
  expect(await broken.fault()).toMatchObject({ class: "provider", message: expect.stringContaining("broke off") });
  const page = await proxyTo((_, response) => response.writeHead(200, { "content-type": "text/html" }).end("<html>"));
  expect((await page.fault()).message).toContain("base_url");
});

test("a provider that drops every connection ends the run after the retries", async () => {
  const { fault, events } = await proxyTo((request) => request.socket.destroy());
  expect(await fault()).toMatchObject({ class: "provider", message: expect.stringContaining("cannot be reached") });
  expect(events).toHaveLength(3);
});
