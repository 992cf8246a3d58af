import type { Agent } from "@openai/agents";

export declare const run: ReturnType<typeof import("reins/openai-agents").reins>;
export declare const agent: Agent;
export const first = () => run(agent, "Refund order A-1");
export declare const result: Awaited<ReturnType<typeof first>>;
