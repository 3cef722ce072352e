import { expect, test } from "vitest";
import { shownText } from "../../src/core/shown-text.ts";

test.each([
  ["a **bold** and *slanted* ~~word~~", "a bold and slanted word"],
  ["call `__init__` or _this_ on snake_case", "call __init__ or this on snake_case"],
  [
    "see [the **guide**](https://example.test/a_b) &amp; <https://example.test>",
    "see the guide & https://example.test",
  ],
  ["## Title\n- [x] 2 * 3 is \\*six\\*\n> so", "Title\n2 * 3 is *six*\nso"],
])("%j is shown as %j", (markdown, shown) => {
  expect(shownText(markdown)).toBe(shown);
});
