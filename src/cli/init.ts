import { cpSync, existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { messageOf, ReinsError } from "../base/errors.js";
import type { Invocation } from "./invocation.js";
import { quoted } from "./terminal.js";

const STARTER = fileURLToPath(new URL("../../starter", import.meta.url));
/** The request that the starter's recording answers. */
const TASK = "Give a discount of 50 percent on order A-1001";

export async function init({ terminal }: Invocation, folder = "."): Promise<number> {
  const files = readdirSync(STARTER).map((name) => join(folder, name));
  const taken = files.filter((file) => existsSync(file));
  if (taken.length > 0) {
    throw new ReinsError(
      "conflict",
      `Nothing was written, so as not to replace ${taken.join(", ")}. Name an empty folder: reins init FOLDER`,
    );
  }
  try {
    cpSync(STARTER, folder, { recursive: true, force: false });
  } catch (error) {
    throw new ReinsError(
      "invalid",
      `Cannot write to ${folder}: ${messageOf(error)}. Name another folder.`,
    );
  }
  const [agent, controls] = ["agent.yaml", "controls.yaml"].map((name) =>
    quoted(join(folder, name)),
  );
  const next = [`npx reins run ${agent} "${TASK}"`, `npx reins check ${controls} --agent ${agent}`];
  terminal.result({ files, next }, () =>
    terminal.say(`Wrote ${files.join(", ")}. Try:\n\n  ${next.join("\n  ")}`),
  );
  return 0;
}
