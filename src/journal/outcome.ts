import type { JsonObject } from "../base/json.js";

export interface Usage {
  /** Cached tokens included. */
  inputTokens: number;
  outputTokens: number;
  totalTokens: number;
  /** Present if the agent has a price. */
  usd?: number;
}

/** A call that needs a person. */
export interface WaitingItem {
  id: string;
  /** `in_doubt`: the call was started, and nobody knows whether it landed. */
  kind: "approval" | "in_doubt";
  tool: string;
  args: JsonObject;
  reason: string;
  /** The scopes that an approver must hold. */
  by?: string[];
  /** Milliseconds since 1970. */
  expiresAt?: number;
  /** With `in_doubt`: the key that the tool was given, to look the call up by. */
  idempotencyKey?: string;
}

export function isExpired({ expiresAt = Infinity }: WaitingItem): boolean {
  return Date.now() >= expiresAt;
}

export type LimitName = "steps" | "time" | "tokens" | "usd";

export type Ending =
  /** `done`: every done check passed. `answered`: the agent has none. */
  | { status: "done" | "answered"; output: string }
  | { status: "waiting"; waiting: WaitingItem[] }
  /** Resumable with a higher limit. */
  | { status: "limit"; reason: LimitName; detail: string }
  /** `failed` is resumable, and so is `cancelled` with the reason "interrupted". */
  | { status: "stuck" | "unverified" | "denied" | "failed" | "cancelled"; reason: string };

export type Status = Ending["status"];

/** How a run stopped. `steps` and `usage` cover the whole run. */
export type Outcome = Ending & {
  runId: string;
  steps: number;
  usage: Usage;
  reason?: string;
  detail?: string;
  /** Unless the run is `done` or `answered`, at most the model's latest words, not an answer. */
  output?: string;
  waiting?: WaitingItem[];
};

export const NO_USAGE: Usage = { inputTokens: 0, outputTokens: 0, totalTokens: 0 };

export function addUsage(a: Usage, b: Usage): Usage {
  const sum: Usage = {
    inputTokens: a.inputTokens + b.inputTokens,
    outputTokens: a.outputTokens + b.outputTokens,
    totalTokens: a.totalTokens + b.totalTokens,
  };
  if (a.usd !== undefined || b.usd !== undefined) sum.usd = (a.usd ?? 0) + (b.usd ?? 0);
  return sum;
}
