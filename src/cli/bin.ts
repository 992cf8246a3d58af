#!/usr/bin/env node
import { setFlagsFromString } from "node:v8";
import { main } from "./program.js";
import { flush } from "./terminal.js";

// Node 24 lets short-lived garbage fill 128 MB, for a speed that waiting on a model has no use for.
setFlagsFromString("--semi-space-growth-factor=1");

// A reader that leaves, as `head` does, must not end a run in the middle of a call.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

const exitCode = await main(process.argv.slice(2));
await flush();
// A tool that was given up on may still hold a timer or a socket open.
process.exit(exitCode);
