import { z } from "zod";
import type { Duration } from "../base/duration.js";
import { invalid, messageOf } from "../base/errors.js";
import type { Json, JsonObject } from "../base/json.js";
import { maskSecrets } from "../base/secrets.js";
import { callable, duration, fields, parseShape, words } from "../base/shape.js";
import type { Source } from "../base/source.js";
import { Namespace, type Template } from "../controls/expression.js";
import { asCondition, Compiler, type Evaluator, forJournal } from "../controls/rule.js";
import { type Facts, Situation } from "../controls/situation.js";
import type { Scope } from "../controls/types.js";
import type { CheckResult } from "../journal/events.js";

/** Only `true` passes. Text fails, and tells the model why. `scope.text` is the model's answer. */
export type DoneFunction = (scope: Scope) => boolean | string | Promise<boolean | string>;

/** What must hold before a run is `done`. It is checked each time the model finishes. */
export type DoneCheck =
  | DoneFunction
  | (({ expr: string } | { check: DoneFunction }) & {
      name?: string;
      /** What the model is told on failure. May hold `{{expressions}}`. */
      message?: string;
      /** Default: `limits.toolTime`. */
      timeout?: Duration;
    });

export interface DoneRule {
  readonly name: string;
  readonly isExpression: boolean;
  readonly holds: Evaluator;
  readonly message: Template | undefined;
  readonly record: Json;
}

const checkShape = z.preprocess(
  (value) => (typeof value === "function" ? { check: value } : value),
  fields(
    {
      expr: words.optional(),
      check: callable<DoneFunction>().optional(),
      name: words.optional(),
      message: words.optional(),
      timeout: duration.optional(),
    },
    ["run", "cwd", "protect", "judge"],
  ),
);

export function compileDone(source: Source, vars: JsonObject, defaultTimeout: number): DoneRule {
  const definition = parseShape(checkShape, source);
  const { expr, check, timeout = defaultTimeout } = definition;
  const given = expr ?? check;
  if (given === undefined || (expr && check)) {
    throw invalid([source.problem([], 'A done check needs either "expr" or, in code, "check".')]);
  }
  const compiler = new Compiler(source, new Namespace(vars));
  const holds = compiler.evaluator(["expr"], given, { condition: true, timeout });
  const message = compiler.template(["message"], definition.message);
  compiler.checkVariables(["reply"]);
  compiler.finish();
  const name = definition.name ?? expr ?? (check?.name || "check");
  return { name, isExpression: expr !== undefined, holds, message, record: forJournal(definition) };
}

/** Never throws: a check that cannot be evaluated has not passed. */
export async function runCheck(rule: DoneRule, answer: string, facts: Facts): Promise<CheckResult> {
  const { name } = rule;
  const situation = new Situation({ at: "reply", text: answer }, facts);
  try {
    const value = await rule.holds(situation);
    const isReason = typeof value === "string" && !rule.isExpression;
    if (!isReason && asCondition(value)) return { name, passed: true };
    const message = (isReason && value) || rule.message?.render(situation);
    return { name, passed: false, message: message || `${name} does not hold.` };
  } catch (error) {
    const message = `${name} could not be checked: ${maskSecrets(messageOf(error))}`;
    return { name, passed: false, message };
  }
}
