import type { JsonObject } from "../base/json.js";
import type { Finding } from "../controls/consult.js";
import { asResult } from "../controls/history.js";
import type { Budget, Rule } from "../controls/rule.js";
import type { Situation } from "../controls/situation.js";
import type { Charge } from "./verdict.js";

// What a rule asks of the world. Each of these throws if it gets no answer, and so fails closed.

/** `situation` with the answers to the rule's lookups. Each may use those before it. */
export async function withLookups(rule: Rule, given: Situation): Promise<Situation> {
  let situation = given;
  for (const { name, tool, args: evaluators } of rule.lookups) {
    const args: JsonObject = {};
    for (const [key, evaluate] of evaluators) {
      const value = await evaluate(situation);
      if (value !== undefined) args[key] = value;
    }
    const answer = await situation.facts.consult(
      { kind: "lookup", name, tool, args },
      rule.definition,
    );
    situation = situation.afresh({ [name]: asResult(answer) });
  }
  return situation;
}

/** Whole numbers add up exactly, where 0.1 + 0.2 is over 0.3. */
export function inMillionths(amount: number): number {
  return Math.round(amount * 1e6);
}

/** What the call would cost. `over` is the situation for the rule's message, if that is too much. */
export async function priced(
  rule: Rule,
  { window, ...budget }: Budget,
  situation: Situation,
): Promise<{ charge: Charge; over?: Situation }> {
  const [amount, max] = [await budget.sum(situation), await budget.max(situation)];
  const per = await budget.per(situation);
  if (typeof amount !== "number" || !(amount >= 0))
    throw new Error("the budget's sum must be a number, and not negative");
  if (typeof max !== "number") throw new Error("the budget's max must be a number");
  if (per === undefined) throw new Error('the budget\'s "per" has no value');
  const { consult, call } = situation.facts;
  const spent = Number(await consult({ kind: "budget", per, window, call }, rule.definition));
  const charge = { control: rule.name, per, amount, window };
  const left = inMillionths(max) - inMillionths(spent);
  if (inMillionths(amount) > left)
    return {
      charge,
      over: situation.afresh({ budget: { spent, max, left: Math.max(0, left / 1e6) } }),
    };
  const isBinding = rule.mode === "enforce" && rule.verb !== "observe";
  return { charge: isBinding ? { ...charge, max } : charge };
}

/** What joins the rule's message, or undefined if its command passed or its judge said no. */
export async function groundsFor(rule: Rule, situation: Situation): Promise<string[] | undefined> {
  const { command, definition } = rule;
  const { subject, facts } = situation;
  const grounds: string[] = [];
  if (command) {
    const question = { kind: "run", command: command(situation) } as const;
    const { holds, why } = (await facts.consult(question, definition)) as Finding;
    if (!holds) return undefined;
    grounds.push(why);
  }
  if (definition.judge) {
    const evidence = {
      userMessages: [...facts.inputs],
      step: subject,
      lookups: situation.read("lookup"),
    };
    const question = { kind: "judge", question: definition.judge, evidence } as const;
    // Its reason is journalled and goes no further, since it may quote what is being withheld.
    if (!((await facts.consult(question, definition)) as Finding).holds) return undefined;
  }
  return grounds;
}
