// Bundles the command, the library and the console. Loading libraries file by file would take longer than a short run.
// The bundle for Node is CommonJS, which Node starts sooner, and whose compiled code can be kept: see src/cli/code-cache.ts.
import { chmodSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { build } from "rolldown";
import { build as buildConsole } from "vite";
import { writeThirdParty } from "./third-party.mjs";

const { version, dependencies } = JSON.parse(readFileSync("package.json", "utf8"));

function bundle(input, output = {}) {
  return build({
    input,
    platform: "node",
    external: Object.keys(dependencies),
    resolve: { mainFields: ["module", "main"] },
    transform: { target: "node20", define: { GANGWAY_VERSION: JSON.stringify(version) } },
    output: { dir: "dist", format: "cjs", strict: true, dynamicImportInCjs: false, comments: false, ...output },
  });
}

rmSync("dist", { recursive: true, force: true });
const bundles = await Promise.all([
  bundle({
    main: "src/cli/main.ts",
    "grok-main": "src/cli/grok-main.ts",
    index: "src/fronts/library/index.ts",
    reaper: "src/sandbox/reaper.ts",
    fence: "src/sandbox/fence.ts",
  }),
  // These two only load a main file. Built apart, they share none of its larger files.
  bundle({ cli: "src/cli/start.ts" }),
  bundle({ grok: "src/cli/grok.ts" }),
  // Containers run this one with `node -e`, so it is a single small script.
  bundle("src/sandbox/helper/main.ts", { entryFileNames: "helper.cjs", minify: true }),
  buildConsole({ root: "console" }),
]);
writeFileSync("dist/package.json", '{ "type": "commonjs" }\n');
chmodSync("dist/cli.js", 0o755);
writeThirdParty(bundles.flatMap(({ output }) => output.flatMap((file) => file.moduleIds ?? [])));
