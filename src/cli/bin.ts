#!/usr/bin/env node
type Program = typeof import("./program.js");

// A reader that leaves, as `head` does, must not end a run in the middle of a call.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

async function load(): Promise<Program> {
  // A coding agent starts this command twice for every call.
  if (process.argv[2] === "hook") return (await import("./bundled.js")).loadBundled().program;
  // Node 24 lets short-lived garbage fill 128 MB, for a speed that waiting on a model has no use for.
  (await import("node:v8")).setFlagsFromString("--semi-space-growth-factor=1");
  return import("./program.js");
}

// A tool that was given up on may still hold a timer or a socket open.
process.exit(await (await load()).main(process.argv.slice(2)));
