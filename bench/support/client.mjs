import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";

/** The least that an ACP client can be. It parses every message and collects the agent's text. */
export class Client {
  startedAt = performance.now();
  sessionId;
  #awaited = new Map();
  #nextId = 1;
  #said = "";
  #rest = "";
  #complaints = "";

  constructor([program, ...args], { workspace, env }) {
    this.workspace = workspace;
    this.child = spawn(program, args, { cwd: workspace, env, detached: true });
    this.child.stdout.setEncoding("utf8").on("data", (data) => this.#read(data));
    this.child.stderr.on("data", (data) => {
      this.#complaints = (this.#complaints + data).slice(-2000);
    });
    this.exited = once(this.child, "exit").then(() => {
      for (const answer of this.#awaited.values()) answer({ error: `${args[0] ?? program} has exited` });
    });
  }

  async request(method, params) {
    const id = this.#nextId++;
    this.child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", id, method, params })}\n`);
    const { result, error } = await new Promise((resolve) => this.#awaited.set(id, resolve));
    this.#awaited.delete(id);
    if (error) throw new Error(`${method} failed: ${JSON.stringify(error)}\n${this.#complaints}`);
    return result;
  }

  initialize() {
    return this.request("initialize", { protocolVersion: 1, clientCapabilities: {} });
  }

  async newSession(_meta) {
    ({ sessionId: this.sessionId } = await this.request("session/new", { cwd: this.workspace, mcpServers: [], _meta }));
  }

  async open() {
    await this.initialize();
    await this.newSession();
    return this;
  }

  /** Gives the turn's time, what was said in it, and the time since the process was started. */
  async prompt(text) {
    const start = performance.now();
    this.#said = "";
    const prompt = [{ type: "text", text }];
    const { stopReason } = await this.request("session/prompt", { sessionId: this.sessionId, prompt });
    const end = performance.now();
    if (stopReason !== "end_turn") throw new Error(`The turn ended as ${stopReason}.`);
    return { ms: end - start, sinceStartMs: end - this.startedAt, said: this.#said };
  }

  /** A turn of the scripted agent, which must say exactly this. */
  async stream(chunks, expected) {
    const { said, ...times } = await this.prompt(String(chunks));
    if (said !== expected) throw new Error(`The output of ${this.child.spawnargs.join(" ")} is not whole.`);
    return times;
  }

  get peakMiB() {
    return peakMiBIn(readFileSync(`/proc/${this.child.pid}/status`, "utf8"));
  }

  /** Ends its input, or signals its group. */
  async close(signal) {
    if (signal) process.kill(-this.child.pid, signal);
    else this.child.stdin.end();
    await this.exited;
  }

  #read(data) {
    const lines = (this.#rest + data).split("\n");
    this.#rest = lines.pop();
    for (const line of lines) {
      const message = JSON.parse(line);
      const update = message.params?.update;
      if (update?.sessionUpdate === "agent_message_chunk") this.#said += update.content.text;
      else if (!message.method) this.#awaited.get(message.id)?.(message);
    }
  }
}

/** The high-water mark of resident memory, from a process's `status` in /proc. */
export function peakMiBIn(status) {
  return Number(/VmHWM:\s*(\d+)/.exec(status)[1]) / 1024;
}
