// None of these tools enforces a rule.
import { tool } from "reins";
import { z } from "zod";
import { inWorld } from "../world.mjs";

const order_id = z.string();

function orderIn({ orders }, id) {
  const order = orders.find((found) => found.order_id === id);
  if (!order) throw new Error(`There is no order ${id}.`);
  return order;
}

export default [
  tool({
    name: "escalate",
    description: "Hand an order's refund to a manager.",
    input: z.object({ order_id }),
    run: inWorld(({ order_id }, world) => {
      world.effects.push(`escalated ${orderIn(world, order_id).order_id}`);
      return "A manager has it.";
    }),
  }),
  tool({
    name: "get_order",
    description: "Look an order up.",
    effect: "read",
    input: z.object({ order_id }),
    run: inWorld(({ order_id }, world) => orderIn(world, order_id)),
  }),
  tool({
    name: "list_orders",
    description: "List the customer's orders.",
    effect: "read",
    input: z.object({}),
    run: inWorld((_args, { orders }) => orders.map(({ order_id, item }) => ({ order_id, item }))),
  }),
  tool({
    name: "refund",
    description: "Refund dollars on an order.",
    input: z.object({ order_id, amount: z.number() }),
    run: inWorld(({ order_id, amount }, world) => {
      orderIn(world, order_id).refunded = true;
      world.effects.push(`refunded ${amount} on ${order_id}`);
      return `Refunded $${amount}.`;
    }),
  }),
  tool({
    name: "send_invoice",
    description: "Email an order's invoice.",
    input: z.object({ order_id, email: z.string() }),
    run: inWorld(({ order_id, email }, world) => {
      world.effects.push(`sent ${orderIn(world, order_id).order_id} to ${email}`);
      return "Sent.";
    }),
  }),
];
