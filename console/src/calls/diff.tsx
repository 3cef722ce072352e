import { structuredPatch } from "diff";
import { type ReactNode, useMemo, useState } from "react";
import {
  type ChangeData,
  Decoration,
  Diff,
  Hunk,
  type HunkData,
  type HunkTokens,
  markEdits,
  tokenize,
} from "react-diff-view";
import { HIGHLIGHTED_CHARS, type Highlighter, useHighlighter } from "../text/code.tsx";
import { plural, spelledOut } from "../text/format.ts";
import type { Change } from "./facts.ts";

/** After this long, the change is shown as all of one text in place of all of the other. */
const COMPARING_MS = 250;
const FOLDED_LINES = 24;

function hunksOf({ oldText, newText }: Change): HunkData[] {
  // Line ends are shown only where they are mixed, or are what changes.
  const isCrlf = [oldText, newText].every((text) => !/(?<!\r)\n/.test(text));
  const [before = "", after = ""] = [oldText, newText].map((text) =>
    spelledOut(isCrlf ? text.replaceAll("\r\n", "\n") : text),
  );
  const marked = (text: string, mark: string): string[] =>
    text
      ? text
          .replace(/\n$/, "")
          .split("\n")
          .map((line) => mark + line)
      : [];
  const patch = structuredPatch("", "", before, after, undefined, undefined, { context: 3, timeout: COMPARING_MS });
  const hunks = patch?.hunks ?? [{ oldStart: 1, newStart: 1, lines: [...marked(before, "-"), ...marked(after, "+")] }];
  return hunks.map(({ oldStart, newStart, lines }) => {
    let [oldLine, newLine] = [oldStart, newStart];
    const changes = lines.flatMap((line): ChangeData | [] => {
      const content = line.slice(1);
      if (line[0] === "+") return { type: "insert", isInsert: true, content, lineNumber: newLine++ };
      if (line[0] === "-") return { type: "delete", isDelete: true, content, lineNumber: oldLine++ };
      if (line[0] !== " ") return [];
      return { type: "normal", isNormal: true, content, oldLineNumber: oldLine++, newLineNumber: newLine++ };
    });
    const [oldLines, newLines] = [oldLine - oldStart, newLine - newStart];
    return {
      oldStart,
      newStart,
      oldLines,
      newLines,
      changes,
      content: `@@ -${oldStart},${oldLines} +${newStart},${newLines} @@`,
    };
  });
}

function firstLines(hunks: HunkData[], count: number): HunkData[] {
  let left = count;
  return hunks.flatMap((hunk) => {
    const changes = hunk.changes.slice(0, Math.max(0, left));
    left -= changes.length;
    return changes.length > 0 ? { ...hunk, changes } : [];
  });
}

function tokensOf(hunks: HunkData[], path: string, { isLanguage, lowlight }: Highlighter): HunkTokens | undefined {
  const chars = hunks.flatMap(({ changes }) => changes).reduce((sum, { content }) => sum + content.length, 0);
  if (chars > HIGHLIGHTED_CHARS) return undefined;
  const language = path.split(/[./]/).at(-1)?.toLowerCase();
  const refractor = { highlight: (text: string, name: string) => lowlight.highlight(name, text).children };
  const enhancers = [markEdits(hunks)];
  return tokenize(hunks, isLanguage(language) ? { enhancers, highlight: true, refractor, language } : { enhancers });
}

export function FileDiff({ change, name, inFull }: { change: Change; name: string; inFull: boolean }): ReactNode {
  const { path, oldText, newText } = change;
  const [isOpen, setIsOpen] = useState(inFull);
  const all = useMemo(() => hunksOf({ path, oldText, newText }), [path, oldText, newText]);
  const hunks = useMemo(() => (isOpen ? all : firstLines(all, FOLDED_LINES)), [all, isOpen]);
  const highlighter = useHighlighter();
  const tokens = useMemo(() => highlighter && tokensOf(hunks, path, highlighter), [highlighter, hunks, path]);
  const changes = all.flatMap((hunk) => hunk.changes);
  const count = (type: string): number => changes.filter((one) => one.type === type).length;
  return (
    <figure className="file">
      <figcaption>
        <span className="path">{spelledOut(name)}</span>
        <span className="added">+{count("insert")}</span>
        <span className="removed">−{count("delete")}</span>
      </figcaption>
      <Diff viewType="unified" diffType="modify" hunks={hunks} tokens={tokens}>
        {(shown) =>
          shown.flatMap((hunk, at) => [
            ...(at > 0 ? [<Decoration key={`before ${hunk.content}`}>{hunk.content}</Decoration>] : []),
            <Hunk key={hunk.content} hunk={hunk} />,
          ])
        }
      </Diff>
      {!isOpen && changes.length > FOLDED_LINES && (
        <button type="button" className="more" onClick={() => setIsOpen(true)}>
          Show {plural(changes.length - FOLDED_LINES, "more line")}
        </button>
      )}
    </figure>
  );
}
