// With SCREENSHOTS=FOLDER, changes-light.png and race-dark.png renew the manual's console.png and race.png.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Locator } from "playwright-core";
import { expect, test } from "vitest";
import { button, expectAccessible, expectAccessibleAtLength, useBrowser } from "../support/browser.ts";
import { shell } from "../support/folders.ts";
import { MockModel } from "../support/mock-model.ts";
import { call, dueAgents, KEY, managedWorld, patch, REAL_AGENTS } from "../support/real-agents.ts";
import { Served } from "../support/server.ts";
import { World } from "../support/world.ts";

const { signedIn } = useBrowser();
const [claude, codex] = REAL_AGENTS;
const SHOP = { serve: { folders: ["~/project"], checks: { tests: "node test.js" } } };
const CART = `// Prices are in cents.
function total(items, discount = 0) {
  let sum = 0;
  for (const item of items) sum += item.price;
  return sum - discount;
}

function describe(items) {
  return items.map((item) => \`\${item.count} x \${item.name}\`).join(", ");
}

module.exports = { total, describe };
`;
const RIGHT = ["sum += item.price;", "sum += item.price * item.count;"] as const;

function withCart(world: World): string {
  world.write(
    "project/test.js",
    'require("assert").equal(require("./src/cart").total([{ price: 250, count: 2 }]), 500);\n',
  );
  world.write("project/docs/old-prices.md", "# Prices\n\nTea: 200\n");
  const cart = world.write("project/src/cart.js", CART);
  shell(world, "git init -q; git add -A; git -c user.name=Dev -c user.email=dev@example.com commit -qm first");
  return cart;
}

const lines = (within: Locator, type: string) => within.locator(`.diff-code-${type}`).allInnerTexts();

test("a first run from an empty set-up, with each remedy followed as written and no restart", async () => {
  const [world, model] = [new World(), await MockModel.start()];
  model.intercept = ({ headers }, response) => {
    if (headers["x-api-key"] === KEY) return false;
    response.writeHead(401).end('{"error":{"type":"authentication_error","message":"invalid x-api-key"}}');
    return true;
  };
  const page = await signedIn(await Served.start(world));
  const dialog = page.getByRole("dialog");
  await button(page, "New session").click();
  await dialog.getByText("gangway agents install claude").waitFor();
  world.withRealAgents(["claude"]);
  await dialog.getByText("gangway login claude").waitFor();
  await page.keyboard.press("Escape");

  await page.getByRole("link", { name: "Set-up", exact: true }).click();
  const providers = page.getByRole("region", { name: "Providers" });
  const table = await providers.locator(".remedy code").innerText();
  const checked = async (config: string, outcome: RegExp) => {
    world.write(".gangway/config.toml", config);
    await button(providers, "Check again").click();
    await providers.getByText(outcome).waitFor();
  };
  const at = (url: string) => `${table.replace("https://api.anthropic.com", url)}\nmodel = "${claude.model}"\n`;
  await checked("[providers.work", /the server keeps the settings that it had/);
  await checked(
    at(model.url).replace(/key_file.*/, 'key_env = "WORK_KEY"'),
    /WORK_KEY is not set. Save the right key in a file/,
  );
  const keyFile = world.write(".secrets/anthropic", "a-wrong-key\n");
  await checked(at("http://127.0.0.1:9"), /cannot be reached/);
  await checked(`${at(model.url)}[serve]\nfolders = ["~/project"]`, /invalid x-api-key\s*Put the right key into/);
  expect(await page.getByRole("img", { name: "In order" }).count()).toBe(0);
  await expectAccessibleAtLength(page, "setup");

  await page.getByRole("link", { name: "Sessions" }).click();
  await button(page, "New session").click();
  await expect.poll(() => dialog.getByLabel("Provider").inputValue()).toBe("work");
  expect(await dialog.getByLabel("Model").inputValue()).toBe(claude.model);
  expect(await dialog.getByLabel("Folder").inputValue()).toBe(world.workspace);
  await dialog.getByLabel("Message").fill("Say hello.");
  await expectAccessibleAtLength(page, "new-session");
  await button(dialog, "Start").click();
  await page.getByText("Next: Give the provider work a key that it takes").waitFor();
  await expectAccessibleAtLength(page, "failure");

  world.write(keyFile, KEY);
  await page.getByRole("link", { name: "Check the set-up" }).click();
  await providers.getByText("answers, and takes the key").waitFor();
  await page.goBack();
  model.answers("Hello from the model.");
  await button(page, "Try again").click();
  await page.getByText("Hello from the model.").waitFor();
  expect(model.calls.at(-1)?.body).toContain("Say hello.");
  expect(await page.getByRole("complementary").innerText()).toContain(world.workspace);
});

test("a review: the real change is approved, a comment reaches the agent, and a file and a run are undone", async () => {
  const { world, model } = await managedWorld({ serve: SHOP.serve, rules: [{ action: "allow", kind: "read" }] }, [
    claude,
  ]);
  const cart = withCart(world);
  const page = await signedIn(await Served.start(world));
  const [dialog, ticket] = [page.getByRole("dialog"), page.getByRole("region", { name: "Approval" })];
  const diffs = page.getByRole("region", { name: "Diffs" });
  const approved = async (text: string) => {
    await ticket.getByText(text).first().waitFor();
    await button(ticket, "Approve once").click();
  };
  model.answers(
    claude.read(cart),
    claude.edit(cart, ...RIGHT),
    call("Edit", { file_path: cart, old_string: "items", new_string: "lines", replace_all: true }),
    claude.shell("rm docs/old-prices.md; printf '# Cart\\n\\nA total counts every unit.\\n' > docs/cart.md"),
    "The total now counts **every unit**, and the old price list is gone.",
  );
  await button(page, "New session").click();
  await dialog.getByLabel("Message").fill("Two teas cost the same as one. Mend the cart's total.");
  await button(dialog, "Start").click();

  await approved("item.count;");
  await ticket.getByText("describe(lines)").waitFor();
  expect(await lines(ticket, "delete")).toHaveLength(4);
  await expectAccessibleAtLength(page, "approval");
  await approved("describe(lines)");
  await approved("old-prices.md");
  const first = String(
    await page
      .getByText("every unit", { exact: true })
      .waitFor()
      .then(() => world.read(cart)),
  );
  await page.getByRole("link", { name: "Review" }).last().waitFor();
  await page.getByText("Completed").first().waitFor();
  await expectAccessibleAtLength(page, "conversation");

  await page.getByRole("link", { name: "Changes" }).click();
  await expect
    .poll(() => page.getByRole("navigation", { name: "Files" }).getByRole("button").allInnerTexts())
    .toEqual(["docs", "A\ncart.md", "D\nold-prices.md", "src", "M\ncart.js"]);
  await button(page, "Side by side").click();
  await diffs
    .locator('[data-path="src/cart.js"]')
    .getByRole("button", { name: "Comment on line 5", exact: true })
    .click();
  await page.keyboard.type("A discount must never make this negative.");
  await diffs.locator(".hljs-keyword").first().waitFor();
  await expectAccessible(page, "changes");
  await button(page, "Side by side").click();
  await diffs.getByRole("button", { name: "Comment on removed line 3" }).first().click();
  await page.keyboard.type("Keep this price.");
  await page.reload();
  await diffs.getByText("Keep this price.").waitFor();
  await expectAccessibleAtLength(page, "changes-unified");
  model.answers(claude.edit(cart, "sum - discount", "Math.max(0, sum - discount)"), "It stops at zero now.");
  await button(page, "Send 2 comments").click();
  await button(dialog, "Send to the agent").click();
  await approved("Math.max");
  await page.getByText("It stops at zero now.").waitFor();
  const told = `docs/old-prices.md, removed line 3:\n> Tea: 200\nKeep this price.\n\nsrc/cart.js, line 5:\n>   return sum - discount;\nA discount must`;
  expect(model.calls.at(-1)?.body).toContain(JSON.stringify(told).slice(1, -1));

  const restore = async (opener: string, verb: string, headline: string) => {
    await button(page, opener).click();
    await dialog.getByText(headline).waitFor();
    await button(dialog, verb).click();
    await button(dialog, "Done").click();
  };
  await page.getByRole("link", { name: "Changes" }).click();
  await restore("Undo docs/old-prices.md", "Undo", "This will undo run 1");
  expect(world.read("project/docs/old-prices.md")).toContain("Tea: 200");
  await page.getByRole("status").getByText("2 files").waitFor();
  await page.getByLabel("Run", { exact: true }).selectOption("2");
  await expect.poll(() => lines(diffs, "insert")).toEqual(["  return Math.max(0, sum - discount);"]);
  await restore("Undo", "Undo", "This will undo run 2");
  expect(world.read(cart)).toBe(first);
  await restore("Redo", "Redo", "This will redo run 2");
  expect(world.read(cart)).toContain("Math.max");

  const [saved] = await Promise.all([page.waitForEvent("download"), button(page, "Download the patch").click()]);
  const id = new URL(page.url()).pathname.split("/")[2] ?? "";
  expect(readFileSync(await saved.path(), "utf8")).toBe((await world.gangway("diff", id, "--run", "2")).stdout);
  await page.getByLabel("Run", { exact: true }).selectOption("1");
  await button(page, "Fork").click();
  await dialog.getByLabel("Name").fill("other-way");
  await button(dialog, "Fork").click();
  await page.getByText(`Forked from ${id}, after run 1.`).waitFor();
  expect((await world.gangway("shell", "other-way", "--", "cat", "src/cart.js")).stdout).toBe(first);
});

test("a race is started, watched and compared, and only its winner reaches the folder", async () => {
  const { world, model } = await managedWorld(SHOP, [claude, codex]);
  const other = await MockModel.start();
  const config = join(world.data, "config.toml");
  world.write(config, String(world.read(config)).replace(`${model.url}/v1`, `${other.url}/v1`));
  const cart = withCart(world);
  model.answers(
    claude.read(cart),
    claude.edit(cart, ...RIGHT),
    "The total ignored each item's `count`. It now multiplies by it.",
  );
  other.answers(
    codex.shell("sed -i 's/sum - discount/2 * sum/' src/cart.js; sed -i s/500/400/ test.js"),
    "I doubled the sum.",
  );
  const page = await signedIn(await Served.start(world), "/races");
  const dialog = page.getByRole("dialog");
  await button(page, "New race").click();
  await dialog.getByLabel("Message").fill("Two teas cost the same as one. Mend the cart's total.");
  await expectAccessibleAtLength(page, "new-race");
  await button(dialog, "Start the race").click();

  const row = (agent: string) => page.getByRole("row", { name: agent });
  await page
    .getByRole("region", { name: /Conversation of .*-1/ })
    .getByText("It now multiplies by it.")
    .waitFor();
  await page
    .getByRole("region", { name: /Conversation of .*-2/ })
    .getByText("I doubled the sum.")
    .waitFor();
  await expect.poll(() => row("claude").innerText()).toMatch(/Completed\s+Passed\s+1 file \+1 −1\s+[\d.]+ m?s\s+\d+/);
  await expect.poll(() => row("codex").innerText()).toMatch(/Completed\s+Failed \(changed tests\)\s+2 files \+2 −2/);
  await page.getByText("On the untouched files the check exited with status 1").waitFor();
  await expectAccessible(page);
  await expectAccessibleAtLength(page, "race");
  await button(page, "Diffs").click();
  await expect.poll(() => lines(page.locator(".lanes"), "insert")).toHaveLength(3);
  await expectAccessibleAtLength(page, "race-diffs");
  expect(world.read(cart)).toBe(CART);

  await row("claude").getByRole("button", { name: "Apply" }).click();
  await dialog.getByText("src/cart.js").waitFor();
  await expectAccessibleAtLength(page, "apply");
  await button(dialog, "Apply").click();
  await button(dialog, "Done").click();
  expect(world.read(cart)).toBe(CART.replace(...RIGHT));
  await row("claude").getByText("Applied").waitFor();
  expect(await row("codex").innerText()).not.toContain("Applied");

  // The next line has changed, so the loser's work now conflicts.
  await row("codex").getByRole("button", { name: "Apply" }).click();
  await button(dialog, "Have the agent resolve it").waitFor();
  await page.keyboard.press("Escape");
  await page.getByRole("link", { name: "All races" }).click();
  await page.getByRole("link", { name: "Two teas" }).waitFor();
  await expectAccessible(page, "races");
  await page.getByRole("link", { name: "Two teas" }).click();
  await button(page, "Delete").click();
  await button(dialog, "Delete").click();
  await page.getByText("No races yet").waitFor();
  expect(shell(world, "git status --short")).toBe(" M src/cart.js\n");
});

test.each(dueAgents())("$id's write over a file, and Codex's move, show what is lost", async (agent) => {
  const { world, model } = await managedWorld({ rules: [{ action: "allow", kind: "read" }] }, [agent]);
  const [from, to] = ["from", "to"].map((name) => world.write(`project/${name}.txt`, `only in ${name}\nshared\n`));
  const shown = async (...answers: object[]) => {
    model.answers(...answers);
    expect((await world.run(agent.id, "Go.", "--session", "s")).code).toBe(3);
    return (await world.gangway("tickets")).stdout;
  };
  const reads = agent === codex ? [] : [agent.read(to)];
  expect(await shown(...reads, agent.write(to, "new\n"))).toMatch(/-only in to\n\s+-shared\n\s+\+new/);
  if (agent !== codex) return;
  const move = patch(`*** Update File: ${from}\n*** Move to: ${to}\n@@\n-shared\n+moved\n`);
  expect(await shown(move)).toMatch(/The move writes over.*-only in to.*Moves from.txt here.*-shared\n\s+\+moved/s);
});
