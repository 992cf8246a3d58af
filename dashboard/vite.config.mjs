import { defineConfig } from "vite";

export default defineConfig({
  build: {
    outDir: "../dist/dashboard",
    emptyOutDir: true,
    reportCompressedSize: false,
    chunkSizeWarningLimit: 1000,
    license: { fileName: "LICENSES.md" },
    // The libraries mark their files "use client", which means nothing without a server renderer.
    rolldownOptions: { checks: { moduleLevelDirective: false, pluginTimings: false } },
  },
});
