import { invalid } from "../base/errors.js";
import type { Source } from "../base/source.js";
import { History } from "../controls/history.js";
import type { ParsedStep } from "../controls/shapes.js";
import type { Facts } from "../controls/situation.js";
import type { Stage } from "../controls/types.js";
import type { Gate } from "./gate.js";
import type { Verdict } from "./verdict.js";

export interface StepOptions {
  /** Where the step was written. */
  source: Source;
  agent: string;
  /** What a step means if it does not say. */
  defaults?: { at?: Stage; tool?: string };
}

/** Judges a step that comes with its own facts, in place of a journal. */
export async function checkStep(
  gate: Gate,
  step: ParsedStep,
  options: StepOptions,
): Promise<Verdict> {
  const { source, agent, defaults = {} } = options;
  const { tool = defaults.tool, args = {}, text = "" } = step;
  const at = step.at ?? (step.result === undefined ? (defaults.at ?? "call") : "result");
  const facts: Facts = {
    agent,
    actor: step.actor,
    context: step.context ?? {},
    inputs: step.inputs ?? [],
    history: new History(),
    reply: () => ({ text, calls: tool === undefined ? [] : [{ tool, args }] }),
    now: Date.now(),
  };
  for (const [index, past] of (step.history ?? []).entries()) {
    const call = { tool: past.tool, args: past.args ?? {}, result: past.result ?? null };
    const { status } = await gate.statusOf(call, facts);
    facts.history.start(`${index}`, call.tool, call.args);
    facts.history.finish(`${index}`, call.result, status === "ok");
  }
  if (at === "input" || at === "reply") return gate.text(at, text, facts);
  if (tool === undefined) {
    const mend = 'Add "tool", or set "at" to input or reply.';
    throw invalid([source.problem([], `A step at ${at} must name its tool. ${mend}`)]);
  }
  if (at === "result")
    return gate.result({ tool, args, result: step.result ?? step.text ?? null }, facts);
  return (await gate.call({ tool, input: JSON.stringify(args) }, facts)).verdict;
}
