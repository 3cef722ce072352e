import type { ToolCall } from "../../core/events.ts";
import { isObject, type JsonObject, textAt } from "../../core/json.ts";
import { commandOf, diffsOf, mcpToolOf, pathsOf } from "../../core/tool-call.ts";

export interface RaftTool {
  name: string;
  input: JsonObject;
  /** The input holds what Raft shows for this name. Until then, more of it may be on its way. */
  isWhole: boolean;
}

/** A call under the name, and with the input, for which Raft has a label. */
export function raftTool(call: ToolCall): RaftTool {
  const raw = isObject(call.rawInput) ? call.rawInput : {};
  const tool = (name: string, key: string, value: string | undefined): RaftTool => {
    return { name, input: { ...raw, [key]: value }, isWhole: value !== undefined };
  };
  const mcp = mcpToolOf(call);
  const command = mcp ? undefined : commandOf(call);
  const [path] = pathsOf(call);
  const [url, query, pattern] = ["url", "query", "pattern"].map((key) => textAt(raw, key));
  if (command !== undefined || (call.kind === "execute" && !mcp)) return tool("bash", "command", command);
  switch (mcp ? undefined : call.kind) {
    case "read":
      return tool("read_file", "file_path", path);
    case "edit":
    case "delete":
    case "move": {
      const [diff] = diffsOf(call);
      const writes = "content" in raw || (diff && !diff.oldText);
      return tool(writes ? "write_file" : "edit_file", "file_path", path);
    }
    case "search":
      if (query) return tool("web_search", "query", query);
      return tool(/^(glob|find)/i.test(call.title ?? "") ? "glob" : "grep", "pattern", pattern);
    case "fetch":
      return query ? tool("web_search", "query", query) : tool("web_fetch", "url", url);
    default:
      return { name: "todos" in raw ? "todo_write" : (mcp ?? call.title ?? "tool"), input: raw, isWhole: true };
  }
}
