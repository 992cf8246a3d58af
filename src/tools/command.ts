import { z } from "zod";
import { argvShape, envShape, runCommand } from "../base/command.js";
import type { Duration } from "../base/duration.js";
import { folderAt } from "../base/paths.js";
import { duration, fields, parseShape, words } from "../base/shape.js";
import type { Source } from "../base/source.js";
import { effectShape } from "../gate/registry.js";
import { type Effect, type Tool, tool } from "../gate/tool.js";
import { Forbidden, ToolFailure, TRAITS, type Traits } from "../gate/traits.js";

export interface CommandOptions {
  /** What a command may start with: command lines, or lists of words. Any arguments may follow. */
  allow: readonly (string | readonly string[])[];
  cwd?: string;
  env?: Record<string, string>;
  /** Default: `write`. */
  effect?: Effect;
  timeout?: Duration;
}

export const commandShape = fields({
  allow: z.array(argvShape).min(1),
  cwd: words.optional(),
  env: envShape.optional(),
  effect: effectShape.optional(),
  timeout: duration.optional(),
});

const MOST_OUTPUT = 64_000;

export function commandTool(source: Source): Tool<never> {
  const { allow, cwd: written, env, effect, timeout } = parseShape(commandShape, source);
  const cwd = folderAt(source, "cwd", written);
  const choices = allow.map((prefix) => JSON.stringify(prefix)).join(", ");
  const admit: Traits["admit"] = (args) => {
    const argv = args.argv as string[];
    if (allow.some((prefix) => prefix.every((word, at) => argv[at] === word))) return args;
    throw new Forbidden(`That command is not allowed. argv must start with one of: ${choices}.`);
  };
  const command = tool({
    name: "run_command",
    description: `Run a program, with no shell. argv must start with one of: ${choices}.`,
    effect,
    timeout,
    input: {
      type: "object",
      properties: { argv: { type: "array", items: { type: "string" }, minItems: 1 } },
      required: ["argv"],
    },
    async run({ argv }, { signal }) {
      const { passed, ending, output } = await runCommand({ argv, cwd, env }, signal, MOST_OUTPUT);
      const report = `[${ending}]\n${output}`.trim();
      if (!passed) throw new ToolFailure(report);
      return report;
    },
  });
  return Object.assign(command, { [TRAITS]: { admit } });
}
