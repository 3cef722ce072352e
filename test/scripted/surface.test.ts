import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { Ajv } from "ajv";
import { parse } from "smol-toml";
import { expect, onTestFinished, test } from "vitest";
import { createApp } from "../../src/server/app.ts";
import { openMonitored } from "../../src/server/monitor.ts";
import { Sessions } from "../../src/sessions/sessions.ts";
import { contentsOf, makeSample, sampleSettings } from "../support/sample.ts";
import { type Json, ROOT, World } from "../support/world.ts";

// reference.test.ts holds this file to the code.
const schema: Json = JSON.parse(readFileSync(join(ROOT, "config.schema.json"), "utf8"));

/**
 * A program that follows the docs keeps working. A name may go only where users gain, with its upgrade step in
 * CHANGELOG.md, and then its line goes too: no code is kept only for old programs.
 */
function expectSurface(part: string, found: string[]) {
  const recorded = readFileSync(join(ROOT, `test/fixtures/surface/${part}.txt`), "utf8")
    .split("\n")
    .slice(0, -1);
  const gone = recorded.filter((one) => !found.includes(one));
  const unrecorded = [...new Set(found)].filter((one) => !recorded.includes(one)).sort();
  expect({ gone, unrecorded }).toEqual({ gone: [], unrecorded: [] });
}

test("the library's exports and their members", async () => {
  const types = readFileSync(join(ROOT, "dist/types/fronts/library/index.d.ts"), "utf8");
  const request = readFileSync(join(ROOT, "dist/types/core/request.d.ts"), "utf8");
  const members = [...(types + request).matchAll(/^export interface (\w+) \{$(.*?)^\}/gms)].flatMap(([, name, body]) =>
    [...(body ?? "").matchAll(/^ {4}(?:readonly )?(\w+)/gm)].map(([, member]) => `${name}.${member}`),
  );
  const named = /^export type \{ (.*) \}/m.exec(types)?.[1]?.split(", ") ?? [];
  expectSurface("library", [...Object.keys(await import("../../src/fronts/library/index.ts")), ...named, ...members]);
});

test("the commands and their flags", async () => {
  const world = new World();
  const walk = async (path: string[]): Promise<string[]> => {
    const { stdout: help } = await world.gangway(...path, "--help");
    const [usage = "", commands = ""] = help.split(/(?<=^ {2}-h, --help .*\n)/m);
    const found = [[], ...[...usage.matchAll(/^ {2}(?:-\w, )?(--(?!help)[\w-]+)/gm)].map(([, flag]) => [flag])];
    const lines = found.map((flag) => ["gangway", ...path, ...flag].join(" "));
    for (const [, name = ""] of commands.matchAll(/^ {2}(?!help)(\w+)/gm)) lines.push(...(await walk([...path, name])));
    return lines;
  };
  expectSurface("commands", await walk([]));
});

test("the config's keys", () => {
  const keys = ({ properties = {}, additionalProperties, items }: Json, path: string[]): string[] => [
    ...Object.entries(properties).flatMap(([key, inner]) => [[...path, key].join("."), ...keys(inner, [...path, key])]),
    ...[additionalProperties, items].flatMap((inner) => (inner?.properties ? keys(inner, [...path, "*"]) : [])),
  ];
  expectSurface("config", keys(schema, []));
});

test("the routes", async () => {
  const all = await Sessions.open(new World().env);
  const { streams, metrics, log } = await openMonitored(all, "both");
  onTestFinished(() => all.drain(AbortSignal.abort()).then(() => all.close()));
  const routes = createApp(all, streams, metrics, log).routes.filter(({ path }) => path !== "/*");
  expectSurface(
    "routes",
    routes.map(({ method, path }) => `${method} ${path}`),
  );
});

test("the events and their fields", async () => {
  const world = new World().configure(sampleSettings());
  await makeSample(world);
  const events = Object.entries(await contentsOf(world)).flatMap(([command, all]) => (/^log/.test(command) ? all : []));
  const fields = events.flatMap(({ seq, session, run, at, type, ...rest }) => {
    expect([seq, session, run, at]).not.toContain(undefined);
    return Object.keys(rest).map((field) => `${type}: ${field}`);
  });
  expectSurface("events", fields);
});

test("config.schema.json takes the manual's examples", () => {
  const accepts = new Ajv({ strictTuples: false }).compile(schema);
  const manual = readdirSync(join(ROOT, "docs"))
    .filter((name) => name.endsWith(".md"))
    .map((name) => readFileSync(join(ROOT, "docs", name), "utf8"));
  const examples = [...manual.join("").matchAll(/^```toml\n(.*?)^```/gms)].map(([, text = ""]) => text);
  expect(examples.length).toBeGreaterThan(5);
  expect(examples.filter((text) => !accepts(parse(text)))).toEqual([]);
  expect(
    ['sandbx = "local"', 'sandbox = "jail"', "[serve]\nmax_agents = 0"].filter((text) => accepts(parse(text))),
  ).toEqual([]);
});
