// A model that plays fixed answers, so that the demo needs no account.
import { LLMock } from "@copilotkit/aimock";

// Relative, so that it works in any copy of the project.
const FILE = "average.mjs";
const CHECK = { command: "node check.mjs", description: "Run the test" };

const step = (content, name, input) => ({ content, toolCalls: [{ name, arguments: JSON.stringify(input) }] });

// A script has no tokenizer, so it counts a token for every four characters that it is sent and that it answers.
const tokensIn = (value) => Math.ceil(JSON.stringify(value).length / 4);

/** `careful` mends the sample project, and `hasty` only thinks so. */
export async function startModel() {
  const edit = (content, divisor) =>
    step(content, "Edit", { file_path: FILE, old_string: "(numbers.length + 1)", new_string: divisor });
  const read = step("I will read the code.", "Read", { file_path: FILE });
  const scripts = {
    careful: [
      step("I will run the test first.", "Bash", CHECK),
      read,
      edit("The total is divided by one too many.", "numbers.length"),
      step("Now the test again.", "Bash", CHECK),
    ],
    hasty: [read, edit("It should be one less.", "(numbers.length - 1)")],
  };
  const answer = ({ model, messages, tools = [] }) => {
    // Each prompt plays the script from its start.
    const turn = messages.slice(messages.findLastIndex((one) => one.role === "assistant" && !one.tool_calls) + 1);
    const results = turn.filter(({ role }) => role === "tool").map(({ content }) => JSON.stringify(content));
    const passed = results.at(-1)?.includes("pass: the average");
    const next = passed
      ? { content: "The test passes." }
      : (scripts[model]?.[results.length] ?? { content: "That should do." });
    const said = tools.length > 0 ? next : { content: "Fix the failing test" };
    return { ...said, usage: { input_tokens: tokensIn([messages, tools]), output_tokens: tokensIn(said) } };
  };
  const mock = new LLMock({ port: 0, host: "127.0.0.1", latency: 15, logLevel: "silent" });
  mock.addFixture({ match: { predicate: () => true }, response: answer });
  return { url: await mock.start(), stop: () => mock.stop() };
}
