import { digestOf, type Json } from "../base/json.js";
import { inMillionths } from "../gate/enquiries.js";
import type { Charge } from "../gate/verdict.js";
import type { Call } from "./call.js";
import type { RunEvent } from "./events.js";
import type { Debit } from "./store.js";

/** Controls of one name share their totals, whatever agent they are in. */
export function accountOf(control: string, per: Json): string {
  return digestOf([control, per]);
}

export function debitOf({ control, per, amount, max, window }: Charge, call: string): Debit {
  const most = max === undefined ? undefined : inMillionths(max);
  return { account: accountOf(control, per), call, amount: inMillionths(amount), most, window };
}

/** Whether `event` shows that a charged call had no effect. In any doubt the charge stands. */
export function isRefund(event: RunEvent, { verdict, isRepeated, delegation }: Call): boolean {
  if (!verdict?.charges) return false;
  if (event.type === "not_run" || (event.type === "resolved" && event.answer === "not_run"))
    return true;
  // A sub-agent that fails may have done much of its work.
  if (delegation) return false;
  if (event.type !== "result" || isRepeated || event.unjudged !== undefined) return false;
  return ["failed", "error", "timeout", "not_run"].includes(event.status);
}
