import type { Stopper } from "../base/deadline.js";
import type { JsonObject } from "../base/json.js";
import type { Prompt } from "../context/prompt.js";
import type { ToolSpec } from "../context/request.js";
import type { ControlSet } from "../controls/control-set.js";
import type { Actor } from "../controls/types.js";
import type { Gate } from "../gate/gate.js";
import type { RegisteredTool } from "../gate/registry.js";
import type { Configuration } from "../journal/events.js";
import type { Message } from "../journal/inbox.js";
import type { Journal } from "../journal/journal.js";
import type { RunState } from "../journal/state.js";
import type { DoneRule } from "./done.js";
import type { Price, SettledLimits } from "./limits.js";
import type { Model } from "./model.js";
import type { Repetition } from "./repetition.js";

/** An agent, as the loop needs it. */
export interface Plan {
  readonly agent: string;
  readonly model: Model;
  readonly instructions: string;
  readonly tools: ReadonlyMap<string, RegisteredTool>;
  /** Tools' names by the names that the model knows them by. */
  readonly namesOnWire: ReadonlyMap<string, string>;
  readonly controls: ControlSet;
  readonly done: readonly DoneRule[];
  readonly limits: SettledLimits;
  readonly price: Price | undefined;
  readonly loopDetection: boolean;
  readonly recoverCalls: boolean;
  equip(run: RunInfo): Promise<Equipment>;
}

/** What an `allow` function is told. */
export interface RunInfo {
  runId: string;
  actor: Actor | undefined;
  context: JsonObject;
}

/** The parts of a plan that depend on whom the run is for. */
export interface Equipment {
  readonly gate: Gate;
  readonly specs: readonly ToolSpec[];
  readonly configuration: Configuration & { digest: string };
}

export type StopReason = "interrupted" | "cancelled" | "ousted";

/** A run while this process drives it. Whatever must outlive the process is in the journal. */
export interface Run {
  readonly plan: Plan;
  readonly journal: Journal;
  readonly state: RunState;
  readonly prompt: Prompt;
  readonly repetition: Repetition | undefined;
  readonly stopper: Stopper<StopReason>;
  readonly signal: AbortSignal | undefined;
  readonly startedAt: number;
  /** The actor that the caller gave, which is fresher than one on a queued message. */
  readonly actor: Actor | undefined;
  /** The caller's own message. */
  readonly message: Message | undefined;
  /** Whether to go on to messages that were queued after that one. */
  readonly drains: boolean;
  /** Gets text as the model writes it, when no control could take it back. */
  readonly onText: ((text: string) => void) | undefined;
  /** The calls that `reconcile` has been asked about by this process. */
  readonly reconciled: Set<string>;
  equipment: Equipment;
}

/** Milliseconds of `limits.time` that remain. Time with no process at work is not counted. */
export function timeLeft({ plan, state, startedAt }: Run): number {
  const unjournalled = Date.now() - Math.max(state.latestAt, startedAt);
  return plan.limits.time - state.task.elapsed - unjournalled;
}
