import { invalid, messageOf, ReinsError } from "../base/errors.js";
import { nameMatcher } from "../base/globs.js";
import { digestOf, type JsonObject, toJson } from "../base/json.js";
import { maskSecrets } from "../base/secrets.js";
import { partOf, type Source } from "../base/source.js";
import { sentence } from "../base/words.js";
import { hintsFor } from "../context/hints.js";
import { specOf, wireName } from "../context/tool-specs.js";
import { loadControls } from "../controls/load.js";
import { Gate } from "../gate/gate.js";
import { type Registry, register } from "../gate/registry.js";
import type { Configuration, Origin } from "../journal/events.js";
import { fromLanguageModel } from "../models/language-model.js";
import { modelNamed } from "../models/names.js";
import { compileDone } from "../run/done.js";
import type { Model } from "../run/model.js";
import type { Equipment, Plan, RunInfo } from "../run/run.js";
import type { AllowFunction, Definition } from "./options.js";

/** A definition, and where each part of it was written. */
export interface Blueprint {
  source: Source;
  definition: Definition;
  tools: readonly Source[];
  origin?: Origin;
}

export function itemsAt(source: Source, key: string, items: readonly unknown[]): Source[] {
  return items.map((item, index) => partOf(source, [key, index], item));
}

/** Also warns of each tool that is withheld, which would otherwise just seem to be ignored. */
export function registerTools(tools: readonly Source[]): Registry {
  const registry = register(tools);
  for (const { name, reason } of registry.withheld) {
    process.emitWarning(`The tool ${name} is withheld. ${reason}`, "ReinsWarning");
  }
  return registry;
}

export function modelOf({ source, definition }: Blueprint): Model {
  const { model, baseUrl, modelSettings } = definition;
  try {
    if (typeof model === "string") return modelNamed(model, baseUrl, modelSettings);
    if (baseUrl)
      throw new Error('"baseUrl" goes with a model\'s name. Give it to the provider instead.');
    return fromLanguageModel(model, modelSettings);
  } catch (error) {
    throw invalid([source.problem(["model"], messageOf(error))]);
  }
}

/** Throws for whatever is wrong with the definition, so that no run starts on a bad one. */
export function buildPlan(blueprint: Blueprint, model: Model): Plan {
  const { source, definition, origin } = blueprint;
  const { name, instructions, limits, price, harness, allow } = definition;
  if (limits.usd !== undefined && !price) {
    const mend = 'Add "price: { input: N, output: N }", in US dollars for a million tokens.';
    throw invalid([
      source.problem(["limits", "usd"], `A cost limit needs the model's price. ${mend}`),
    ]);
  }
  const registry = registerTools(blueprint.tools);
  const controls = loadControls(
    partOf(source, ["controls"], definition.controls),
    limits.fileBytes,
  );
  const checks = itemsAt(source, "done", definition.done).map((check) =>
    compileDone(check, controls.vars, limits.toolTime),
  );
  const done = harness.doneChecks ? checks : [];
  const specs = [...registry.tools.values()].map((tool) => ({
    tool: tool.name,
    spec: specOf(tool, harness.hints ? hintsFor(tool.name, controls) : []),
  }));
  const recorded = masked({
    model: model.name,
    origin,
    instructions,
    withheld: [...registry.withheld],
    controls: controls.groups.map(({ record }) => record),
    done: done.map(({ record }) => record),
    limits: toJson(limits) as JsonObject,
    harness,
  });

  const equipFor = (patterns: readonly string[]): Equipment => {
    const allows = nameMatcher(patterns);
    const configuration: Configuration = {
      ...recorded,
      tools: [...registry.tools.values()].map(({ record }) => record),
      hidden: [...registry.tools.keys()].filter((tool) => !allows(tool)),
    };
    return {
      gate: new Gate({ controls, registry, allows, limits, repair: harness.repair }),
      specs: specs.filter(({ tool }) => allows(tool)).map(({ spec }) => spec),
      configuration: { digest: digestOf(configuration), ...configuration },
    };
  };
  const fixed = typeof allow === "function" ? undefined : equipFor(allow);
  return {
    agent: name,
    model,
    instructions,
    tools: registry.tools,
    namesOnWire: new Map([...registry.tools.keys()].map((tool) => [wireName(tool), tool])),
    controls,
    done,
    limits,
    price,
    loopDetection: harness.loopDetection,
    recoverCalls: harness.recoverCalls,
    equip: async (run) => fixed ?? equipFor(await allowedFor(run, allow as AllowFunction)),
  };
}

async function allowedFor(run: RunInfo, allow: AllowFunction): Promise<readonly string[]> {
  try {
    const patterns = await allow(structuredClone(run));
    if (!Array.isArray(patterns)) throw new Error("it must return a list of names or globs");
    nameMatcher(patterns);
    return patterns;
  } catch (error) {
    throw new ReinsError("invalid", sentence(`The allow function failed: ${messageOf(error)}`), {
      cause: error,
    });
  }
}

/** `${NAME}` in an agent file can put a secret into any text of the definition. */
function masked<T>(value: T): T {
  return JSON.parse(JSON.stringify(value), (_key, inner) =>
    typeof inner === "string" && inner.length >= 8 ? maskSecrets(inner) : inner,
  );
}
