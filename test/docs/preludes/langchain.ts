export declare const Command: typeof import("@langchain/langgraph").Command;
export declare const agent: ReturnType<typeof import("langchain").createAgent>;
export declare const config: { configurable: { thread_id: string } };
