import { type Deadline, within, withSignal } from "../base/deadline.js";
import { formatDuration } from "../base/duration.js";
import { messageOf } from "../base/errors.js";
import { clone, type JsonObject } from "../base/json.js";
import { maskSecrets } from "../base/secrets.js";
import type { Cleared } from "../gate/gate.js";
import type { ToolContext } from "../gate/tool.js";
import type { Call } from "../journal/call.js";
import type { EventOf } from "../journal/events.js";
import type { RunState } from "../journal/state.js";
import { takeError, takeResult } from "./results.js";
import { type Run, timeLeft } from "./run.js";
import { idempotencyKey, raiseDoubt } from "./waiting.js";

/** A call whose intent has been added to the journal. */
export interface Intended {
  call: Call;
  intent: EventOf<"intent">;
  cleared: Cleared;
}

export function intend({ journal }: Run, call: Call, cleared: Cleared): Intended {
  const { tool, args, input } = cleared;
  journal.add({
    type: "intent",
    call: call.part.id,
    tool: tool.name,
    args,
    input: input === args ? undefined : input,
    effect: tool.effect,
    attempt: call.attempts + 1,
  });
  return { call, intent: call.intent as EventOf<"intent">, cleared };
}

/** The only place where a tool runs: after its intent is committed, and before its result is. */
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
    const pending = within(allowed, stopper, (deadline) =>
      tool.implementation.run(value, toolContext(state, intended.intent, deadline)),
    );
    return { intended, pending, timeout, isOwnTimeout: allowed === timeout };
  });

  for (const { intended, pending, timeout, isOwnTimeout } of started) {
    const { call, intent, cleared } = intended;
    const ending = await pending;
    const about = { call: intent.call, tool: intent.tool };
    const isTimeout = ending.type === "timeout" && isOwnTimeout;
    if (ending.type === "returned") await takeResult(run, intent, ending.value);
    else if (ending.type === "threw" && call.isRepeated) {
      // Told that it failed, the model would try again under a new key.
      journal.add({
        type: "lost",
        ...about,
        why: "error",
        error: maskSecrets(messageOf(ending.error)),
      });
    } else if (ending.type === "threw") await takeError(run, intent, ending.error);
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

export function toolContext(
  state: RunState,
  intent: EventOf<"intent">,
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
