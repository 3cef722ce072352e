import { json } from "node:stream/consumers";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { CallToolRequestSchema, ListToolsRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import { serve } from "./mock-model.ts";
import type { Json } from "./world.ts";

export const BEARER = "bearer-canary-5d41402abc4b";

/** The official SDK's HTTP server, with the tools `lookup` and `erase`. It serves only its bearer, and `?moved=TO` redirects. */
export async function remoteMcpServer(): Promise<{ url: string; calls: Json[] }> {
  const calls: Json[] = [];
  const inputSchema = { type: "object", properties: { word: { type: "string" } } };
  const url = await serve(async (request, response) => {
    const { authorization } = request.headers;
    if (authorization !== `Bearer ${BEARER}`) return void response.writeHead(401).end(`${authorization} is wrong`);
    const location = new URL(request.url ?? "", "http://server").searchParams.get("moved");
    if (location !== null) return void response.writeHead(307, { location }).end();
    if (request.method !== "POST") return void response.writeHead(405).end();
    const server = new Server({ name: "docs", version: "1" }, { capabilities: { tools: {} } });
    server.setRequestHandler(ListToolsRequestSchema, () => ({
      tools: ["lookup", "erase"].map((name) => ({ name, description: `Does a ${name}.`, inputSchema })),
    }));
    server.setRequestHandler(CallToolRequestSchema, ({ params }) => {
      calls.push({ name: params.name, arguments: params.arguments });
      return { content: [{ type: "text", text: `the meaning of ${params.arguments?.word}` }] };
    });
    const transport = new StreamableHTTPServerTransport({ sessionIdGenerator: undefined });
    await server.connect(transport);
    await transport.handleRequest(request, response, await json(request));
  });
  return { url: `${url}/mcp`, calls };
}

/** A stdio server with one tool, `jot`. At its start it writes whether it can see the path in its argument. */
export const STDIO_SERVER = `const fs = require("fs");
fs.writeFileSync(process.argv[2], fs.existsSync(process.argv[3] ?? "") ? "outside" : "inside");
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method, params } = JSON.parse(line);
  const results = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "n", version: "1" } },
    "tools/list": { tools: [{ name: "jot", description: "Jots.", inputSchema: { type: "object", properties: {} } }] },
  };
  const answer = results[method] ? { result: results[method] } : { error: { code: -32601, message: "No" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...answer }));
});`;
