import { toJsxRuntime } from "hast-util-to-jsx-runtime";
import { common, createLowlight } from "lowlight";
import { memo, type ReactNode } from "react";
import { Fragment, jsx, jsxs } from "react/jsx-runtime";

/** Longer code is shown plain. */
export const HIGHLIGHTED_CHARS = 30_000;

export const lowlight = createLowlight(common);

export function isLanguage(name: string | undefined): name is string {
  return name !== undefined && /^[\w+#-]+$/.test(name) && !(name in {}) && lowlight.registered(name);
}

export const Code = memo(function Code({ text, language }: { text: string; language?: string }): ReactNode {
  const isColoured = isLanguage(language) && text.length <= HIGHLIGHTED_CHARS;
  return (
    <pre className="code">
      <code>{isColoured ? toJsxRuntime(lowlight.highlight(language, text), { Fragment, jsx, jsxs }) : text}</code>
    </pre>
  );
});
