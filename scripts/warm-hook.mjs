// Answers one hook event from stdin, and saves the bytecode of every function that took part.
import { writeFileSync } from "node:fs";
import { BYTECODE, loadBundled } from "../dist/cli/bundled.js";

const { program, script } = loadBundled();
process.exitCode = await program.main(process.argv.slice(2));
writeFileSync(BYTECODE, script.createCachedData());
