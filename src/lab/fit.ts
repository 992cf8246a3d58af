import type { Problem } from "../base/errors.js";
import { nameMatcher } from "../base/globs.js";
import type { Path } from "../base/json.js";
import { suggest } from "../base/words.js";
import type { ControlSet } from "../controls/control-set.js";
import { isNamed } from "../controls/history.js";
import type { Rule } from "../controls/rule.js";
import { canHave } from "../gate/json-schema.js";
import type { RegisteredTool } from "../gate/registry.js";
import type { Plan } from "../run/run.js";

/** The tools and arguments that controls name and the agent does not have. Such a rule never fires. */
export function misfits({ rules }: ControlSet, plan: Plan): Problem[] {
  const tools = toolsUnder(plan);
  return rules.flatMap((rule) => misfitsOf(rule, tools));
}

/** Controls reach the sub-agents' tools too. */
export function toolsUnder({ tools, subAgents }: Plan): RegisteredTool[] {
  return [...tools.values(), ...[...subAgents.values()].flatMap(toolsUnder)];
}

function misfitsOf(rule: Rule, tools: readonly RegisteredTool[]): Problem[] {
  const problems = new Map<string, Problem>();
  const report = (path: Path, message: string): void => {
    problems.set(message, rule.source.problem(path, `${rule.name}: ${message}`));
  };
  const find = (patterns: readonly string[], path: Path): RegisteredTool[] =>
    patterns.flatMap((pattern) => {
      const matches = nameMatcher([pattern]);
      const found = tools.filter(({ name, mcp }) => isNamed(matches, name, mcp));
      if (found.length === 0)
        report(
          path,
          `the agent has no tool "${pattern}". ${suggest(
            pattern,
            tools.map(({ name }) => name),
          )}`,
        );
      return found;
    });
  const checkField = (among: RegisteredTool[], field: string[], path: Path): void => {
    if (among.length === 0 || among.some(({ record }) => canHave(record.input, field))) return;
    const known = among.flatMap(({ record }) => Object.keys(Object(record.input.properties)));
    const names = among.map(({ name }) => name).join(" or ");
    report(
      path,
      `there is no argument "${field.join(".")}" in ${names}. ${suggest(`${field[0]}`, [...new Set(known)])}`,
    );
  };

  const covered = rule.definition.tool ? find(rule.definition.tool, ["tool"]) : [...tools];
  const servers = [...new Set(tools.flatMap(({ mcp }) => mcp?.server ?? []))];
  for (const pattern of rule.definition.server ?? []) {
    if (!servers.some(nameMatcher([pattern])))
      report(["server"], `the agent has no MCP server "${pattern}". ${suggest(pattern, servers)}`);
  }
  for (const { path, uses } of rule.uses) {
    for (const field of uses.args) checkField(covered, field, path);
    for (const past of uses.history) {
      const named = find(past.tools, path);
      for (const field of past.args) checkField(named, field, path);
    }
  }
  if (rule.stages.includes("call")) {
    for (const { path } of rule.rewrites) checkField(covered, path.split("."), ["rewrite", path]);
  }
  return [...problems.values()];
}
