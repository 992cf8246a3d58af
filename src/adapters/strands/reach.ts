import {
  Agent,
  type LocalAgent,
  SummarizingConversationManager,
  type Tool,
} from "@strands-agents/sdk";
import { altersInputs } from "../../guest/gaps.js";
import type { GuestRun } from "../../guest/guest-run.js";
import type { Guests } from "../../guest/guests.js";
import { textIn } from "../messages.js";

// Warnings of what a plugin cannot reach.

const gated = new WeakSet<LocalAgent>();

/** How Strands records a direct call in the conversation. */
const DIRECT_CALL = /^agent\.tool\.\S+ was called\.$/;

/** Strands starts its plugins at the first invocation, and a direct call can come before that. */
export function enlist(guests: Guests, agent: LocalAgent): void {
  gated.add(agent);
  if (agent.messages.some(({ content }) => DIRECT_CALL.test(textIn(content, "textBlock") ?? "")))
    guests.warn(
      "Under strands, no control applies to a call through agent.tool, or to its result, until the agent is initialized. Await agent.initialize() first.",
    );
}

/** Summaries call the model directly, past all middleware. */
export function summarises(agent: LocalAgent): boolean {
  const manager: unknown = Object(agent)._conversationManager;
  return manager instanceof SummarizingConversationManager || agent.contextManager !== undefined;
}

export function warnOfSummaries(guests: Guests): void {
  if (altersInputs(guests.plan))
    guests.warn(
      "Under strands, a model that summarises the conversation reads the user's messages as they were typed, with no mask and none withheld.",
    );
}

/** Comes after a call, since only an agent that has run has started its plugins. */
export function warnOfSubAgent(guests: Guests, run: GuestRun, tool: Tool): void {
  if (!("agent" in tool && tool.agent instanceof Agent)) return;
  if (!gated.has(tool.agent))
    guests.warn(
      `Under strands, the agent behind ${tool.name} has no reins plugin, so no control applies to its own calls.`,
    );
  if (Object(tool).delegate && run.holdsReplies)
    guests.warn(
      `Under strands, ${tool.name} is a delegate, so its answer is streamed before this agent's controls judge it.`,
    );
}
