import { z } from "zod";
import { nameMatcher } from "../base/globs.js";
import { fields, namePattern, parseShape } from "../base/shape.js";
import { codeSource, partOf } from "../base/source.js";
import { loadControls } from "../controls/load.js";
import { stepShape } from "../controls/shapes.js";
import type { Controls, Step } from "../controls/types.js";
import { Gate } from "../gate/gate.js";
import { checkStep } from "../gate/step.js";
import type { Tool } from "../gate/tool.js";
import type { Verdict } from "../gate/verdict.js";
import { type Limits, limitsShape } from "../run/limits.js";
import { agentShape } from "./options.js";
import { itemsAt, registerTools } from "./plan.js";

export interface GateOptions {
  controls?: Controls;
  /** With tools, a call is also checked for its name, arguments and scopes. None is ever run. */
  tools?: readonly Tool[];
  allow?: readonly string[];
  /** What expressions see as `agent`. */
  agent?: string;
  limits?: Pick<Limits, "argumentBytes" | "argumentDepth" | "fileBytes">;
}

/** The gate of Reins' own loop, for use in any other. */
export interface StepGate {
  /** Throws only for a malformed step. Whatever else goes wrong is a `deny`. */
  check(step: Step): Promise<Verdict>;
}

const gateShape = fields({
  controls: agentShape.shape.controls,
  tools: z.array(z.unknown()).optional(),
  allow: z.array(namePattern).default(["*"]),
  agent: z.string().default(""),
  limits: limitsShape,
});

export function createGate(options: GateOptions): StepGate {
  const source = codeSource(options, "createGate");
  const { controls, tools, allow, agent, limits } = parseShape(gateShape, source);
  const gate = new Gate({
    controls: loadControls(partOf(source, ["controls"], controls), limits.fileBytes),
    registry: tools && registerTools(itemsAt(source, "tools", tools)),
    allows: nameMatcher(allow),
    limits,
    repair: true,
  });
  return {
    async check(step) {
      const stepSource = codeSource(step, "step");
      return checkStep(gate, parseShape(stepShape, stepSource), { source: stepSource, agent });
    },
  };
}
