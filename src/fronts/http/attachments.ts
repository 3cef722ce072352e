import { isUtf8 } from "node:buffer";
import { ApiError } from "../../core/api-error.ts";
import type { JsonObject } from "../../core/json.ts";

const IMAGES = /^image\/(png|jpeg|gif|webp)$/;
const TEXTS = /^text\/|^application\/(json|xml|yaml|toml|javascript)$|\+(json|xml)$/;

export interface Attached {
  mimeType?: string;
  name?: string | null;
  /** One of these. An address must be a `data:` one: the server fetches nothing for a caller. */
  base64?: string;
  url?: string;
  text?: string;
}

/** A caller's image or file, as an ACP content block. */
export function attachment({ name, url, text, ...given }: Attached, field: string): JsonObject {
  const [head, type, encoding] = /^data:([^;,]*)[^,]*?(;base64)?,/.exec(url ?? "") ?? [];
  if (url !== undefined && !encoding)
    throw ApiError.unsupported(field, "a file by its address. Send its bytes, in base64");
  const base64 = (url?.slice(head?.length) ?? given.base64 ?? "").replace(/\s/g, "");
  if (text === undefined && (!base64 || /[^\w+/=-]/.test(base64)))
    throw ApiError.badField(field, "The data must be base64.");
  const mimeType = (given.mimeType || type || "application/octet-stream").replace(/;.*/s, "").toLowerCase();
  const bytes = Buffer.from(base64, "base64");
  if (IMAGES.test(mimeType) && text === undefined) return { type: "image", mimeType, data: bytes.toString("base64") };
  const uri = `attachment:${encodeURIComponent((name || "file").toWellFormed())}`;
  const words = text ?? (TEXTS.test(mimeType) && isUtf8(bytes) ? new TextDecoder().decode(bytes) : undefined);
  return {
    type: "resource",
    resource: { uri, mimeType, ...(words === undefined ? { blob: bytes.toString("base64") } : { text: words }) },
  };
}
