import { messageOf } from "../base/errors.js";
import { canonical, type Json, valueAt, withValueAt } from "../base/json.js";
import { maskSecrets } from "../base/secrets.js";
import { asCondition } from "../controls/compiler.js";
import { rulesOut } from "../controls/guards.js";
import type { Rule } from "../controls/rule.js";
import { type Situation, seenBy } from "../controls/situation.js";
import type { Stage } from "../controls/types.js";
import { afterLookups, groundsFor, priced } from "./enquiries.js";
import type { Change, Charge, Grounds, Match, Verdict } from "./verdict.js";

/** Puts controls to one step, and weighs what they say. */
export class Findings {
  readonly matches: Match[];
  readonly #charges: Charge[] = [];
  readonly changes: Change[] = [];
  readonly #stage: Stage;

  /** `masks` are the matches of the controls that have already masked the step. */
  constructor(stage: Stage, masks: readonly Match[] = []) {
    this.#stage = stage;
    this.matches = [...masks];
  }

  /** Masks lead the matches, so that a replay which takes them as recorded has the same order. */
  noteMasks(masks: readonly Match[]): void {
    for (const match of masks) {
      const known = this.matches.find(({ control }) => control === match.control);
      if (known && (known.error || !match.error)) continue;
      const count = this.matches.filter(({ verb }) => verb === "redact").length;
      this.matches.splice(known ? this.matches.indexOf(known) : count, known ? 1 : 0, match);
    }
  }

  async judge(rules: readonly Rule[], situation: Situation): Promise<void> {
    for (const rule of rules.filter((rule) => !isSilent(rule, situation))) {
      if (rule.definition.judge && this.#isRefused()) return;
      await this.#try(rule, situation, () => true);
    }
  }

  /** `value` as `rule` leaves it. A rule's changes are all made, or none. */
  async rewrite(rule: Rule, given: Situation, value: Json): Promise<Json> {
    let kept = value;
    await this.#try(rule, given, async (situation) => {
      const changes: Change[] = [];
      let draft = value;
      for (const { path, value: evaluate } of rule.rewrites) {
        const watched = situation.afresh();
        const to = await evaluate(watched);
        situation.replyReads += watched.replyReads;
        const isJsonResult = this.#stage === "result" && typeof value === "object" && value;
        if (path === "text" && isJsonResult && watched.hasRead("text")) {
          throw new Error("this result is JSON, so it has no one text to rewrite. Name a field");
        }
        const isWhole =
          path === "text" &&
          situation.subject.at !== "call" &&
          valueAt(value, [path]) === undefined;
        if (isWhole && typeof to !== "string") throw new Error('the new "text" is not text');
        const keys = isWhole ? [] : path.split(".");
        const from = valueAt(draft, keys);
        if (from === to || (from && to && canonical(from) === canonical(to))) continue;
        draft = withValueAt(draft, keys, to);
        // What is rewritten in a text or a result is often what must not be passed on.
        changes.push({
          control: rule.name,
          path,
          ...(situation.subject.at === "call" && { from, to }),
        });
      }
      if (rule.mode === "enforce") {
        kept = draft;
        this.changes.push(...changes);
      }
      return changes.length > 0;
    });
    return kept;
  }

  /** Records a match if `rule` applies and `act` then has something to do. */
  async #try(
    rule: Rule,
    given: Situation,
    act: (situation: Situation) => boolean | Promise<boolean>,
  ): Promise<void> {
    let situation = seenBy(rule, given);
    let readsBefore = situation.replyReads;
    const match: Match = { control: rule.name, verb: rule.verb };
    if (rule.mode === "shadow") match.shadow = true;
    // A reply of calls alone has no text to judge, so only a rule about its calls has a say.
    const hasSay = (): boolean => situation.replyReads > readsBefore || !isCallsOnly(situation);
    try {
      const looked = rule.lookups.length > 0 && (await afterLookups(rule, situation));
      if (looked) [situation, readsBefore] = [looked.situation, 0];
      const holds = looked ? await looked.holds() : asCondition(await rule.when(situation));
      if (!holds || !hasSay()) return;
      if (rule.budget) {
        const { charge, over } = await priced(rule, rule.budget, situation);
        this.#charges.push(charge);
        if (!over) return;
        situation = over;
      }
      const grounds =
        rule.command || rule.definition.judge ? await groundsFor(rule, situation) : [];
      if (!grounds || !(await act(situation))) return;
      if (rule.message) match.message = [rule.message.render(situation), ...grounds].join("\n");
      if (rule.verb === "ask") {
        const { by, expires } = rule.definition;
        Object.assign(match, { by, expires, digest: rule.digest });
      }
    } catch (error) {
      if (!hasSay()) return;
      match.error = maskSecrets(messageOf(error));
    }
    this.matches.push(match);
  }

  get #doesSteerRefuse(): boolean {
    return this.#stage === "call" || this.#stage === "reply";
  }

  #isRefused(): boolean {
    const { decision } = this.verdict({});
    return decision === "deny" || (decision === "steer" && this.#doesSteerRefuse);
  }

  /** `deny` beats `steer`, which beats `ask`. A control's failure beats all that would let the step by. */
  verdict(given: Omit<Grounds, "controls">): Verdict {
    const standing = this.#charges.length > 0 ? { ...given, charges: this.#charges } : given;
    if (this.matches.length === 0) return { decision: "allow", controls: [], ...standing };
    const enforced = this.matches.filter(({ shadow, verb }) => !shadow && verb !== "observe");
    const counted = this.matches.filter((match) => !match.error || enforced.includes(match));
    const grounds: Grounds = {
      controls: counted.map(({ control }) => control),
      ...standing,
      matches: this.matches,
      ...(this.changes.length > 0 && { changes: this.changes }),
    };
    const from = (decision: "deny" | "steer" | "ask"): Verdict | undefined => {
      const said = enforced.filter(({ verb, error }) => verb === decision && !error);
      const message = [...new Set(said.map((match) => match.message))].join("\n");
      return said.length > 0 ? { decision, message, cause: "control", ...grounds } : undefined;
    };
    const fromFailures = (): Verdict | undefined => {
      const message = enforced
        .filter(({ error }) => error)
        .map(({ control, error }) => `Control "${control}" could not be evaluated: ${error}`)
        .join("\n");
      return message ? { decision: "deny", message, cause: "error", ...grounds } : undefined;
    };
    const refusal = from("deny") ?? (this.#doesSteerRefuse ? from("steer") : undefined);
    const objection = refusal ?? fromFailures() ?? from("steer") ?? from("ask");
    return objection ?? { decision: "allow", ...grounds };
  }
}

/** Most rules have nothing to say of most steps, and finding that out need not wait on anything. */
function isSilent(rule: Rule, situation: Situation): boolean {
  if (!rule.isPlain) return false;
  try {
    return rulesOut(rule.guards, situation) || rule.when(seenBy(rule, situation)) === false;
  } catch {
    return false;
  }
}

function isCallsOnly({ subject, facts }: Situation): boolean {
  return subject.at === "reply" && subject.text.trim() === "" && facts.reply().calls.length > 0;
}
