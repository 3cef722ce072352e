const MARKS = new RegExp(
  [
    /^[ \t]{0,12}(?:#{1,6} |> ?|[-*+] (?:\[[ x]\] )?|\d{1,9}[.)] )/,
    /`{1,3}(?<code>[^`\n]*)`{0,3}/,
    /!?\[(?<label>[^[\]\n]*)\]\([^()\n]*\)/,
    /<(?<address>https?:[^<>\s]*)>/,
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /&(?<entity>amp|lt|gt|quot|nbsp);/,
    /(?<=\S)(?:\*{1,3}|~~)|(?:\*{1,3}|~~)(?=\S)/,
    /(?<![\p{L}\p{N}_])_{1,3}(?=\S)|_{1,3}(?![\p{L}\p{N}_])/u,
  ]
    .map(({ source }) => source)
    .join("|"),
  "gmu",
);
const ENTITIES: Record<string, string> = { amp: "&", lt: "<", gt: ">", quot: '"', nbsp: " " };

/** The words of Markdown, without its marks. It takes any stretch of a text, in linear time, which no parser does. */
export function shownText(markdown: string): string {
  return markdown.replace(MARKS, (...found) => {
    const { code, label, address, escaped, entity }: Record<string, string | undefined> = found.at(-1);
    return label === undefined ? (code ?? address ?? escaped ?? ENTITIES[entity ?? ""] ?? "") : shownText(label);
  });
}
