import { type Deadline, within, withSignal } from "../base/deadline.js";
import { formatDuration } from "../base/duration.js";
import { messageOf } from "../base/errors.js";
import { clone, type JsonObject } from "../base/json.js";
import { maskSecrets } from "../base/secrets.js";
import type { Cleared } from "../gate/gate.js";
import type { ToolContext } from "../gate/tool.js";
import { OutcomeUnknown, ToolFailure } from "../gate/traits.js";
import type { Call } from "../journal/call.js";
import type { EventOf } from "../journal/events.js";
import { childId } from "../journal/family.js";
import type { RunState } from "../journal/state.js";
import { takeError, takeFailure, takeResult } from "./results.js";
import { type Run, timeLeft } from "./run.js";
import { idempotencyKey, raiseDoubt } from "./waiting.js";

/** A call whose intent has been added to the journal. */
export interface Intended {
  call: Call;
  intent: EventOf<"intent">;
  cleared: Cleared;
}

export function intend({ journal, state }: Run, call: Call, cleared: Cleared): Intended {
  const { tool, args, input } = cleared;
  journal.add({
    type: "intent",
    call: call.part.id,
    tool: tool.name,
    args,
    input: input === args ? undefined : input,
    effect: tool.effect,
    attempt: call.attempts + 1,
    mcp: tool.mcp,
    child: tool.isAgent && childId(state.id, idempotencyKey(state, call.part.id)),
  });
  return { call, intent: call.intent as EventOf<"intent">, cleared };
}

/** The only place where a model's call runs: after its intent is committed, and before its result is. */
export async function execute(run: Run, batch: readonly Intended[]): Promise<void> {
  const { journal, stopper, state } = run;
  await journal.commit();
  if (stopper.reason) {
    for (const { call, intent } of batch) {
      const about = { call: intent.call, tool: intent.tool };
      if (call.isRepeated) journal.add({ type: "lost", ...about, why: "interrupted" });
      else journal.add({ type: "not_run", ...about, via: "harness" });
    }
    return;
  }

  const started = batch.map((intended) => {
    const { tool, value } = intended.cleared;
    const timeout = tool.timeout ?? run.plan.limits.toolTime;
    // To cut a write short for the run's time limit would only put it in doubt.
    const allowed = tool.effect === "read" ? Math.min(timeout, timeLeft(run)) : timeout;
    const pending = within(allowed, stopper, (deadline) => {
      const context = toolContext(state, intended.intent, deadline);
      if (tool.isReader)
        Object.assign(context, { results: state.view.results, bytes: run.plan.portions.result });
      return tool.implementation.run(value, context);
    });
    return { intended, pending, timeout, isOwnTimeout: allowed === timeout };
  });

  for (const { intended, pending, timeout, isOwnTimeout } of started) {
    const { call, intent, cleared } = intended;
    const ending = await pending;
    const about = { call: intent.call, tool: intent.tool };
    const isTimeout = ending.type === "timeout" && isOwnTimeout;
    if (ending.type === "returned") await takeResult(run, intent, ending.value);
    else if (ending.type === "threw") await takeThrown(run, intended, ending.error);
    else if (isTimeout && intent.effect === "read") {
      const value = `The tool timed out after ${formatDuration(timeout)}.`;
      journal.add({ type: "result", ...about, status: "timeout", value });
    } else {
      journal.add({ type: "lost", ...about, why: isTimeout ? "timeout" : "interrupted" });
      if (intent.effect === "write" && !cleared.tool.implementation.reconcile)
        raiseDoubt(journal, call, intent);
    }
    await journal.commit();
  }
}

async function takeThrown(run: Run, { call, intent }: Intended, thrown: unknown): Promise<void> {
  if (thrown instanceof ToolFailure) return takeFailure(run, intent, thrown.message);
  const isCutOff = thrown instanceof OutcomeUnknown && intent.effect !== "read";
  // Told that such a call failed, the model would try again under a new key.
  if (!isCutOff && !call.isRepeated) return takeError(run, intent, thrown);
  const error = maskSecrets(messageOf(thrown));
  run.journal.add({
    type: "lost",
    call: intent.call,
    tool: intent.tool,
    why: isCutOff ? "cut_off" : "error",
    error,
  });
}

export function toolContext(
  state: Pick<RunState, "id" | "nonce" | "actor" | "context">,
  intent: Pick<EventOf<"intent">, "call" | "attempt">,
  deadline: Deadline,
): ToolContext {
  const context = {
    idempotencyKey: idempotencyKey(state, intent.call),
    attempt: intent.attempt,
    // Copies, so that a tool cannot change what later controls see.
    actor: state.actor && (clone(state.actor as JsonObject) as typeof state.actor),
    context: clone(state.context),
    runId: state.id,
    callId: intent.call,
  };
  return withSignal(context, "signal", deadline);
}
