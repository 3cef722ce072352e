import { expect, test } from "vitest";
import { plainWords, readCommandLine } from "../../src/core/shell.ts";

/** The commands that surely belong to a line, with ? for a word that is not known. */
function commandsOf(source: string) {
  const sure = readCommandLine(source).commands.filter(({ isGuess }) => !isGuess);
  return sure.map(({ words }) => words.map((word) => word ?? "?").join(" ")).sort();
}

test.each([
  ["a 1; b && c || d | e & f", ["a 1", "b", "c", "d", "e", "f"]],
  ["a\nb # c", ["a", "b"]],
  ["(a; { b; })", ["a", "b"]],
  ["if a; then b; elif c; then d; else e; fi", ["a", "b", "c", "d", "e"]],
  ["for x in $(a); do b $x; done", ["a", "b ?"]],
  ["while a; do b; done", ["a", "b"]],
  ["case $(a) in x) b;; esac", ["a", "b"]],
  ["f() { a; }; f", ["a", "f"]],
  ['a "$(b `c`)" <(d)', ["a ? ?", "b ?", "c", "d"]],
  ["a $\u007bx:-$(b)} $(( $(c) + 1 ))", ["a ? ?", "b", "c"]],
  ["[[ -n $(a) ]]", ["a"]],
  ["X=$(a) b", ["a", "b"]],
  ["a <<EOF\n$(b)\nEOF", ["a", "b"]],
  ["a <<'EOF'\n$(b)\nEOF", ["a"]],
  [`a 'b; c' "d && e" '$(f)'`, ["a b; c d && e $(f)"]],
  [String.raw`r\m "r"'m' $'r\x6d'`, ["rm rm rm"]],
  ["a {b,c} *.ts d? [ef] ~root/x", ["a ? ? ? ? ?"]],
  [String.raw`a '*.ts' "d?" \* ~/x; [ -f b ]`, ["[ -f b ]", "a *.ts d? * ~/x"]],
  [`bash -c 'a; sh -c "b"'`, ["a", "b"]],
  ["/bin/bash -lc 'a | b'", ["a", "b"]],
  ["./bash -c a", ["./bash -c a", "a"]],
  ["BASH_ENV=x bash -c a", ["a", "bash -c a"]],
  ["bash script.sh", ["bash script.sh"]],
])("%j runs %j", (source, commands) => {
  expect(commandsOf(source)).toEqual(commands);
  expect(readCommandLine(source).isUnclear).toBe(false);
});

test.each([
  ["a > b 2>> c < d", ["write b", "write c", "read d"]],
  ["a &> b; c >| d; e <> f", ["write b", "write d", "write f"]],
  ["{ a; } > b", ["write b"]],
  ["a >& b", ["write b"]],
  ["a > $X", ["write ?"]],
  ["a 2>&1 >&- >/dev/null", []],
  ["a <<EOF\nb\nEOF", []],
  ["a <<< b", []],
])("%j redirects: %j", (source, expected) => {
  const { redirections } = readCommandLine(source);
  expect(redirections.map(({ path, writes }) => `${writes ? "write" : "read"} ${path ?? "?"}`)).toEqual(expected);
});

test.each([
  "a 'b",
  "if a; then",
  "a $(b; (",
  "eval a",
  "source a",
  ". ./a",
  "trap a EXIT",
  "a | sh",
  "a | sudo bash",
  "bash -s <<< a",
  "bash /dev/stdin",
  'bash -c "$X"',
  "env -S 'a b'",
  "sudo env -S 'a b'",
  "su -c a",
  "flock lock -c 'a b'",
  "npx -c 'a b'",
  `sudo ${"a ".repeat(401)}`,
  `${"$(".repeat(5000)}a${")".repeat(5000)}`,
])("cannot be read: %#", (source) => {
  expect(readCommandLine(source).isUnclear).toBe(true);
});

test.each([
  ["git push", ["git", "push"]],
  ["git commit -m 'a b'", ["git", "commit", "-m", "a b"]],
  ["npm run test:*", ["npm", "run", "test:*"]],
  ["a && b", undefined],
  ["a; b", undefined],
  ["a | b", undefined],
  ["a > b", undefined],
  ["X=1 a", undefined],
  ["a 'b", undefined],
  [" ", undefined],
])("a rule's command %j is the words %j", (source, words) => {
  expect(plainWords(source)).toEqual(words);
});
