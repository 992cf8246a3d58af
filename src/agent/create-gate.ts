import { randomUUID } from "node:crypto";
import { z } from "zod";
import { messageOf } from "../base/errors.js";
import { nameMatcher } from "../base/globs.js";
import { fields, namePattern, parseShape } from "../base/shape.js";
import { codeSource, partOf } from "../base/source.js";
import type { Consult } from "../controls/consult.js";
import { withoutServer } from "../controls/documents.js";
import { LiveControls } from "../controls/live.js";
import { loadControls } from "../controls/load.js";
import { pauseOf } from "../controls/served.js";
import { stepShape } from "../controls/shapes.js";
import type { Controls, Step } from "../controls/types.js";
import { Gate } from "../gate/gate.js";
import { checkStep } from "../gate/step.js";
import type { Tool } from "../gate/tool.js";
import { refusal, type Verdict } from "../gate/verdict.js";
import { answer, answerIn } from "../run/consult.js";
import { toolContext } from "../run/execute.js";
import { type Limits, limitsShape } from "../run/limits.js";
import { feedFrom, itemsAt, modelOf } from "./draft.js";
import { type AgentOptions, agentShape, modelFields } from "./options.js";
import { registerTools } from "./plan.js";

/** The model is only for controls that have a `judge`. */
export interface GateOptions
  extends Partial<Pick<AgentOptions, "model" | "baseUrl" | "modelSettings">> {
  controls?: Controls;
  /** With tools, a call is also checked for its name, arguments and scopes. Only a `lookup` runs one. */
  tools?: readonly Tool[];
  allow?: readonly string[];
  /** What expressions see as `agent`, and the name by which a server knows it. */
  agent?: string;
  /** The key for a server that `controls` names. Default: `REINS_API_KEY`. */
  serverKey?: string;
  limits?: Pick<Limits, "argumentBytes" | "argumentDepth" | "fileBytes">;
}

/** The gate of Reins' own loop, for use in any other. */
export interface StepGate {
  /** Throws only for a malformed step. Whatever else goes wrong is a `deny`. */
  check(step: Step): Promise<Verdict>;
  /** Stops following a server. The next check follows it again. */
  close(): void;
}

const gateShape = fields({
  controls: agentShape.shape.controls,
  tools: z.array(z.unknown()).optional(),
  allow: z.array(namePattern).default(["*"]),
  agent: z.string().default(""),
  serverKey: agentShape.shape.serverKey,
  limits: limitsShape,
  ...modelFields,
});

export function createGate(options: GateOptions): StepGate {
  const source = codeSource(options, "createGate");
  const definition = parseShape(gateShape, source);
  const { controls, tools, allow, agent, limits } = definition;
  const registry = tools && registerTools(itemsAt(source, "tools", tools));
  const model = definition.model === undefined ? undefined : modelOf({ source, definition });
  const advisers = { tools: registry?.tools ?? new Map(), model, limits };
  const { local, url } = withoutServer(partOf(source, ["controls"], controls));
  const feed = feedFrom(url, agent, definition.serverKey);
  const live = new LiveControls(
    (onFile) => loadControls(local, { maxBytes: limits.fileBytes, onFile }),
    { feed },
  );
  const settings = { registry, allows: nameMatcher(allow), limits, repair: true };
  let gate = new Gate({ ...settings, controls: live.current });
  return {
    async check(step) {
      const stepSource = codeSource(step, "step");
      const parsed = parseShape(stepShape, stepSource);
      if (feed) {
        const failure = await feed.open().catch((error: unknown) => messageOf(error));
        if (failure) return refusal("deny", "error", failure);
        if (live.halt) return refusal("deny", "paused", pauseOf(agent));
        parsed.actor = (live.actor as typeof parsed.actor) ?? parsed.actor;
      }
      const consult: Consult = async (question, { timeout }) => {
        const caller = {
          id: "",
          nonce: randomUUID(),
          actor: parsed.actor,
          context: parsed.context ?? {},
        };
        const answered = await answer(question, {
          advisers,
          timeout,
          context: (deadline) => toolContext(caller, { call: "lookup", attempt: 1 }, deadline),
        });
        return answerIn(answered);
      };
      const current = await live.refresh();
      if (current !== gate.settings.controls) gate = new Gate({ ...settings, controls: current });
      return checkStep(gate, parsed, { source: stepSource, agent, consult });
    },
    close: () => feed?.close(),
  };
}
