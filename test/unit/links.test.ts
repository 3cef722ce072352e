import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { marked, type Token } from "marked";
import { expect, test } from "vitest";
import { ROOT } from "../support/world.ts";

const read = (file: string) => readFileSync(join(ROOT, file), "utf8");

const filesIn = (folder: string, ending: RegExp) =>
  readdirSync(join(ROOT, folder), { recursive: true, encoding: "utf8" })
    .filter((name) => ending.test(name))
    .map((name) => join(folder, name));

function tokensOf(page: string) {
  const tokens: Token[] = [];
  marked.walkTokens(marked.lexer(read(page)), (token) => void tokens.push(token));
  return tokens;
}

/** As GitHub names a page's headings. */
const anchorsOf = (page: string) =>
  tokensOf(page)
    .flatMap((token) => (token.type === "heading" ? [token.text.toLowerCase()] : []))
    .map((text) => text.replace(/[^\p{L}\p{N} _-]/gu, "").replaceAll(" ", "-"));

function resolves(target: string) {
  const [file = "", anchor] = target.split("#");
  return existsSync(join(ROOT, file)) && (anchor === undefined || anchorsOf(file).includes(anchor));
}

const linksOf = (page: string) =>
  tokensOf(page)
    .flatMap((token) => (token.type === "link" || token.type === "image" ? [token.href] : []))
    .filter((href) => !URL.canParse(href))
    .map((href) => (href.startsWith("#") ? page + href : join(dirname(page), href)));

const mentionsIn = (file: string) => read(file).match(/\bdocs\/[\w-]+\.md(#[\w-]+)?/g) ?? [];

function expectAllToResolve(files: string[], targetsOf: (file: string) => string[]) {
  const all = files.flatMap((file) => targetsOf(file).map((target) => ({ file, target })));
  expect(all).not.toEqual([]);
  expect(all.filter(({ target }) => !resolves(target)).map(({ file, target }) => `${file}: ${target}`)).toEqual([]);
}

const PAGES = filesIn("docs", /\.md$/);

test("every relative link of the manual leads to a file, and to a heading in it", () => {
  expectAllToResolve(["README.md", "CONTRIBUTING.md", "SECURITY.md", "CHANGELOG.md", ...PAGES], linksOf);
});

test("so does every page that the code names", () => {
  const sources = ["src", "console", "chaos", "demo", "deploy", "examples", "scripts"].flatMap((folder) =>
    filesIn(folder, /\.(tsx?|m?js|sh|ya?ml)$/),
  );
  expectAllToResolve(sources, mentionsIn);
});

test("the README links to every page", () => {
  expect(linksOf("README.md")).toEqual(expect.arrayContaining(PAGES));
});
