import type { PromptMessage } from "../context/request.js";

const BREAKPOINT = { anthropic: { cacheControl: { type: "ephemeral" } } };

/**
 * Marks three of Anthropic's four breakpoints: the instructions, which outlast a compaction; the end
 * of the last request, since it looks back only 20 blocks for a hit; and the end of this one.
 */
export function withBreakpoints(prompt: readonly PromptMessage[]): PromptMessage[] {
  const endOfLast = prompt.findLastIndex(({ role }) => role === "assistant") - 1;
  return prompt.map((message, index) =>
    message.role === "system" || index === endOfLast || index === prompt.length - 1
      ? { ...message, providerOptions: BREAKPOINT }
      : message,
  );
}
