import { invalid, type Problem, ReinsError } from "../base/errors.js";
import { digestOf, isObject, type JsonObject } from "../base/json.js";
import { parseShape } from "../base/shape.js";
import { partOf, pathFrom, readSource, type Source } from "../base/source.js";
import { type ControlGroup, ControlSet } from "./control-set.js";
import { Namespace } from "./expression.js";
import { Compiler, compileRule, forJournal, type Rule } from "./rule.js";
import { documentShape } from "./shapes.js";

/** Loads what a `controls` option holds, or throws every problem that it has. */
export function loadControls(source: Source, maxBytes?: number): ControlSet {
  const problems: Problem[] = [];
  /** Notes the problems of one part and goes on to the next. */
  const collect: Collect = (load) => {
    try {
      return [load()];
    } catch (error) {
      if (!(error instanceof ReinsError)) throw error;
      problems.push(...error.problems);
      return [];
    }
  };
  const groups = itemsOf(source).flatMap((item) =>
    collect(() => loadGroup(open(item, maxBytes), collect)),
  );
  const controls = new ControlSet(groups);
  problems.push(...duplicateNames(controls.rules));
  if (problems.length > 0) throw invalid(problems);
  return controls;
}

type Collect = <T>(load: () => T) => T[];

/** A document, and the sources of its controls if they are not under its `controls` key. */
interface Opened {
  document: Source;
  controls?: Source[];
}

function itemsOf(source: Source): Source[] {
  const { value } = source;
  if (value === undefined) return [];
  return Array.isArray(value)
    ? value.map((item, index) => partOf(source, [index], item))
    : [source];
}

function open(item: Source, maxBytes: number | undefined): Opened {
  const { value } = item;
  const bare = (controls: Source[]): Opened => ({
    document: partOf(item, [], { controls: [] }),
    controls,
  });
  if (typeof value !== "string") {
    const isDocument = isObject(value) && ("controls" in value || "vars" in value);
    return isDocument ? { document: item } : bare([item]);
  }
  const blame = (message: string): Problem => item.problem([], message);
  if (/^https?:\/\//.test(value)) {
    throw invalid([blame("This version of Reins cannot load controls from a URL. Name a file.")]);
  }
  const file = readSource(pathFrom(item, value), { maxBytes, blame });
  if (file.value === null) {
    throw invalid([file.problem([], 'The file is empty. For no controls, write "controls: []".')]);
  }
  return Array.isArray(file.value) ? bare(itemsOf(file)) : { document: file };
}

function loadGroup({ document, controls }: Opened, collect: Collect): ControlGroup {
  const parsed = parseShape(documentShape, document);
  const vars = parsed.vars ?? {};
  const namespace = new Namespace(vars, parsed.let ?? {});
  const compiler = new Compiler(document, namespace);
  compiler.definitions(parsed.let);
  const failed =
    parsed.failed === undefined
      ? undefined
      : compiler.evaluator(["failed"], parsed.failed, { condition: true });
  collect(() => compiler.finish());

  const sources = controls ?? itemsOf(partOf(document, ["controls"], parsed.controls));
  const compiled = sources.flatMap((source) => collect(() => compileRule(source, namespace)));
  const record = forJournal({
    vars: parsed.vars ?? undefined,
    let: parsed.let ?? undefined,
    failed: parsed.failed,
    controls: compiled.map(({ definition }) => ({ ...definition, tests: undefined })),
  }) as JsonObject;
  const digests = digestsIn(record);
  const rules = compiled.map((rule, index) => ({ ...rule, digest: `${digests[index]}` }));
  const file = (controls?.[0] ?? document).file;
  return { vars, file, rules, failed, record };
}

/** A fingerprint for each control of a journalled document, with the `let` and `vars` it can read. */
export function digestsIn(document: JsonObject): string[] {
  return (document.controls as JsonObject[]).map(({ description, ...control }) => {
    const words = new Set(JSON.stringify([control, document.let]).match(/\w+/g));
    const vars = Object.entries(Object(document.vars)).filter(
      ([name]) => words.has(name) || /\W/.test(name),
    );
    return digestOf([control, document.let, Object.fromEntries(vars)]);
  });
}

export function duplicateNames(rules: readonly Rule[]): Problem[] {
  const firsts = new Map<string, Rule>();
  return rules.flatMap((rule) => {
    const first = firsts.get(rule.name);
    if (!first) {
      firsts.set(rule.name, rule);
      return [];
    }
    const { file, line } = first.source.problem(["name"], "");
    const where = file === undefined ? "" : ` (${file}:${line})`;
    const message = `Duplicate name: another control is called "${rule.name}"${where}. Rename one.`;
    return rule.source.problem(["name"], message);
  });
}
