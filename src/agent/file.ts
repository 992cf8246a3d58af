import { statSync } from "node:fs";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { invalid, messageOf, type Problem } from "../base/errors.js";
import { isObject, type Path, tryParse } from "../base/json.js";
import { maskSecrets } from "../base/secrets.js";
import { fields, parseShape, words } from "../base/shape.js";
import { formatPath, pathFrom, readSource, type Source, whyUnreadable } from "../base/source.js";
import { sentence } from "../base/words.js";
import { splitModelName } from "../models/names.js";
import { agentShape } from "./options.js";
import { type Blueprint, itemsAt } from "./plan.js";

export interface ModelChoice {
  model?: string;
  baseUrl?: string;
}

const toolEntryShape = fields({ module: words }, ["files", "command", "mcp", "agent"]);

/** Reads an agent file and imports its tools. Each of `choices` overrides those after it, and the file. */
export async function readAgentFile(
  file: string,
  choices: readonly ModelChoice[],
): Promise<Blueprint> {
  const written = readSource(file);
  if (!isObject(written.value)) {
    throw invalid([
      written.problem(
        [],
        'An agent file needs at least "name:" and "model:". Run "reins init" for one to start from.',
      ),
    ]);
  }
  if ("store" in written.value) {
    throw invalid([
      written.problem(["store"], '"store" does not go in an agent file. Use --db or REINS_DB.'),
    ]);
  }
  const chosen = choose([...choices, written.value]);
  const isOverridden = choices.some(({ model }) => model !== undefined);
  const source: Source = {
    file,
    value: withEnvironment({ ...written.value, ...chosen }, written),
    // A model from a flag is no fault of the file's.
    problem: (path, message) =>
      isOverridden && path[0] === "model"
        ? { message }
        : written.problem(path, maskSecrets(message)),
  };
  const definition = parseShape(agentShape, source);
  const { provider, id } = splitModelName(`${definition.model}`);
  if (provider === "recorded" && id)
    definition.model = `recorded/${resolve(isOverridden ? id : pathFrom(source, id))}`;

  const tools: Source[] = [];
  for (const entry of itemsAt(source, "tools", definition.tools))
    tools.push(...(await importTools(entry)));
  const origin = { file: resolve(file), model: `${definition.model}`, baseUrl: definition.baseUrl };
  return { source, definition, tools, origin };
}

/** An address never passes to another provider's model, which would send it that provider's key. */
function choose(choices: readonly ModelChoice[]): ModelChoice {
  const model = choices.find((choice) => choice.model !== undefined)?.model;
  const providerOf = (name: unknown): string => splitModelName(`${name}`).provider;
  const fits = (choice: ModelChoice): boolean =>
    providerOf(choice.model ?? model) === providerOf(model);
  return {
    model,
    baseUrl: choices.find((choice) => choice.baseUrl !== undefined && fits(choice))?.baseUrl,
  };
}

const VARIABLE = /(\$?)\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}/g;
/** Under these keys a variable stands for a number or a boolean, where it reads as one. */
const NOT_TEXT = ["limits", "price", "harness", "modelSettings"];
/** What these hold ends up in verdicts, and a masked copy of it would not replay. */
const JOURNALLED = ["controls", "done"];

function withEnvironment(root: unknown, source: Source): unknown {
  const problems: Problem[] = [];
  const visit = (value: unknown, path: Path): unknown => {
    if (path.length > 100)
      throw invalid([source.problem(path, "This value contains itself. Remove the alias.")]);
    if (Array.isArray(value)) return value.map((item, index) => visit(item, [...path, index]));
    if (isObject(value)) {
      return Object.fromEntries(
        Object.entries(value).map(([key, inner]) => [key, visit(inner, [...path, key])]),
      );
    }
    if (typeof value !== "string") return value;
    const text = value.replace(
      VARIABLE,
      (whole, escaped: string, name: string, fallback?: string) => {
        if (escaped) return whole.slice(1);
        const found = fallback === undefined ? process.env[name] : process.env[name] || fallback;
        if (found === undefined) {
          const mend = `Set it, give a default with \${${name}:-value}, or write $\${${name}} for the text itself.`;
          problems.push(
            source.problem(path, `The environment variable ${name} is not set. ${mend}`),
          );
        }
        if (found && JOURNALLED.includes(`${path[0]}`) && maskSecrets(found) !== found) {
          const cause = `${name} looks like a secret, and what a rule holds is journalled.`;
          problems.push(source.problem(path, `${cause} Read it in the tool instead.`));
        }
        return found ?? "";
      },
    );
    return text !== value && NOT_TEXT.includes(`${path[0]}`) ? (tryParse(text) ?? text) : text;
  };
  const value = visit(root, []);
  if (problems.length > 0) throw invalid(problems);
  return value;
}

async function importTools(entry: Source): Promise<Source[]> {
  const path = pathFrom(entry, parseShape(toolEntryShape, entry).module);
  const blame = (message: string): Problem => entry.problem(["module"], message);
  try {
    statSync(path);
  } catch (error) {
    throw invalid([blame(`Cannot read ${path}: ${whyUnreadable(error)}`)]);
  }
  const { default: tools } = await import(pathToFileURL(resolve(path)).href).catch(
    (error: unknown) => {
      throw invalid([
        blame(
          `${sentence(`${path} does not load: ${messageOf(error)}`)} Run it with node to see where.`,
        ),
      ]);
    },
  );
  if (!Array.isArray(tools)) {
    throw invalid([
      blame(`${path} must export a list of tools. End it with "export default [ ... ]".`),
    ]);
  }
  return tools.map((value, index) => ({
    value,
    problem: (inner, message) =>
      blame(
        `${path}, tool ${Object(value).name ?? index + 1}${formatPath(inner.slice(0, -1))}: ${message}`,
      ),
  }));
}
