import type { JsonObject } from "../base/json.js";
import type { Finding } from "../controls/consult.js";
import { asResult } from "../controls/history.js";
import type { Rule } from "../controls/rule.js";
import type { Situation } from "../controls/situation.js";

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
