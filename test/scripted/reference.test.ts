// `npm run generate` runs this with --update, which rewrites the files that are compared here.
import { expect, test } from "vitest";
import * as z from "zod";
import { program } from "../../src/cli/program.ts";
import { foldersFor } from "../../src/config/folders.ts";
import { loadConfig } from "../../src/config/load.ts";
import { configSchema } from "../../src/config/schema.ts";
import { commandBlocks, pageWith, settingBlocks } from "../support/reference.ts";
import { type Json, World } from "../support/world.ts";

const schema: Json = {
  ...z.toJSONSchema(configSchema, { target: "draft-7", io: "input" }),
  title: "Gangway's config.toml",
};

test.each([
  ["docs/commands.md", () => commandBlocks(program)],
  ["docs/configuration.md", () => settingBlocks(schema)],
])("%s is what npm run generate writes", async (file, blocks) => {
  await expect(pageWith(file, blocks())).toMatchFileSnapshot(`../../${file}`);
});

test("config.schema.json is what npm run generate writes", async () => {
  await expect(`${JSON.stringify(schema, undefined, 2)}\n`).toMatchFileSnapshot("../../config.schema.json");
});

test("the defaults that the manual gives are those that apply", () => {
  const defaultsOf = ({ properties }: Json): Json =>
    Object.fromEntries(
      Object.entries<Json>(properties).flatMap(([key, setting]) =>
        setting.properties ? [[key, defaultsOf(setting)]] : "default" in setting ? [[key, setting.default]] : [],
      ),
    );
  const world = new World();
  const loaded = (settings: Json) => {
    const { text, catalog, ...config } = loadConfig(foldersFor(world.configure(settings).env));
    return config;
  };
  const defaults = defaultsOf(schema);
  expect(defaults).toMatchObject({ idle_seconds: 300, serve: { max_agents: 16 } });
  expect(loaded(defaults)).toEqual(loaded({}));
  expect(loaded({ ...defaults, idle_seconds: 1 })).not.toEqual(loaded({}));
});
