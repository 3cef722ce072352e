import { Paperclip } from "lucide-react";
import type { ReactNode } from "react";
import { textAt } from "./json.ts";
import { Picture } from "./markdown.tsx";

/** An ACP content block that is not text. */
export function Block({ block }: { block: unknown }): ReactNode {
  const type = textAt(block, "type");
  if (type === "image") return <Picture src={`data:${textAt(block, "mimeType")};base64,${textAt(block, "data")}`} />;
  const name = textAt(block, "name") ?? textAt(block, "resource", "uri") ?? textAt(block, "uri") ?? type;
  return (
    <span className="chip">
      <Paperclip />
      {name?.replace(/^attachment:/, "")}
    </span>
  );
}
