import { agent } from "reins";
import { scriptedModel } from "reins/testing";

/** A run that needs no person has only these tools. */
export const SAFE_TOOLS = ["read", "idempotent", "reconciling"];
export const ALL_TOOLS = [...SAFE_TOOLS, "write"];

/**
 * The agent for a job: `turns` lists the tools of each reply. `ask` reaches the ledger. With
 * `isLying`, the idempotent tool is not, which is a fault that the checks must catch.
 */
export function agentFor({ id, turns, isLying }, store, ask) {
  const attemptOf = ({ idempotencyKey, attempt }) => ({ key: idempotencyKey, attempt });
  const apply = (once) => (args, context) => ask("apply", { ...args, ...attemptOf(context), once });
  const reconcile = (_args, context) => ask("find", attemptOf(context));
  const tools = [
    { name: "read", effect: "read", run: ({ label }) => ({ receipt: label }) },
    { name: "idempotent", effect: "idempotent", run: apply(!isLying) },
    { name: "reconciling", run: apply(false), reconcile },
    { name: "write", run: apply(false) },
  ];
  const model = scriptedModel(({ step, prompt }) => {
    const calls = turns[step]?.map((tool, at) => ({
      tool,
      args: { label: labelOf(id, step, at) },
    }));
    const results = prompt.flatMap(({ role, content }) => (role === "tool" ? content : []));
    return calls ?? results.map(({ output }) => output.value).join("\n");
  });
  const input = { type: "object", properties: { label: { type: "string" } } };
  return agent({
    name: "chaos",
    model,
    store,
    tools: tools.map((tool) => ({ ...tool, input })),
    // One call can be killed many times running, and that is no reason to give it up here.
    limits: { attempts: 1000 },
  });
}

export function labelOf(id, step, position) {
  return `${id}/${step}.${position}`;
}
