import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const at = (path) => fileURLToPath(new URL(path, import.meta.url));
const project = (name, include, exclude, testTimeout) => ({
  extends: true,
  test: {
    name,
    include: [`{src,examples,test}/**/${include}`],
    exclude,
    testTimeout,
    hookTimeout: testTimeout,
  },
});

export default defineConfig({
  resolve: {
    alias: [
      { find: /^reins$/, replacement: at("src/index.ts") },
      { find: /^reins\/testing$/, replacement: at("src/testing/index.ts") },
    ],
  },
  test: {
    unstubEnvs: true,
    restoreMocks: true,
    projects: [
      project("unit", "*.test.ts", ["**/*.{full,live}.test.ts"], 60_000),
      project("full", "*.full.test.ts", [], 600_000),
      project("live", "*.live.test.ts", [], 900_000),
    ],
  },
});
