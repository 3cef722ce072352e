// @thinkwell/conductor as a relay on stdio. The package is a library, with no command of its own.
//   node bench/support/conductor.mjs COMMAND [ARG ...]
import { createInterface } from "node:readline";
import { Conductor, fromConnectors, stdio } from "../../.cache/peers/node_modules/@thinkwell/conductor/dist/index.js";

const [command, ...args] = process.argv.slice(2);

async function* messages() {
  for await (const line of createInterface({ input: process.stdin })) yield JSON.parse(line);
}

const client = {
  send: (message) => process.stdout.write(`${JSON.stringify(message)}\n`),
  messages: messages(),
  close: async () => {},
};
const conductor = new Conductor({ instantiator: fromConnectors(stdio({ command, args })) });
await conductor.connect({ connect: async () => client });
