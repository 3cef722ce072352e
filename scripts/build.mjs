// Bundles the command and the library. Loading the libraries file by file would take longer than a whole short run.
import { chmodSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const { version, dependencies } = JSON.parse(readFileSync("package.json", "utf8"));

rmSync("dist", { recursive: true, force: true });
const { metafile } = await build({
  entryPoints: {
    cli: "src/cli/main.ts",
    grok: "src/cli/grok.ts",
    index: "src/service/index.ts",
    reaper: "src/sandbox/reaper.ts",
  },
  outdir: "dist",
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20",
  mainFields: ["module", "main"],
  external: Object.keys(dependencies),
  define: { GANGWAY_VERSION: JSON.stringify(version) },
  // Bundled CommonJS libraries call `require` for Node's own modules.
  banner: { js: 'import { createRequire } from "node:module"; const require = createRequire(import.meta.url);' },
  metafile: true,
  logLevel: "warning",
});
// Containers run this one with `node -e`, so it is a single small script.
await build({
  entryPoints: ["src/sandbox/helper/main.ts"],
  outfile: "dist/helper.cjs",
  bundle: true,
  minify: true,
  platform: "node",
  target: "node20",
  logLevel: "warning",
});
chmodSync("dist/cli.js", 0o755);

const bundled = new Set(
  Object.keys(metafile.inputs).flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []),
);
const licences = [...bundled].sort().map((folder) => {
  const { name, license } = JSON.parse(readFileSync(`${folder}/package.json`, "utf8"));
  const file = readdirSync(folder).find((entry) => /^licen[cs]e/i.test(entry));
  return `# ${name}\n\n${file ? readFileSync(`${folder}/${file}`, "utf8") : license}\n`;
});
writeFileSync("dist/THIRD-PARTY-LICENSES.md", licences.join("\n"));
