import type { ChildProcess } from "node:child_process";
import { Server } from "node:net";
import type { Door } from "../core/selection.ts";

/** Opens each port, hands its socket to Gangway, and ends. Only the channel keeps it alive, so it fails if Gangway dies. */
const OPENER = `const ports = process.argv.slice(1);
process.exitCode = 1;
const next = (at) => {
  if (at === ports.length) return process.exit(0);
  const server = require("net").createServer().unref().listen(ports[at], "127.0.0.1", () => process.send(at, server));
  process.once("message", () => next(at + 1));
};
next(0);`;

/**
 * Puts a step before a command that listens in the sandbox's own network and passes the sockets out. Gangway then
 * accepts on them itself, so no process relays, and the sandbox has no path to any socket of the host's.
 */
export function withDoors(command: string[], doors: Door[], channel: number): string[] {
  const ports = doors.map(({ port }) => port).join(" ");
  const open = `/usr/bin/env -i NODE_CHANNEL_FD=${channel} "$1" -e "$2" ${ports} </dev/null`;
  const script = `${open} && shift 2 && unset NODE_CHANNEL_FD NODE_CHANNEL_SERIALIZATION_MODE && exec "$@" ${channel}>&-`;
  return ["/bin/sh", "-c", script, "sh", process.execPath, OPENER, ...command];
}

/** Gives what closes them again. */
export function receiveDoors(child: ChildProcess, doors: Door[]): () => void {
  const servers: Server[] = [];
  let isClosed = false;
  child.on("message", (_, server) => {
    if (!(server instanceof Server)) return;
    const door = doors[servers.length];
    // One can still arrive after its sandbox has ended, and would keep this process alive.
    if (!door || isClosed) return void server.close();
    servers.push(server);
    server
      .on("error", () => {})
      .on("connection", (socket) => {
        socket.allowHalfOpen = true;
        door.accept(socket.setNoDelay());
      });
    // The channel is closed before anything of the agent's could write to it.
    child.send("next", () => servers.length === doors.length && child.connected && child.disconnect());
  });
  return () => {
    isClosed = true;
    for (const server of servers) server.close();
  };
}
