import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const { GANGWAY_URL = "http://127.0.0.1:7878", GANGWAY_TOKEN, AGENT: agent = "claude" } = process.env;
const client = new Client({ name: "example", version: "1" });
const requestInit = { headers: { authorization: `Bearer ${GANGWAY_TOKEN}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(`${GANGWAY_URL}/v1/mcp`), { requestInit }));

async function use(name, input) {
  const { structuredContent: report } = await client.callTool({ name, arguments: input });
  if (report.error) throw new Error(report.error.message);
  if (report.text) console.log(report.text);
  return report;
}

const { session } = await use("start", { agent });
let report = await use("send", { session, text: process.argv[2] });
while (report.state === "running" || report.state === "waiting") {
  const { approval, cursor } = report;
  if (approval) console.log("Allowing", approval.name, approval.input);
  report = await (approval
    ? use("answer", { ticket: approval.ticket, approved: true })
    : use("wait", { session, cursor }));
}
await client.close();
