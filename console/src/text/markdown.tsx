import { ImageOff } from "lucide-react";
import { memo, type ReactNode } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import remarkGfm from "remark-gfm";
import { CopyButton } from "../parts/copy-button.tsx";
import { Code } from "./code.tsx";
import { field, textAt } from "./json.ts";

const PICTURE = /^data:image\/(png|jpeg|gif|webp);base64,/;
const PLUGINS = [remarkGfm];

/** A path names a file in the workspace, and not a page of the console, so it is no link. */
function Outward({ href = "", children }: { href?: string; children?: ReactNode }): ReactNode {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return <span title={href}>{children}</span>;
  return (
    <a href={href} title={href} target="_blank" rel="noreferrer">
      {children}
    </a>
  );
}

/** Only an image that brings its bytes is shown. Fetching one would tell its host whatever the agent put in the address. */
export function Picture({ src, alt }: { src?: string; alt?: string }): ReactNode {
  if (src && PICTURE.test(src)) return <img className="picture" src={src} alt={alt || "Attached"} />;
  return (
    <span className="unloaded">
      <ImageOff />
      <Outward href={src?.slice(0, 2000)}>{alt || "An image"}</Outward> (not loaded)
    </span>
  );
}

const COMPONENTS: Components = {
  a: ({ href, children }) => <Outward href={href}>{children}</Outward>,
  img: ({ src, alt }) => <Picture src={src} alt={alt} />,
  input: ({ checked }) => <input type="checkbox" checked={checked} disabled aria-label={checked ? "Done" : "To do"} />,
  table: ({ children }) => (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: a wide table scrolls, and the keyboard must reach it
    <div className="wide" tabIndex={0}>
      <table>{children}</table>
    </div>
  ),
  pre({ node }): ReactNode {
    const code = node?.children[0];
    const text = (textAt(code, "children", "0", "value") ?? "").replace(/\n$/, "");
    const language = /language-(\S+)/.exec(String(field(code, "properties", "className")))?.[1];
    return (
      <div className="fence">
        <Code text={text} language={language} />
        <CopyButton text={text} label="Copy the code" />
      </div>
    );
  },
};

/** HTML in it stays text. Addresses are checked where they are used, above. */
export const Markdown = memo(function Markdown({ text }: { text: string }): ReactNode {
  return (
    <div className="prose">
      <ReactMarkdown remarkPlugins={PLUGINS} components={COMPONENTS} urlTransform={String}>
        {text}
      </ReactMarkdown>
    </div>
  );
});
