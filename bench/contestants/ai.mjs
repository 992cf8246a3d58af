import { generateText, stepCountIs } from "ai";
import { TOOL, workload } from "../workload.mjs";

export async function memory(steps) {
  const { model, run, time } = workload(steps);
  const { name, description, input } = TOOL;
  const tools = { [name]: { description, inputSchema: input, execute: run } };
  const stopWhen = stepCountIs(steps);
  return {
    ms: await time(() => generateText({ model, tools, stopWhen, prompt: "Fill the order." })),
  };
}
