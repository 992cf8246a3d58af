import type { ModelRequest } from "langchain";
import { altersInputs, rewritesCalls } from "../../guest/gaps.js";
import type { Guests } from "../../guest/guests.js";

/** Warns of middleware that acts in a node of its own, where Reins cannot come before it. */
export function warnOfMiddleware(guests: Guests, request: ModelRequest): void {
  if (altersInputs(guests.plan) && hasNode(request, "SummarizationMiddleware.before_model"))
    guests.warn(
      "Under langchain, the model of summarizationMiddleware reads the user's messages as they were typed, with no mask and none withheld.",
    );
  if (rewritesCalls(guests.plan) && hasNode(request, "HumanInTheLoopMiddleware.after_model"))
    guests.warn(
      'Under langchain, humanInTheLoopMiddleware shows a call before any rewrite, so what runs can differ from what was approved. Use an "ask" control, which shows what will run.',
    );
}

/** Middleware is not told of its neighbours, but each node has a channel, and to read one that is missing throws. */
function hasNode({ runtime }: ModelRequest, name: string): boolean {
  try {
    Object(runtime.configurable).__pregel_read(`branch:to:${name}`);
    return true;
  } catch {
    return false;
  }
}
