import { createRequire } from "node:module";
import react from "@vitejs/plugin-react";
import { defineConfig } from "vite";

const ENTITIES = "decode-named-character-reference";

export default defineConfig({
  plugins: [react()],
  logLevel: "warn",
  // Its build for browsers writes to innerHTML, which the page's policy forbids.
  resolve: { alias: { [ENTITIES]: createRequire(import.meta.url).resolve(ENTITIES) } },
  // For hot reloading, run `npx vite console` beside `gangway serve`.
  server: { proxy: { "/api": { target: "http://127.0.0.1:7878", changeOrigin: false } } },
  build: {
    outDir: "../dist/console",
    emptyOutDir: true,
    assetsInlineLimit: 0,
    cssTarget: ["chrome123", "firefox120", "safari17.5"],
    reportCompressedSize: false,
    chunkSizeWarningLimit: 1024,
  },
});
