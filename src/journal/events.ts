import type { Json, JsonObject } from "../base/json.js";
import type { Actor } from "../controls/types.js";
import type { ToolRecord } from "../gate/registry.js";
import type { Effect } from "../gate/tool.js";
import type { Verdict } from "../gate/verdict.js";
import type { Outcome, Usage, WaitingItem } from "./outcome.js";

export const EVENT_VERSION = 1;

/** One line of a run's journal. Later versions may add types and fields, and remove none. */
export type RunEvent = EventBody & {
  v: typeof EVENT_VERSION;
  /** The position in the journal, from 1. */
  seq: number;
  /** Milliseconds since 1970. For an event with a verdict, the `now` that controls saw. */
  at: number;
};

export type EventOf<Type extends RunEvent["type"]> = Extract<RunEvent, { type: Type }>;

/** Where a verdict is optional, its absence means that no control matched. */
export type EventBody =
  | { type: "started"; agent: string; actor?: Actor; nonce: string }
  /** A process took the run up again. `actor` is present if the caller gave one. */
  | { type: "resumed"; actor?: Actor }
  /** The agent as it is from here on. */
  | ({ type: "configured"; digest: string } & Configuration)
  | { type: "input"; messageId: string; text: string; context?: JsonObject; verdict?: Verdict }
  | { type: "reply"; step: number; parts: Part[]; usage: Usage; flaw?: Flaw; verdict?: Verdict }
  /** A model call that gave no usable reply. It is tried again if there is a `retryIn`, in ms. */
  | { type: "model_error"; message: string; retryIn?: number; usage?: Usage }
  /** `repeat` marks the check before a further attempt at a call that may have landed. */
  | { type: "decision"; call: string; tool: string; verdict: Verdict; repeat?: true }
  /** Committed before the tool is called. `input` is there if a schema transformed it to `args`. */
  | {
      type: "intent";
      call: string;
      tool: string;
      args: JsonObject;
      input?: JsonObject;
      effect: Effect;
      attempt: number;
    }
  | {
      type: "result";
      call: string;
      tool: string;
      status: ResultStatus;
      /** What the tool returned, or else what went wrong, in words. */
      value: Json;
      /** With `invalid`: what the tool did return, if that can be stored. */
      returned?: Json;
      /** With `failed`: why the `failed` expression could not be evaluated. */
      unjudged?: string;
      verdict?: Verdict;
      /** Who supplied it, if the tool's `run` did not. */
      via?: "reconcile" | "person";
    }
  /** Whether the call landed is unknown. With `error`, a repeat threw, which clears no earlier attempt. */
  | {
      type: "lost";
      call: string;
      tool: string;
      why: "crash" | "timeout" | "interrupted" | "error";
      error?: string;
    }
  /** The latest attempt is known not to have landed, so the call goes to the gate afresh. */
  | { type: "not_run"; call: string; tool: string; via: "reconcile" | "person" | "harness" }
  | ({ type: "waiting"; call: string; binding?: Binding } & WaitingItem)
  | ({ type: "resolved"; id: string; call: string } & Resolution)
  /** The harness warns the model that it is going round in circles. */
  | { type: "nudge"; tool: string }
  | { type: "verification"; checks: CheckResult[] }
  /** `dropped` has the ids of the messages that were queued, and now will never be taken. */
  | { type: "cancel"; key: string; actor?: Actor; reason?: string; dropped?: string[] }
  /** A new message came to a run that had stalled with calls open. Those not started will not be. */
  | { type: "superseded"; messageId: string }
  | ({ type: "outcome" } & Outcome);

export interface Configuration {
  model: string;
  /** What `reins resume` needs to load the agent again. Absent for an agent defined in code. */
  origin?: Origin;
  instructions: string;
  /** Every usable tool, and the names of those that this run is not allowed. */
  tools: ToolRecord[];
  hidden: string[];
  withheld: { name: string; reason: string }[];
  /** One document for each file or inline control. A function appears as `{ code: DIGEST }`. */
  controls: Json[];
  done: Json[];
  limits: JsonObject;
  harness: JsonObject;
}

export interface Origin {
  file: string;
  model: string;
  baseUrl?: string;
}

/** `metadata` is the provider's own. It is never read, and goes back exactly as it came. */
export type Part = { type: "text" | "reasoning"; text: string; metadata?: JsonObject } | CallPart;

export interface CallPart {
  type: "call";
  /** Minted by Reins. Approvals, results and idempotency are keyed on it. */
  id: string;
  /** The provider's id, used on the wire only. Absent if it was empty, malformed or reused. */
  wireId?: string;
  tool: string;
  /** The arguments exactly as the model wrote them. */
  input: string;
  metadata?: JsonObject;
}

/** Why a reply was set aside whole: nothing in it runs, and it is not an answer. */
export type Flaw = "cut_off" | "call_as_text" | "too_many_calls" | "rounded_number";

/**
 * Only `ok` counts for `called()`.
 * - `failed`: the tool returned something that the `failed` expression matches
 * - `error`: it threw
 * - `invalid`: it ran, but the result breaks its output schema, is too large or is not JSON
 * - `timeout`, `interrupted`: a read was given up on
 * - `not_run`: the call never took effect, and will not be tried
 */
export type ResultStatus =
  "ok" | "failed" | "error" | "invalid" | "timeout" | "interrupted" | "not_run";

/** What an approval would cover, besides the arguments shown. */
export interface Binding {
  toolDigest: string;
  controlDigests: string[];
  /** The arguments before rewriting, where they differ from those shown. */
  proposed?: JsonObject;
}

/** The one answer to a waiting item. `actor` is who gave it, and `decidedAt` is when. */
export type Resolution = { actor?: Actor; decidedAt: number } & (
  | { answer: "approved"; args?: JsonObject }
  | { answer: "rejected"; reason?: string }
  | { answer: "expired" }
  | { answer: "landed"; result: Json; via: "reconcile" | "person" }
  | { answer: "not_run"; via: "reconcile" | "person" }
);

export interface CheckResult {
  name: string;
  passed: boolean;
  /** Why it did not pass. */
  message?: string;
}

/** A verdict on a text or a result, less what the event around it already says. */
export function forEvent(verdict: Verdict): Verdict | undefined {
  if (!verdict.matches) return undefined;
  return verdict.changes ? verdict : { ...verdict, text: undefined, result: undefined };
}

/** The text of a reply as the model wrote it. */
export function textOf(parts: readonly Part[]): string {
  let text = "";
  for (const part of parts) if (part.type === "text") text += part.text;
  return text;
}

/** The text of a reply as it may be shown, or undefined if the reply was set aside. */
export function guardedText({ parts, flaw, verdict }: EventOf<"reply">): string | undefined {
  if (flaw || (verdict && verdict.decision !== "allow")) return undefined;
  return verdict?.text ?? textOf(parts);
}
