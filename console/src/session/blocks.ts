const CHARS = { uncut: 3000, wanted: 800, most: 12_000 };

/**
 * Cuts long Markdown into blocks that can be drawn alone, so that streaming redraws only the last one.
 * It cuts between paragraphs. Where there are none it cuts at a line, and opens a cut code fence again.
 */
export function blocksOf(text: string): string[] {
  if (text.length <= CHARS.uncut) return [text];
  const blocks: string[] = [];
  let block = "";
  let fence: { opening: string; marks: string } | undefined;
  for (const [line] of text.matchAll(new RegExp(`[^\\n]{1,${CHARS.most}}\\n?|\\n`, "gu"))) {
    const startsAfresh = !fence && block.endsWith("\n\n") && /^[^\s\d]/.test(line);
    if (block.length >= (startsAfresh ? CHARS.wanted : CHARS.most)) {
      blocks.push(block);
      block = fence?.opening ?? "";
    }
    block += line;
    const marks = /^ {0,3}(`{3,20}(?=[^`]*$)|~{3,20})[\w+#-]{0,20}/.exec(line);
    if (!fence && marks?.[1]) fence = { opening: `${marks[0]}\n`, marks: marks[1] };
    else if (fence && marks?.[1] === line.trim() && marks[1].startsWith(fence.marks)) fence = undefined;
  }
  return [...blocks, block];
}
