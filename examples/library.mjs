// Runs one prompt in the current folder. It allows what only reads, and denies the rest.
//   AGENT=claude node library.mjs "what does this project do?"
import { openGangway, Refusal } from "acp-gangway";

const gangway = await openGangway();
try {
  const session = await gangway.open({ agent: process.env.AGENT ?? "claude" });
  const run = await session.send(process.argv[2]);
  for await (const event of run.events()) {
    if (event.type === "text") process.stdout.write(event.text);
    if (event.type === "permission.asked") session.answer(event.ticket, event.call.kind === "read" ? "allow" : "deny");
  }
  console.log(`\n${(await run.ended).outcome}`);
} catch (error) {
  if (!(error instanceof Refusal)) throw error;
  console.error(error.message);
  process.exitCode = 2;
} finally {
  await gangway.close();
}
