import type { Json, JsonObject } from "../base/json.js";
import type { Evaluator, Rule } from "./rule.js";
import type { Stage } from "./types.js";

/** The rules for one stage and tool, in the two passes that the gate makes. */
export interface Applicable {
  rewriting: Rule[];
  judging: Rule[];
}

/** One file's worth of controls. */
export interface ControlGroup {
  vars: JsonObject;
  rules: Rule[];
  failed: Evaluator | undefined;
  /** The group as the journal holds it. */
  record: Json;
}

/** Tool names can come from outside, so the index needs a bound. */
const MOST_INDEXED = 10_000;

/** Loaded controls, indexed so that a step meets only the rules for its stage and tool. */
export class ControlSet {
  readonly groups: readonly ControlGroup[];
  readonly rules: readonly Rule[];
  readonly failed: readonly Evaluator[];
  readonly #index = new Map<string, Applicable>();

  constructor(groups: readonly ControlGroup[]) {
    this.groups = groups;
    this.rules = groups.flatMap((group) => group.rules);
    this.failed = groups.flatMap((group) => group.failed ?? []);
  }

  /** The `vars` of every group; a later one wins. */
  get vars(): JsonObject {
    return Object.fromEntries(this.groups.flatMap((group) => Object.entries(group.vars)));
  }

  applicable(stage: Stage, tool?: string): Applicable {
    const key = `${stage} ${tool}`;
    const known = this.#index.get(key);
    if (known) return known;
    const rules = this.rules.filter(
      ({ mode, stages, covers }) =>
        mode !== "off" && stages.includes(stage) && (tool === undefined || covers(tool)),
    );
    const found = {
      rewriting: rules.filter((rule) => rule.verb === "rewrite"),
      judging: rules.filter((rule) => rule.verb !== "rewrite"),
    };
    if (this.#index.size >= MOST_INDEXED) this.#index.clear();
    this.#index.set(key, found);
    return found;
  }
}
