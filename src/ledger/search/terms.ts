// This file is part of the stored format: a change needs a migration that empties the index.

/** Each term is three digits in base 36, so no text of a user's reaches a tokenizer or a query's syntax. */
const TERMS = 36 ** 3;
/** One in eight stretches of this length is a term too, by its hash. They tell a phrase from its common words. */
const LONG = 8;
const seen = new Uint8Array(TERMS);

/** Two texts that a search takes for the same are equal once folded. Both databases can store the result. */
export function folded(text: string): string {
  return text
    .toUpperCase()
    .replace(/\s{2,}|[^\S ]/g, " ")
    .toWellFormed()
    .replaceAll("\0", "\uFFFD");
}

/** A text has all the terms of any part of it. Short ones are there for short words, such as those of Chinese. */
export function termsOf(foldedText: string): string[] {
  return hashesIn(foldedText, [1, 2, 3, LONG]);
}

/** The terms to look for. A shorter one says nothing that those around it do not. */
export function termsFor(foldedPhrase: string): string[] {
  return hashesIn(foldedPhrase, [LONG, Math.min(3, foldedPhrase.length)]);
}

/** Of all stretches of these lengths, each once. */
function hashesIn(text: string, lengths: number[]): string[] {
  const terms: number[] = [];
  for (const length of lengths) {
    for (let start = 0; start + length <= text.length; start++) {
      let hash = length;
      for (let at = start; at < start + length; at++)
        hash = Math.imul(hash ^ text.charCodeAt(at), 0x9e3779b1) ^ (hash >>> 15);
      if (length === LONG && hash >>> 29 !== 0) continue;
      const term = (hash >>> 0) % TERMS;
      if (!seen[term]) terms.push(term);
      seen[term] = 1;
    }
  }
  for (const term of terms) seen[term] = 0;
  return terms.map((term) => (TERMS + term).toString(36).slice(1));
}
