#!/usr/bin/env node
import { main } from "./program.js";
import { flush } from "./terminal.js";

// A reader that leaves, as `head` does, must not end a run in the middle of a call.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

const exitCode = await main(process.argv.slice(2));
await flush();
// A tool that was given up on may still hold a timer or a socket open.
process.exit(exitCode);
