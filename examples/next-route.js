// app/api/chat/[[...path]]/route.js in a Next.js application. It keeps the token and the choice of agent on the server.
// Check your own user first, and that the chat is theirs: to Gangway, all who come through here are one caller.
const { GANGWAY_URL = "http://127.0.0.1:7878", GANGWAY_TOKEN, AGENT: agent = "claude" } = process.env;

async function forward(request, { params }) {
  // Nothing, `<chat id>/stream` or `<chat id>/cancel`.
  const { path = [] } = await params;
  if (path.length > 0 && !/^[\w-]+\/(stream|cancel)$/.test(path.join("/"))) return new Response(null, { status: 404 });
  const body =
    path.length === 0 && request.method === "POST" ? JSON.stringify({ ...(await request.json()), agent }) : undefined;
  const headers = { authorization: `Bearer ${GANGWAY_TOKEN}` };
  const address = [`${GANGWAY_URL}/v1/ai-sdk/chat`, ...path].join("/");
  const answer = await fetch(address, { method: request.method, headers, body, signal: request.signal });
  return new Response(answer.body, answer);
}

export { forward as GET, forward as POST };
