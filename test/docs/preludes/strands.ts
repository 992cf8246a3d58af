import type * as strands from "@strands-agents/sdk";

export declare const Agent: typeof strands.Agent;
export declare const InterruptResponseContent: typeof strands.InterruptResponseContent;
export declare const agent: strands.Agent;
export declare const model: strands.Model;
export declare const tools: strands.Tool[];
