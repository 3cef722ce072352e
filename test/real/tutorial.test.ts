import { cpSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { startModel } from "../../demo/model.mjs";
import { terminal } from "../support/terminal.ts";
import { ROOT, World } from "../support/world.ts";

/** A shown line that waits for the reader: the question, and what is typed after it. */
const QUESTION = /^(.*\?(?: \[.*\]:)?|>)(?: (.*))?$/;

function stepsOf(page: string) {
  const blocks = [...page.matchAll(/^```.*\n([^`]*)^```$/gm)].map(([, block]) => block);
  const [before, ...steps] = blocks.join("").split(/^\$ /m);
  expect(before).toBe("");
  return steps.map((step) => {
    const [command = "", ...shown] = step.trimEnd().split("\n");
    return { command, shown };
  });
}

/** Matches these whole lines in their order, with any others between them. */
function patternOf(lines: string[]) {
  const patterns = lines.map((line) => line.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&").replace(/ ?… ?/g, ".*"));
  return new RegExp(patterns.map((pattern) => `^${pattern} *$`).join("[^]*"), "m");
}

/** The workspace stands for the reader's clone. It is a copy, because npm writes to what it links. */
function cloneInto(world: World) {
  for (const name of ["package.json", "dist", "demo", "scripts"])
    cpSync(join(ROOT, name), join(world.workspace, name), { recursive: true });
  for (const name of ["node_modules", ".cache"]) symlinkSync(join(ROOT, name), join(world.workspace, name));
  Object.assign(world.env, {
    PATH: `${world.home}/.local/bin:${world.env.PATH}`,
    npm_config_prefix: join(world.home, ".local"),
    npm_config_offline: "true",
    // The build is there already. See scripts/prepare.mjs.
    _PACOTE_NO_PREPARE_: "1",
  });
}

test("each command of the tutorial, typed at a terminal, gives what the page shows", async () => {
  const steps = stepsOf(readFileSync(join(ROOT, "docs/tutorial.md"), "utf8"));
  expect(steps.at(-1)?.command).toMatch(/^gangway /);

  // For the way with an account, which ends at `init`. The practice shell then has an empty home of its own.
  const model = await startModel();
  onTestFinished(model.stop);
  const world = new World().withRealAgents(["claude"]).configure({
    providers: { work: { api: "anthropic_messages", base_url: model.url, key_env: "WORK_KEY", model: "careful" } },
    agents: { claude: { provider: "work" } },
  });
  world.env.WORK_KEY = "not-a-real-key";
  cloneInto(world);

  const tty = terminal(world, "PS1='clone$ ' bash --norc");
  const all = () => tty.screen("-S", "-");
  await tty.shows("clone$");
  // The page ends by sending the reader to a fresh copy for the other guides.
  const inFreshCopy = {
    command: `cp -r "$OLDPWD/demo/project" ~/other && cd ~/other && gangway run claude "mend it" --approve all`,
    shown: ["completed · … · 1 file changed · …"],
  };
  for (const { command, shown } of [...steps, inFreshCopy, { command: "exit", shown: [] }]) {
    const start = all().length;
    const output = () => expect.poll(() => all().slice(start), { message: command, timeout: 60_000, interval: 50 });
    const type = (text: string) => tty.press("-l", text, ";", "send-keys", "Enter");
    type(command);
    for (const [at, line] of shown.entries()) {
      const [, question, answer = ""] = QUESTION.exec(line) ?? [];
      if (!question) continue;
      await output().toMatch(patternOf([...shown.slice(0, at), question]));
      type(answer);
    }
    await output().toMatch(/\n(clone|practice)\$$/);
    expect(all().slice(start), command).toMatch(patternOf(shown));
  }
  expect(world.read(".local/bin/gangway")).toBe(readFileSync(join(ROOT, "dist/cli.js"), "utf8"));
});
