// A tool is a plain object. Its `input` is JSON Schema or a Zod schema.
export default [
  {
    name: "give_discount",
    description: "Give a discount on an order.",
    input: {
      type: "object",
      properties: { order_id: { type: "string" }, percent: { type: "integer" } },
      required: ["order_id", "percent"],
    },
    effect: "write",
    run: ({ order_id, percent }) => ({ order_id, discount_percent: percent }),
  },
];
