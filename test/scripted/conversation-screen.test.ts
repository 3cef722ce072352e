import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { IMAGE } from "../support/client-inputs.ts";
import { conversationIn, terminal } from "../support/terminal.ts";
import { type Json, World } from "../support/world.ts";

const PNG = Buffer.from(IMAGE.data, "base64");
const COMMANDS = [{ name: "review", description: "Look\u001b]0;pwned\u0007 it over" }];
const MODELS = { id: "model", category: "model", type: "select", currentValue: "small" };

/** Its prompt "do NAME" plays that script. `gate("x")` waits for the file x. It echoes any other prompt. */
function agentWith(scripts: Record<string, string> = {}) {
  const commands = { sessionUpdate: "available_commands_update", availableCommands: COMMANDS };
  const cases = Object.entries(scripts).map(([name, script]) => `if (text === "do ${name}") { ${script}; return }`);
  const options = ["small", "large", "larger"].map((value) => ({ value, name: value }));
  return {
    hello: { agentCapabilities: { loadSession: true, promptCapabilities: { image: true } } },
    session: { configOptions: [{ ...MODELS, options }] },
    on: {
      "session/new": `setTimeout(() => update(${JSON.stringify(commands)})); return usual()`,
      "session/prompt": `const gate = async (name) => { while (!fs.existsSync(name)) await delay(10) };
        const { text } = params.prompt[0];
        await (async () => { ${cases.join("\n")} say("echo " + text.length) })();
        return { stopReason: "end_turn", usage: { inputTokens: 1200, outputTokens: 5 } }`,
    },
  };
}

async function conversation(scripts = {}, size: [number, number] = [80, 24], world = new World()) {
  world.scripted(agentWith(scripts), { checkpoints: { enabled: false } });
  const tty = await conversationIn(world, "seq 30; gangway run fake --session s", size);
  const send = async (text: string, ending: RegExp = /completed.*/) => {
    tty.press("-l", `${text}\r`);
    await tty.endsWith(new RegExp(`${text.replace(/[^\w ]/g, ".")}\\n(.*\\n)*${ending.source}\\n>`));
  };
  const prompts = (): Json[] => world.received("session/prompt").map(({ params }) => params.prompt);
  return { world, ...tty, send, prompts };
}

const streaming = (text: string) =>
  `for (const piece of ${JSON.stringify(text)}.match(/.{1,7}/gsu)) { say(piece); await delay(1) }`;

const ANSWER = `## Result

The **average** was wrong, because \`total\` was divided by one too many. See [the docs](https://example.com/a).

日本語のテキストは一文字で二桁の幅を取るので、折り返しの位置が変わります。🙂

\`\`\`js
const mean = total / count; // fixed
\`\`\`

\`\`\`diff
-old
+new
\`\`\`

| File | 行 |
| --- | --- |
| a.js | 三 |

[ERROR]: kept, like Vec<String>\u001b[2J\u001b]0;pwned\u0007 &#27;[2J`;

describe("the screen", () => {
  test.each([
    [
      80,
      [
        "The average was wrong, because total was divided by one too many. See the docs",
        "(https://example.com/a).",
        "",
        "日本語のテキストは一文字で二桁の幅を取るので、折り返しの位置が変わります。🙂",
      ],
      "  fake · small · sandbox local · /help",
    ],
    [
      40,
      [
        "The average was wrong, because total was",
        "divided by one too many. See the docs",
        "(https://example.com/a).",
        "",
        "日本語のテキストは一文字で二桁の幅を取る",
        "ので、折り返しの位置が変わります。🙂",
      ],
      "  fake · small · sandbox local · /help",
    ],
  ])("at %i columns has streamed Markdown once, laid out and coloured", async (columns, prose, status) => {
    const { send, rows, screen, title, hasRung } = await conversation({ answer: streaming(ANSWER) }, [columns, 24]);
    expect(hasRung()).toBe(false);
    await send("do answer");
    const shown = rows();
    const first = shown.indexOf("Result");
    const rest = ["", "  const mean = total / count; // fixed", "", "  -old", "  +new", ""];
    const table = ["┌──────┬────┐", "│ File │ 行 │", "├──────┼────┤", "│ a.js │ 三 │", "└──────┴────┘", ""];
    const expected = ["Result", "", ...prose, ...rest, ...table, "[ERROR]: kept, like Vec<String> &#27;[2J"];
    expect(shown.slice(first, first + expected.length)).toEqual(expected);
    expect(shown.slice(-3)).toEqual(["", ">", status]);
    const coloured = screen("-e", "-S", "-");
    for (const piece of ["\x1b[1maverage", "\x1b[35mconst", "\x1b[31m-old", "\x1b[32m+new"])
      expect(coloured).toContain(piece);
    expect([title().includes("pwned"), hasRung()]).toEqual([false, true]);
  });

  test("is redrawn at a resize, with wide characters in the message and in the open block", async () => {
    const words = "漢字 and words ".repeat(8).trim();
    const scripts = { slow: `say(${JSON.stringify(`First.\n\n${words}\n`)}); await gate("go"); say("Last.")` };
    const { world, press, rows, resize, cursorColumn, endsWith } = await conversation(scripts);
    press("do slow", "Enter");
    await endsWith(/words\n.*Esc stops\n>/);
    press("-l", `${"入力".repeat(12)}x`);
    const live = () =>
      rows()
        .slice(rows().indexOf("First.") + 2)
        .map((row) => row.replace(/^. Working.*/, "Working"));
    const wide = [
      `${"漢字 and words ".repeat(5)}漢字`,
      `and words ${"漢字 and words ".repeat(2).trim()}`,
      ...["", "Working", `> ${"入力".repeat(12)}x`, "  fake · small · sandbox local · /help"],
    ];
    await expect.poll(live).toEqual(wide);
    resize(40, 24);
    await expect
      .poll(live)
      .toEqual([
        "漢字 and words 漢字 and words 漢字 and",
        "words 漢字 and words 漢字 and words 漢字",
        "and words 漢字 and words 漢字 and words",
        ...["", "Working", `> ${"入力".repeat(9)}`, `  ${"入力".repeat(3)}x`, "  fake · small · sandbox local · /help"],
      ]);
    resize(30, 24);
    await expect.poll(() => rows().at(-1)).toBe("  fake · small · sandbox local");
    resize(80, 24);
    await expect.poll(live).toEqual(wide);
    world.write("project/go", "");
    await endsWith(/Last\.\ncompleted.*\n> 入力.*/);
    expect(
      rows()
        .join("\n")
        .match(/漢字|First/g),
    ).toHaveLength(9);
    expect(cursorColumn()).toBe(51);
    resize(40, 24);
    await expect.poll(() => rows().slice(-5, -1).join("\n")).toMatch(/session s\n\n> (入力){9}\n {2}(入力){3}x$/);
    expect(cursorColumn()).toBe(15);
  });

  test("keeps every line of a block that is taller than it is", async () => {
    const lines = Array.from({ length: 1500 }, (_, at) => `let line${at} = "# text";`);
    const script = `say("\`\`\`js\\n"); for (let at = 0; at < 1500; at++) {
      say("let line" + at + ' = "# text";\\n'); if (at % 50 === 0) await delay(10) } say("\`\`\`\\nAfter.")`;
    const { send, rows } = await conversation({ long: script }, [40, 12]);
    await send("do long");
    const first = rows().indexOf(`  ${lines[0]}`);
    expect(rows().slice(first, first + 1502)).toEqual([...lines.map((line) => `  ${line}`), "", "After."]);
  });

  test("has the plan as one checklist, an edit's diff, and a failed command's last lines", async () => {
    const script = `const plan = (...states) => update({ sessionUpdate: "plan",
        entries: states.map((status, at) => ({ content: "Step " + at, status, priority: "high" })) });
      const tool = (toolCallId, call) => update({ sessionUpdate: "tool_call", toolCallId, status: "completed", ...call });
      plan("in_progress", "pending"); plan("completed", "in_progress"); await gate("go");
      const path = process.cwd() + "/a.js";
      tool("a", { kind: "edit", title: "Edit " + path, content: [{ type: "diff", path, oldText: "a\\nb\\n", newText: "a\\nc\\n" }] });
      tool("b", { kind: "execute", rawInput: { command: "make" }, rawOutput: { metadata: { exit: 2 } },
        content: [{ type: "content", content: { type: "text", text: "noise\\n".repeat(20) + "Error 2" } }] });
      tool("c", { kind: "execute", rawInput: { command: "seq 5" },
        content: [{ type: "content", content: { type: "text", text: sh("seq 5") } }] });
      plan("completed", "completed")`;
    const { world, press, endsWith, said } = await conversation({ work: script });
    press("do work", "Enter");
    await endsWith(/local\n\[x\] Step 0\n\[~\] Step 1\n.*Esc stops\n>/);
    world.write("project/go", "");
    await endsWith(/completed.*\n>/);
    expect(said()).toContain(
      `local\n✓ Edit a.js\n     a\n    -b\n    +c\n✗ $ make (failed)\n    [11 earlier lines]\n${"    noise\n".repeat(9)}    Error 2\n✓ $ seq 5\n    [2 earlier lines]\n    3\n    4\n    5\n[x] Step 0\n[x] Step 1\ncompleted`,
    );
  });

  test("shows a plan to approve as text", async () => {
    const call = { kind: "switch_mode", title: "Ready?", rawInput: { plan: "## Plan\n\n1. Mend `a.js`\n2. Test" } };
    const { press, endsWith, hasRung } = await conversation({ plan: `say(await ask(${JSON.stringify(call)}))` });
    press("do plan", "Enter");
    await endsWith(/this plan:\nPlan\n1\. Mend a\.js\n2\. Test\n(.*\n)+Allow this\?/);
    expect(hasRung()).toBe(true);
  });

  test("has no warning of Node's after many commands, and many questions at once", async () => {
    const many = "await Promise.all(Array.from({ length: 12 }, () => ask()))";
    const { press, endsWith, said } = await conversation({ many }, [80, 24]);
    press("-l", `${"/diff\r".repeat(12)}do many\r`);
    await endsWith(/Allow this\?/);
    press("C-c");
    await endsWith(/\ncancelled.*\n>/);
    expect(said()).not.toContain("Warning");
  });
});

describe("typing", () => {
  test("makes several lines, and Up has the messages of the folder's earlier sessions", async () => {
    const world = new World().scripted(agentWith());
    await world.play("from yesterday");
    const { press, endsWith, prompts } = await conversation({}, [80, 24], world);
    press("one\\", "Enter", "two", "M-Enter", "three");
    await endsWith(/> one\n {2}two\n {2}three\n.*/);
    press("C-j");
    await endsWith(/three\n.*\/help/);
    press("C-c", "Up");
    await endsWith(/> one\n {2}two\n {2}three\n.*/);
    press("Enter");
    await endsWith(/completed.*\n>/);
    press("Up", "Up", "Up", "Up");
    await endsWith(/> from yesterday/);
    expect(prompts().at(-1)).toEqual([{ type: "text", text: "one\ntwo\nthree" }]);
  });

  test("completes @ from the files that git would see, and attaches what is named", async () => {
    const { world, press, endsWith, prompts, said, send } = await conversation();
    world.write("project/.gitignore", "build/\n");
    for (const path of ["src/average.js", "build/average.js"]) world.write(`project/${path}`, "");
    world.write("project/my shot.png", PNG);
    press("see @aver");
    await endsWith(/→ src\/average\.js/);
    expect(said()).not.toContain("build");
    press("Tab", "and @shot");
    await endsWith(/→ my shot\.png/);
    press("Enter");
    await endsWith(/> see @src\/average\.js and @"my shot\.png"/);
    press("not @types/node", "Enter");
    await endsWith(/completed.*\n>/);
    expect(prompts()[0].slice(1)).toEqual([
      { type: "resource_link", name: "src/average.js", uri: `file://${world.workspace}/src/average.js` },
      IMAGE,
    ]);
    symlinkSync(world.write("private.png", PNG), join(world.workspace, "planted.png"));
    await send("@planted.png", /.*leaves the workspace.*/);
    expect(prompts()).toHaveLength(1);
  });
});

describe("commands", () => {
  test("/help, /cost, /model and the agent's own", async () => {
    const { world, press, send, said, endsWith, prompts, rows, title } = await conversation();
    // The agent lists its commands only after it has opened its session.
    await expect.poll(async () => (await world.gangway("log", "s", "--json")).stdout).toContain("availableCommands");
    await send("/help", /The agent's own: \/review/);
    for (const name of ["Esc", "!COMMAND", "/diff", "/undo", "/model", "/agent", "/cost"])
      expect(said()).toContain(`\n${name} `);
    press("/rev");
    await endsWith(/→ \/review +Look it over/);
    press("Enter");
    await endsWith(/completed.*\n>/);
    await send("/cost", /1 run · 1,200 tokens in \(0 from a cache\), 5 out\nThe cost is not known.*/);
    press("/model", "Enter");
    await endsWith(/→ small +now\n {2}large\n {2}larger/);
    press("Down", "Enter");
    await endsWith(/The model is large now\.\n>/);
    // What is typed in full is not completed.
    press("/model larg");
    await endsWith(/larger/);
    press("Enter");
    await endsWith(/! .*"larg".*\n>/);
    expect(rows().at(-1)).toContain("fake · large ·");
    await send("again");
    const models = (await world.gangway("log", "s", "--json")).of("run.started").map(({ model }) => model);
    expect([models, prompts()[0], title().includes("pwned")]).toEqual([
      ["small", "large"],
      [{ type: "text", text: "/review" }],
      false,
    ]);
  });

  test("/agent hands the conversation over", async () => {
    const world = new World().scripted(agentWith());
    const config = world.read(".gangway/config.toml") ?? "";
    world.write(
      ".gangway/config.toml",
      config + config.slice(config.indexOf("[agents.fake]")).replace("fake", "other"),
    );
    const { press, endsWith, rows } = await conversationIn(world, "gangway run fake --session s");
    press("-l", "remember 42\r");
    await endsWith(/completed.*\n>/);
    press("-l", "/agent nobody\r/agent other\rgo on\r");
    await endsWith(/! .*nobody(.*\n)+The agent is other now\.\n(.*\n)+completed.*\n>/);
    expect(rows().at(-1)).toMatch(/^ {2}other · /);
    expect(JSON.stringify(world.received("session/prompt").at(-1))).toContain("remember 42");
  });

  test("! runs in the draft's sandbox, the agent hears of it, Esc stops it, and /apply takes its work", async () => {
    const world = new World().scripted({ ...agentWith(), log: "/dev/null" }, { sandbox: "namespace" });
    world.write("secret", "not for the sandbox");
    const mount = `--mount ${join(import.meta.dirname, "../support")}`;
    const { press, endsWith, said, title } = await conversationIn(
      world,
      `gangway run fake --session s --draft ${mount}`,
    );
    press("-l", `!echo made > made; printf '\\033]0;pwned\\007'; cat ${world.home}/secret\r`);
    await endsWith(/No such file.*\n✗ The command exited with 1\.\n>/);
    press("-l", "!echo start''ed; sleep 1000\r");
    await endsWith(/started\n.*Esc stops\n>/);
    press("Escape");
    await endsWith(/was stopped\.\n>/);
    expect([world.read("project/made"), title().includes("pwned")]).toEqual([undefined, false]);
    expect(world.processes().filter(({ command }) => command.includes("sleep"))).toEqual([]);
    press("-l", "why?\r");
    await endsWith(/completed.*\n>/);
    expect(JSON.stringify((await world.gangway("log", "s", "--json")).of("input")[0].content)).toContain(
      "No such file",
    );
    press("-l", "/apply\r");
    await endsWith(/Applied:\n +A made.*\n.*\n>/);
    expect([world.read("project/made"), said().includes("not for the sandbox")]).toEqual(["made\n", false]);
  });
});

describe("beside the screen", () => {
  test.each([
    ["", /^echo 3\n$/],
    ["--json", /^(\{.*\}\n)+$/],
  ])("a conversation with %j gives a file what a single run does", async (flag, expected) => {
    const world = new World().scripted(agentWith());
    const { press, shows } = terminal(world, `gangway run fake ${flag} > ../out`);
    await shows(">");
    press("one", "Enter", "C-d");
    await shows("exit 0");
    expect(world.read("out")).toMatch(expected);
  });

  test("a single run rings at its end, and loads no terminal library", async () => {
    const world = new World({ ownCodeCache: true }).scripted();
    const { shows, hasRung } = terminal(world, `gangway run fake 'say("hi")'`);
    await shows("exit 0");
    const compiled = world.read(".gangway/code-cache/run")?.match(/\{"stamp".*/)?.[0] ?? "";
    expect([hasRung(), compiled.includes("run-command"), compiled.includes("converse")]).toEqual([true, true, false]);
  });

  test("--image and @ attach an image, but piped text names none", async () => {
    const world = new World().scripted(agentWith());
    world.write("project/a.png", PNG);
    world.write("project/text.png", "no image");
    await world.play("compare @a.png, please", "--image", world.write("b", PNG));
    const piped = world.start("run", "fake", "review", "-");
    piped.child.stdin.end("@a.png");
    await piped.done;
    const attached = world.received("session/prompt").map(({ params }) => params.prompt.slice(1));
    expect(attached).toEqual([[IMAGE, IMAGE], []]);
    for (const [name = "", why] of [
      ["text.png", "is no PNG"],
      ["gone.png", "does not exist"],
      [".", "is not a file"],
    ])
      expect(await world.play("x", "--image", name)).toMatchObject({ code: 2, stderr: expect.stringContaining(why) });
  });
});
