import { breathe, within } from "../base/deadline.js";
import { canonical } from "../base/json.js";
import { type CheckResult, forEvent } from "../journal/events.js";
import type { Message } from "../journal/inbox.js";
import type { Ending, Outcome } from "../journal/outcome.js";
import { callModel } from "./call-model.js";
import { dispatch } from "./dispatch.js";
import { runCheck } from "./done.js";
import { hold, lookAgain } from "./hold.js";
import { outOfTime } from "./limits.js";
import { type Action, messageToTake, nextAction } from "./next.js";
import { markCrashed, recover, settle } from "./recover.js";
import { type Run, timeLeft } from "./run.js";
import { abandon, conclude, copyMail } from "./wind-up.js";

/** The one loop, for start and resume, streaming or not. */
export async function loop(run: Run): Promise<Outcome> {
  const { journal, stopper } = run;
  markCrashed(journal);
  for (;;) {
    await breathe();
    copyMail(journal);
    // The journal now holds the cancel, which does not reach messages sent after it.
    if (stopper.reason === "cancelled")
      stopper.reason = run.signal?.aborted ? "interrupted" : undefined;

    const ending = await perform(run, nextAction(run));
    if (!ending) continue;
    const outcome = await conclude(journal, ending);
    if (stopper.reason || !messageToTake(run)) return outcome;
  }
}

/** Does one action and journals what happened. Gives an ending if the run can go no further. */
function perform(run: Run, action: Action): Promise<Ending | undefined> | Ending | undefined {
  switch (action.type) {
    case "take_message":
      return takeMessage(run, action.message);
    case "call_model":
      return callModel(run);
    case "dispatch":
      return dispatch(run);
    case "recover":
      return recover(run, action.call, action.intent);
    case "settle":
      return settle(run, action.call);
    case "hold":
      return hold(run, action.call);
    case "look_again":
      return lookAgain(run).then(() => undefined);
    case "abandon":
      return abandon(run.journal);
    case "nudge":
      return void run.journal.add({ type: "nudge", tool: action.tool });
    case "verify":
      return verify(run, action.answer);
    case "end":
      return action.ending;
  }
}

async function takeMessage(run: Run, message: Message): Promise<undefined> {
  const { journal, state } = run;
  const { messageId, text } = message;
  const actor = run.actor ?? message.actor ?? state.actor;
  const context = message.context ?? state.context;
  const equipment = await run.plan.equip({ runId: state.id, actor, context });
  if (!run.actor && canonical(actor) !== canonical(state.actor))
    journal.add({ type: "resumed", actor });
  if (equipment.configuration.digest !== run.equipment.configuration.digest) {
    journal.add({ type: "configured", ...equipment.configuration });
  }
  run.equipment = equipment;
  const now = Date.now();
  const verdict = await equipment.gate.text("input", text, {
    ...state.facts(now, { reply: [] }),
    context,
  });
  journal.add(
    { type: "input", messageId, text, context: message.context, verdict: forEvent(verdict) },
    now,
  );
}

async function verify(run: Run, answer: string): Promise<Ending | undefined> {
  const { journal, plan } = run;
  await journal.commit();
  const now = Date.now();
  const checks: CheckResult[] = [];
  for (const rule of plan.done) {
    const facts = run.state.facts(now);
    const ending = await within(timeLeft(run), run.stopper, () => runCheck(rule, answer, facts));
    if (ending.type !== "returned")
      return ending.type === "timeout" ? outOfTime(plan.limits) : undefined;
    checks.push(ending.value);
  }
  journal.add({ type: "verification", checks }, now);
  return undefined;
}
