import { messageOf } from "../base/errors.js";
import { isObject, type Json, stringsIn, toJson } from "../base/json.js";
import { asResult } from "../controls/history.js";
import type { Revealed } from "../gate/reveal.js";
import type { Call, CallEnd } from "../journal/call.js";
import type { EventOf } from "../journal/events.js";
import { takeError, takeFailure, takeResult } from "../run/results.js";
import type { Gated } from "../run/run.js";
import { screenResult } from "../run/screen.js";
import { type Delivery, deliveryOf } from "./delivery.js";

/** How a call that was cleared turned out. */
export type Report =
  /** `also` is a second form of the result that travels with it, such as MCP's structured content. */
  | { value: unknown; also?: unknown }
  /** The tool ran to its end, and says in these words that it failed. */
  | { failure: string; also?: unknown }
  | { error: unknown }
  /** It was broken off, and nobody knows whether it landed. */
  | { isInterrupted: true };

type Intent = EventOf<"intent">;

/** Puts a report to the gate, and journals it. */
export async function takeReport(
  run: Gated,
  call: Call & { intent: Intent },
  report: Report,
  conceal: Revealed["conceal"] = (said) => said,
): Promise<Delivery> {
  const { intent } = call;
  const given = "also" in report ? report.also : undefined;
  const also = given === undefined ? undefined : conceal(toJson(given));
  const main = "value" in report ? report.value : "failure" in report ? report.failure : null;
  const second = also === undefined ? undefined : await secondForm(run, intent, main, also);

  if (second?.isRefused) await takeResult(run, intent, also);
  else if ("value" in report) await takeResult(run, intent, report.value, { conceal });
  else if ("failure" in report) await takeFailure(run, intent, `${conceal(report.failure)}`);
  else if ("error" in report) await takeError(run, intent, conceal(messageOf(report.error)));
  else {
    const value = "The call was interrupted, and may have happened.";
    const about = { call: intent.call, tool: intent.tool };
    run.journal.add({ type: "result", ...about, status: "interrupted", value });
  }

  const end = call.end as Extract<CallEnd, { type: "result" }>;
  if (!second || !end.shown) return deliveryOf(call, end);
  if (!second.isCopy || !end.verdict?.changes) return deliveryOf(call, end, second.value);
  // A copy of what has been rewritten must not outlive it.
  const rewritten = asResult(end.shown.value);
  return deliveryOf(call, end, isObject(rewritten) ? rewritten : undefined);
}

/** A copy of the result needs only masking. Anything that says more is a result in its own right. */
async function secondForm(
  run: Gated,
  intent: Intent,
  main: unknown,
  also: Json,
): Promise<{ value: Json | undefined; isCopy: boolean; isRefused?: boolean }> {
  const { value, matches } = await screenResult(run, intent, also);
  const written = typeof main === "string" ? main : JSON.stringify(main ?? null);
  const said = `${written}\n${stringsIn(asResult(written)).join("\n")}`;
  const isCopy = leavesOf(also).every((leaf) => said.includes(leaf));
  if (isCopy) return { value, isCopy };
  const { call, tool, mcp, args } = intent;
  const facts = run.state.facts(Date.now(), { call });
  const verdict = await run.equipment.gate.result(
    { tool, mcp, args, result: value },
    facts,
    matches,
  );
  return { value: verdict.result, isCopy, isRefused: verdict.decision === "deny" };
}

function leavesOf(value: Json): string[] {
  return typeof value === "object" ? Object.values(value ?? {}).flatMap(leavesOf) : [`${value}`];
}
