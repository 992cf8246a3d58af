import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { folder, ROOT, reins } from "./support.js";

const TASK = 'Read the file "cart.mjs", then fix the bug in it.';

/** The example changes its own workspace, so each test has a copy. */
export function copyOfFixer(env = {}) {
  const cwd = folder();
  cpSync(join(ROOT, "examples/fixer"), cwd, { recursive: true });
  return {
    run: (...flags) => reins(["run", "agent.yaml", TASK, "--json", ...flags], { cwd, env }),
    read: (path) => readFileSync(join(cwd, "workspace", path), "utf8"),
  };
}
