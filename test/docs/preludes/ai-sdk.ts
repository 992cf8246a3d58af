export declare const messages: import("ai").ModelMessage[];
export declare const approvalId: string;
