import { toJsxRuntime } from "hast-util-to-jsx-runtime";
import { memo, type ReactNode, startTransition, useEffect, useState } from "react";
import { Fragment, jsx, jsxs } from "react/jsx-runtime";

/** Longer code is shown plain. */
export const HIGHLIGHTED_CHARS = 30_000;
const SETTLING_MS = 250;

export type Highlighter = typeof import("./highlighter.ts");

/** Comes once a row has stayed for a moment, so that opening and scrolling wait for no colours. They change no height. */
export function useHighlighter(): Highlighter | undefined {
  const [highlighter, setHighlighter] = useState<Highlighter>();
  useEffect(() => {
    const timer = setTimeout(async () => {
      const loaded = await import("./highlighter.ts").catch(() => undefined);
      startTransition(() => setHighlighter(loaded));
    }, SETTLING_MS);
    return () => clearTimeout(timer);
  }, []);
  return highlighter;
}

export const Code = memo(function Code({ text, language }: { text: string; language?: string }): ReactNode {
  const highlighter = useHighlighter();
  const tree =
    highlighter?.isLanguage(language) &&
    text.length <= HIGHLIGHTED_CHARS &&
    highlighter.lowlight.highlight(language, text);
  return (
    <pre className="code">
      <code>{tree ? toJsxRuntime(tree, { Fragment, jsx, jsxs }) : text}</code>
    </pre>
  );
});
