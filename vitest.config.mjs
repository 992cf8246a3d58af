import { availableParallelism } from "node:os";
import { fileURLToPath } from "node:url";
import { defaultExclude, defineConfig } from "vitest/config";

const at = (path) => fileURLToPath(new URL(path, import.meta.url));
const project = (name, { suffix, exclude = [], timeout, stores = [], ...rest }) => ({
  extends: true,
  test: {
    name,
    include: [`{src,examples,test}/**/*.${suffix}`],
    exclude: [...defaultExclude, ...exclude],
    testTimeout: timeout,
    hookTimeout: timeout,
    provide: { stores, forRegistry },
    ...rest,
  },
});

// npm's test scripts build first, so they test what ships, which also loads sooner.
const isJustBuilt = /^test(:|$)/.test(process.env.npm_lifecycle_event ?? "");
const SOURCE = [
  { find: /^reins$/, replacement: at("src/index.ts") },
  {
    find: /^reins\/(strands|ai-sdk|openai-agents|langchain)$/,
    replacement: at("src/adapters/$1.ts"),
  },
  { find: /^reins\/(testing|server)$/, replacement: at("src/$1/index.ts") },
];

// Node 20 parses these certificates at each of hundreds of starts, and only a registry needs them.
const ON_LOOPBACK = { NODE_EXTRA_CA_CERTS: "" };
const forRegistry = { NODE_EXTRA_CA_CERTS: process.env.NODE_EXTRA_CA_CERTS ?? "" };

export default defineConfig({
  oxc: { include: /\.(c?ts|tsx)$/ },
  resolve: { alias: isJustBuilt ? [] : SOURCE },
  test: {
    // The default leaves a core idle, which on two cores doubles the time.
    maxWorkers: Math.max(2, availableParallelism() - 1),
    server: { deps: { external: [/\/dist\/.*\.c?js$/] } },
    unstubEnvs: true,
    restoreMocks: true,
    // A `*.stores.test.ts` file is in two projects, and runs once for each of their stores.
    projects: [
      project("unit", {
        suffix: "test.ts",
        exclude: ["**/*.{full,live}.test.ts"],
        timeout: 60_000,
        stores: ["memory", "sqlite"],
        env: ON_LOOPBACK,
      }),
      project("full", {
        suffix: "{full,stores}.test.ts",
        timeout: 600_000,
        stores: ["postgres", "server"],
        env: ON_LOOPBACK,
      }),
      // A local server has one cache, which tests side by side would take from each other.
      project("live", { suffix: "live.test.ts", timeout: 900_000, fileParallelism: false }),
    ],
  },
});
