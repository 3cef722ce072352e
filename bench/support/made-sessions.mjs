// Sessions as an agent leaves them, in any number: streamed prose from this project's docs, and its source as tool output.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "./site.mjs";

const textIn = (folder, ending) =>
  readdirSync(join(ROOT, folder), { recursive: true })
    .filter((name) => name.endsWith(ending))
    .sort()
    .map((name) => readFileSync(join(ROOT, folder, name), "utf8"))
    .join("\n");
// Without marks, so that what is stored is what is shown, and a plain search says what must be found.
const PROSE = textIn("docs", ".md").replace(/[^A-Za-z,.]+/g, " ");
const CODE = textIn("src", ".ts");
const PIECE_CHARS = 48;

/** The same number always gives the same session: two runs, about 80 events and 10,000 characters of text. */
export function madeSession(number) {
  let state = Math.imul(number + 1, 0x9e3779b1) >>> 0;
  const random = (below) => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0;
    return Math.floor((state / 2 ** 32) * below);
  };
  const part = (text, chars) => text.substr(random(text.length - 2 * chars), chars / 2 + random(chars)).toWellFormed();
  const name = `${random(2 ** 24)
    .toString(16)
    .padStart(6, "0")}${number.toString(16).padStart(6, "0")}`;
  const [events, texts, runs] = [[], [name], []];
  for (const run of [`${name}-1`, `${name}-2`]) {
    const add = (type, data) => events.push({ run, type, data: JSON.stringify(data) });
    const stream = (type, text) => {
      texts.push(text);
      for (let at = 0; at < text.length; at += PIECE_CHARS) add(type, { text: text.slice(at, at + PIECE_CHARS) });
    };
    const tool = (toolCallId, command, rawOutput) => {
      texts.push(`${command}\n${rawOutput}`);
      const call = { toolCallId: run + toolCallId, kind: "execute", rawInput: { command } };
      add("tool", { call: { ...call, status: "in_progress" } });
      add("tool", { call: { ...call, status: "completed", rawOutput } });
    };
    runs.push({ id: run, firstSeq: events.length + 1 });
    texts.push(part(PROSE, 160).trim());
    add("input", { text: texts.at(-1), delivery: "prompt" });
    add("run.started", { agent: "acp:bench", model: null });
    stream("thought", part(PROSE, 400));
    tool("a", `cat src/part-${number}/index.ts`, part(CODE, 2200));
    tool("b", "npm test", part(CODE, 1200));
    stream("text", part(PROSE, 1000) + (number % 1000 === 7 ? " 数据库迁移失败了" : ""));
    add("run.ended", { outcome: "completed" });
  }
  return { name, title: texts[1].slice(0, 80), runs, events, texts };
}
