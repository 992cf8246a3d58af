import type { Command } from "../base/command.js";
import { within } from "../base/deadline.js";
import { formatDuration } from "../base/duration.js";
import { invalid, messageOf, type Problem } from "../base/errors.js";
import { nameMatcher } from "../base/globs.js";
import { type Json, type JsonObject, type Path, sha256, toJson } from "../base/json.js";
import { folderAt } from "../base/paths.js";
import { parseShape } from "../base/shape.js";
import type { Source } from "../base/source.js";
import { sentence } from "../base/words.js";
import type { Namespace, Template, Uses } from "./expression.js";
import { isNamed } from "./history.js";
import { controlShape, type ParsedControl, VERBS } from "./shapes.js";
import { type Situation, VARIABLES } from "./situation.js";
import type { McpName, Scope, Stage, Verb } from "./types.js";

/** An expression answers at once and a function may not. Either may throw. */
export type Evaluator = (situation: Situation) => Json | undefined | Promise<Json | undefined>;

/** A control, checked and ready to evaluate. */
export interface Rule {
  readonly name: string;
  readonly verb: Verb;
  readonly mode: "enforce" | "shadow" | "off";
  readonly stages: readonly Stage[];
  covers(tool: string, mcp?: McpName): boolean;
  readonly lookups: readonly {
    name: string;
    tool: string;
    args: [name: string, value: Evaluator][];
  }[];
  readonly command: ((situation: Situation) => Command) | undefined;
  /** Set on a parent's rule in a sub-agent. */
  readonly isInherited?: boolean;
  readonly when: Evaluator;
  readonly message: Template | undefined;
  readonly hint: Template | undefined;
  readonly rewrites: readonly { path: string; value: Evaluator }[];
  readonly definition: ParsedControl;
  /** Changes when the rule does, so that an approval of the old rule stops covering it. */
  readonly digest: string;
  readonly source: Source;
  /** What each expression refers to, by the path at which it is written. */
  readonly uses: readonly { path: Path; uses: Uses }[];
}

/** A rule before its document, whose values it may read, has given it a digest. */
type Unbound = Omit<Rule, "digest">;

const FUNCTION_TIME = 5000;

/** Collects the problems of one definition, so that its author sees them all at once. */
export class Compiler {
  readonly problems: Problem[] = [];
  readonly uses: { path: Path; uses: Uses }[] = [];
  readonly source: Source;
  readonly #namespace: Namespace;

  constructor(source: Source, namespace: Namespace) {
    this.source = source;
    this.#namespace = namespace;
  }

  report(path: Path, message: string): void {
    this.problems.push(this.source.problem(path, sentence(message)));
  }

  /** Throws what has been reported, if anything. */
  finish(): void {
    if (this.problems.length > 0) throw invalid(this.problems);
  }

  definitions(names: object | null | undefined): void {
    for (const name of Object.keys(names ?? {})) {
      this.#attempt(["let", name], () => this.#namespace.define(name));
    }
    // Every use of a broken definition would report it again.
    this.finish();
  }

  template(path: Path, text: string | undefined): Template | undefined {
    if (text === undefined) return undefined;
    const template = this.#attempt(path, () => this.#namespace.template(text));
    for (const uses of template?.uses ?? []) this.uses.push({ path, uses });
    return template;
  }

  evaluator(
    path: Path,
    given: string | ((scope: Scope) => unknown),
    { condition = false, timeout = FUNCTION_TIME } = {},
  ): Evaluator {
    if (typeof given === "function") return bounded(given, this.#namespace.vars, timeout);
    const expression = this.#attempt(path, () => this.#namespace.compile(given));
    if (!expression) return () => undefined;
    if (condition && expression.type !== "bool" && expression.type !== "dyn") {
      const mend = "Compare it with something.";
      this.report(path, `\`${given}\` gives ${expression.type}, not true or false. ${mend}`);
    }
    this.uses.push({ path, uses: expression.uses });
    return expression.evaluate;
  }

  /** Reports variables that have nothing to say at any of `stages`. */
  checkVariables(stages: readonly Stage[]): void {
    for (const { path, uses } of this.uses) {
      for (const name of uses.variables) {
        const only: Stage[] | undefined = VARIABLES[name as keyof typeof VARIABLES];
        if (!Object.hasOwn(VARIABLES, name) || !only || only.some((at) => stages.includes(at)))
          continue;
        const mend = `Use it with "at: ${only.at(name === "result" ? -1 : 0)}", or read "text".`;
        this.report(path, `There is no "${name}" at ${stages.join(" or ")}. ${mend}`);
      }
    }
  }

  #attempt<T>(path: Path, compile: () => T): T | undefined {
    try {
      return compile();
    } catch (error) {
      this.report(path, messageOf(error));
      return undefined;
    }
  }
}

function bounded(run: (scope: Scope) => unknown, vars: JsonObject, timeout: number): Evaluator {
  return async (situation) => {
    const ending = await within(timeout, undefined, () => run(situation.scope(vars)));
    if (ending.type === "threw") throw ending.error;
    if (ending.type !== "returned") throw new Error(`no answer within ${formatDuration(timeout)}`);
    return ending.value === undefined ? undefined : toJson(ending.value);
  };
}

export function asCondition(value: Json | undefined): boolean {
  if (typeof value === "boolean") return value;
  throw new Error(
    `the condition gave ${value === null ? "null" : typeof value}, not true or false`,
  );
}

export function compileRule(source: Source, outer: Namespace): Unbound {
  const definition = parseShape(controlShape, source);
  const { name, at: stages = ["call"], tool = ["*"], timeout } = definition;
  const { server, lookup = {}, run: argv, cwd, env } = definition;
  const aliases = Object.keys(lookup).map((alias) => [alias, `lookup.${alias}`]);
  const definitions =
    aliases.length > 0 ? { ...definition.let, ...Object.fromEntries(aliases) } : definition.let;
  const compiler = new Compiler(source, outer.with(definitions));
  compiler.definitions(definitions);
  const [isTool, isServer] = [nameMatcher(tool), server && nameMatcher(server)];

  const verb = checkVerb(definition, stages, compiler);
  const messageKey = verb === "rewrite" ? "message" : verb;
  const rule: Unbound = {
    name,
    verb,
    mode: definition.mode ?? "enforce",
    stages,
    covers: (called, mcp) =>
      isNamed(isTool, called, mcp) && (!isServer || (mcp !== undefined && isServer(mcp.server))),
    lookups: Object.entries(lookup).map(([alias, wanted]) => ({
      name: alias,
      tool: wanted.tool,
      args: Object.entries(wanted.args ?? {}).map(([key, value]) => [
        key,
        compiler.evaluator(["lookup", alias, "args", key], value),
      ]),
    })),
    command: argv && commandOf({ argv, cwd: folderAt(source, "cwd", cwd), env }, compiler),
    when: compiler.evaluator(["when"], definition.when ?? "true", { condition: true, timeout }),
    message: compiler.template([messageKey], definition[messageKey]),
    hint: compiler.template(["hint"], definition.hint),
    rewrites: Object.entries(definition.rewrite ?? {}).map(([path, value]) => ({
      path,
      value: compiler.evaluator(["rewrite", path], value, { timeout }),
    })),
    definition,
    source,
    uses: compiler.uses,
  };
  compiler.checkVariables(stages);
  checkFit(rule, compiler);
  compiler.finish();
  return rule;
}

/** An argument may hold `{{expressions}}`. It stays one argument, and cannot become an option. */
function commandOf(command: Command, compiler: Compiler): NonNullable<Rule["command"]> {
  const words = command.argv.map((word, index) => {
    if (!word.includes("{{")) return () => word;
    if (index === 0) compiler.report(["run"], "The program cannot be an expression. Name it.");
    const template = compiler.template(["run"], word);
    return (situation: Situation): string => {
      const text = `${template?.render(situation)}`;
      if (text.startsWith("-") && !word.startsWith("-"))
        throw new Error(`${word} starts with "-", so the command would take it for an option`);
      return text;
    };
  });
  return (situation) => ({ ...command, argv: words.map((word) => word(situation)) });
}

function checkVerb(definition: ParsedControl, stages: Stage[], compiler: Compiler): Verb {
  const written = Object.keys(compiler.source.value as object);
  const [verb, second] = written.filter(
    (key): key is Verb => VERBS.includes(key as Verb) && definition[key as Verb] !== undefined,
  );
  const control = `Control "${definition.name}"`;
  if (!verb) compiler.report([], `${control} has no verb. Add one of: ${VERBS.join(", ")}.`);
  if (second) {
    const mend = "Keep one, or split it into two controls.";
    compiler.report([second], `${control} has two verbs, "${verb}" and "${second}". ${mend}`);
  }
  if (verb === "ask" && stages.some((stage) => stage !== "call")) {
    compiler.report(["ask"], 'Only a call can wait for a person. Use "at: call", or another verb.');
  }
  for (const [key, needs] of [
    ["by", "ask"],
    ["expires", "ask"],
    ["message", "rewrite"],
  ] as const) {
    if (definition[key] === undefined || !verb || verb === needs) continue;
    compiler.report([key], `"${key}" goes with "${needs}", not with "${verb}". Remove it.`);
  }
  return verb ?? "deny";
}

/** Reports fields that could have no effect at the control's stages. */
function checkFit({ definition, stages, rewrites, hint }: Unbound, compiler: Compiler): void {
  const judgesTools = stages.includes("call") || stages.includes("result");
  const judgesText = stages.includes("input") || stages.includes("reply");
  for (const key of ["tool", "server", "hint"] as const) {
    if (judgesTools || definition[key] === undefined) continue;
    compiler.report([key], `"${key}" needs "at: call" or "at: result". Remove it, or change "at".`);
  }
  if (definition.run && stages.some((stage) => stage !== "result"))
    compiler.report(["run"], 'A command runs after a call. Add "at: result".');
  for (const key of ["cwd", "env"] as const) {
    if (definition[key] && !definition.run)
      compiler.report([key], `"${key}" goes with "run". Remove it.`);
  }
  if (definition.judge && definition.rewrite)
    compiler.report(["judge"], 'A judge speaks after all rewriting. Use "deny", "steer" or "ask".');
  if (definition.rewrite && rewrites.length === 0) {
    compiler.report(["rewrite"], '"rewrite" is empty. Give it a path and a new value.');
  }
  for (const { path } of rewrites) {
    if (judgesText && path !== "text") {
      compiler.report(
        ["rewrite", path],
        'An input or a reply has only "text" to rewrite. Use that.',
      );
    }
    if (stages.includes("call") && path.startsWith("args.")) {
      const mend = `Write "${path.slice("args.".length)}".`;
      compiler.report(["rewrite", path], `A path to rewrite starts inside the arguments. ${mend}`);
    }
  }
  const readsStep = ({ variables, history }: Uses): boolean =>
    history.length > 0 || [...variables].some((name) => name !== "vars" && name in VARIABLES);
  if (hint?.uses.some(readsStep)) {
    compiler.report(["hint"], 'A hint is written before any call. Use only "vars" in it.');
  }
}

/** A definition as the journal holds it. Code cannot be stored, so a digest stands in for it. */
export function forJournal(definition: unknown): Json {
  const text = JSON.stringify(definition, (_key, value: unknown) =>
    typeof value === "function" ? { code: sha256(`${value}`) } : value,
  );
  return JSON.parse(text);
}
