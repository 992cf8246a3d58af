import { mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { z } from "zod";

export const TOOL = {
  name: "add_item",
  description: "Add an item to the order.",
  input: z.object({ item: z.number().int() }),
};

const USAGE = { inputTokens: { total: 10 }, outputTokens: { total: 5 } };

/**
 * The same work for every contestant: a model that answers at once, with one tool call a step and
 * an answer on the last. `first` is how many steps have been taken already.
 */
export function workload(steps, first = 0) {
  let step = first;
  let calls = first;
  const next = () => (++step < steps ? { id: `c${step}`, args: { item: step } } : undefined);
  const doGenerate = async () => {
    const call = next();
    const part = call
      ? {
          type: "tool-call",
          toolCallId: call.id,
          toolName: TOOL.name,
          input: JSON.stringify(call.args),
        }
      : { type: "text", text: "Done." };
    const finishReason = { unified: call ? "tool-calls" : "stop" };
    return { content: [part], finishReason, usage: USAGE, warnings: [] };
  };
  return {
    next,
    model: {
      specificationVersion: "v4",
      provider: "instant",
      modelId: "model",
      supportedUrls: {},
      doGenerate,
    },
    async run({ item }) {
      calls++;
      return { item, status: "added" };
    },
    /** Times `work`, and throws unless it did all of the workload. */
    async time(work) {
      const start = performance.now();
      await work();
      const ms = performance.now() - start;
      if (step !== steps || calls !== steps - 1)
        throw new Error(`${step} steps and ${calls} calls were made, of ${steps} steps.`);
      return ms;
    },
  };
}

/** Gives `work` a path for a database, and adds the bytes that it leaves there to its time. */
export async function onDisk(work) {
  const folder = mkdtempSync(join(tmpdir(), "reins-bench-"));
  try {
    const ms = await work(join(folder, "bench.db"));
    const sizes = readdirSync(folder).map((name) => statSync(join(folder, name)).size);
    return { ms, bytes: sizes.reduce((sum, size) => sum + size) };
  } finally {
    rmSync(folder, { recursive: true });
  }
}
