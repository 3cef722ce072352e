// A program that uses the library. Unlike `gangway run` with no terminal, it keeps its agent while a ticket waits.
//   node host.mjs LIBRARY AGENT SESSION PROMPT [--draft]
const [library, agent, session, prompt, draft] = process.argv.slice(2);
let gangway;
try {
  gangway = await (await import(library)).openGangway();
  const run = await (await gangway.open({ agent, session, approve: "ask", ...(draft && { draft: true }) })).send(
    prompt,
  );
  for await (const event of run.events()) process.stdout.write(`${JSON.stringify(event)}\n`);
} catch (error) {
  process.stderr.write(`gangway: ${error.message}\n`);
  process.exitCode = 1;
} finally {
  await gangway?.close();
}
