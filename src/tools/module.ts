import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { listIn } from "../base/module.js";
import type { Source } from "../base/source.js";
import type { Tool } from "../gate/tool.js";
import { isolated } from "./isolate.js";

/** The tools that the module at `path` exports. `entry` is where it is named. */
export async function moduleTools(
  entry: Source,
  path: string,
  isolate: boolean,
): Promise<Source[]> {
  const url = pathToFileURL(resolve(path)).href;
  return (await listIn(entry, path, "tool")).map(({ value, problem }, index) => ({
    value:
      (Object(value).isolate ?? isolate) === true ? isolated(value as Tool, url, index) : value,
    problem,
  }));
}
