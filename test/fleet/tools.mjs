// Each write is labelled by its run and step, so the ledger sees a repeat under any key.
const input = {
  type: "object",
  properties: { step: { type: "number" }, time: { type: "number" } },
};

async function ask(path, body, { idempotencyKey: key, attempt }) {
  const request = { method: "POST", body: JSON.stringify({ ...body, key, attempt }) };
  return (await fetch(process.env.WORLD + path, request)).json();
}

const apply =
  (once) =>
  ({ step, time }, context) =>
    ask("/apply", { label: `${context.runId}/${step}`, time, once }, context);

export default [
  { name: "read", effect: "read", run: ({ step }) => ({ step }) },
  { name: "idempotent", effect: "idempotent", run: apply(true) },
  { name: "reconciling", run: apply(false), reconcile: (_, context) => ask("/find", {}, context) },
  { name: "write", run: apply(false) },
  { name: "asking", run: apply(false) },
  { name: "expiring", run: apply(false) },
].map((tool) => ({ ...tool, input }));
