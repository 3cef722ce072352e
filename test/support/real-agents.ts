import { MockModel } from "./mock-model.ts";
import { type Json, World } from "./world.ts";

export const KEY = "canary-7f3a9c1e5b2d4068";

function call(name: string, input: object): Json {
  return { toolCalls: [{ name, arguments: JSON.stringify(input) }] };
}

export const REAL_AGENTS = [
  {
    id: "claude",
    api: "anthropic_messages",
    basePath: "",
    model: "claude-sonnet-4-5",
    shell: (command: string) => call("Bash", { command, description: "A command" }),
    write: (path: string, content: string) => call("Write", { file_path: path, content }),
  },
  {
    id: "codex",
    api: "open_ai_responses",
    basePath: "/v1",
    model: "gpt-5.5",
    shell: (cmd: string) =>
      call("exec_command", { cmd, sandbox_permissions: "require_escalated", justification: "It must write" }),
    write: (path: string, content: string) =>
      call("exec_command", {
        cmd: `apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: ${path}\n+${content}*** End Patch\nEOF`,
      }),
  },
  {
    id: "gemini",
    api: "gemini",
    basePath: "",
    model: "gemini-2.5-pro",
    shell: (command: string) => call("run_shell_command", { command }),
    write: (path: string, content: string) => call("write_file", { file_path: path, content }),
  },
  {
    id: "opencode",
    api: "open_ai_chat",
    basePath: "/v1",
    model: "mock-coder",
    shell: (command: string) => call("bash", { command, description: "A command" }),
    write: (path: string, content: string) => call("write", { filePath: path, content }),
  },
];

export type RealAgent = (typeof REAL_AGENTS)[number];

/** A world in which every real agent defaults to a provider of its own name, served by the mock model. */
export async function managedWorld(settings: object = {}): Promise<{ world: World; model: MockModel }> {
  const model = await MockModel.start();
  const world = new World().withRealAgents();
  world.env.MOCK_KEY = KEY;
  const each = (table: (agent: RealAgent) => object) =>
    Object.fromEntries(REAL_AGENTS.map((agent) => [agent.id, table(agent)]));
  world.configure({
    ...settings,
    providers: each((agent) => ({
      api: agent.api,
      base_url: model.url + agent.basePath,
      key_env: "MOCK_KEY",
      model: agent.model,
    })),
    agents: each((agent) => ({ provider: agent.id })),
  });
  return { world, model };
}
