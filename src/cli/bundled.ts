import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";
import { Script } from "node:vm";

const BUNDLE = fileURLToPath(new URL("../bundled/program.cjs", import.meta.url));
export const BYTECODE = `${BUNDLE}.v8`;

/**
 * The program as scripts/bundle-hook.mjs builds it, with the bytecode of a run on that machine. V8
 * compiles the source afresh if the bytecode is from another version.
 */
export function loadBundled(): { program: typeof import("./program.js"); script: Script } {
  const source = `(function (exports, require, __filename, __dirname, importModule) {${readFileSync(BUNDLE, "utf8")}\n})`;
  const cachedData = existsSync(BYTECODE) ? readFileSync(BYTECODE) : undefined;
  const script = new Script(source, { filename: BUNDLE, cachedData });
  const program = {} as typeof import("./program.js");
  const importModule = (specifier: string): Promise<unknown> => import(specifier);
  script.runInThisContext()(program, createRequire(BUNDLE), BUNDLE, dirname(BUNDLE), importModule);
  return { program, script };
}
