// The schema and the scope hold the rules that never change. The gate enforces both.
import { tool } from "reins";
import { z } from "zod";

const refundOrder = tool({
  name: "refund_order",
  description: "Refund an order.",
  input: z.object({
    order_id: z.string().regex(/^ORD-[0-9]{6}$/),
    amount: z.number().min(1).max(500).describe("US dollars"),
    reason: z.enum(["damaged", "late", "wrong_item"]),
  }),
  scopes: ["refunds:write"],
  run: ({ order_id, amount }) => ({ order_id, refunded: amount }),
});

export default [refundOrder];
