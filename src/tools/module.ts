import { statSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { invalid, messageOf, type Problem } from "../base/errors.js";
import { formatPath, type Source, whyUnreadable } from "../base/source.js";
import { sentence } from "../base/words.js";
import { isolated } from "./isolate.js";

/** The tools that the module at `path` exports. `entry` is where it is named. */
export async function moduleTools(
  entry: Source,
  path: string,
  isolate: boolean,
): Promise<Source[]> {
  const blame = (message: string): Problem => entry.problem(["module"], message);
  try {
    statSync(path);
  } catch (error) {
    throw invalid([blame(`Cannot read ${path}: ${whyUnreadable(error)}`)]);
  }
  const url = pathToFileURL(resolve(path)).href;
  const { default: tools } = await import(url).catch((error: unknown) => {
    const cause = sentence(`${path} does not load: ${messageOf(error)}`);
    throw invalid([blame(`${cause} Run it with node to see where.`)]);
  });
  if (!Array.isArray(tools)) {
    throw invalid([
      blame(`${path} must export a list of tools. End it with "export default [ ... ]".`),
    ]);
  }
  return tools.map((value, index) => ({
    value: (Object(value).isolate ?? isolate) === true ? isolated(value, url, index) : value,
    problem: (inner, message) =>
      blame(
        `${path}, tool ${Object(value).name ?? index + 1}${formatPath(inner.slice(0, -1))}: ${message}`,
      ),
  }));
}
