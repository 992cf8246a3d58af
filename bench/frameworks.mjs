import { fileURLToPath } from "node:url";
import { langChainModel, openAiModel, strandsModel } from "../test/conformance/models.mjs";
import { TOOL, workload } from "./workload.mjs";

export const CONTROLS = fileURLToPath(new URL("adapters.yaml", import.meta.url));
const { name, description, input } = TOOL;
const TASK = "Fill the order.";

/** Each framework on the workload, with its adapter if there are `options`. A gate outlives its runs, as in a server. */
export function frameworks(options) {
  const adapters = {};
  const contest = (framework, prepare) => async (steps) => {
    if (options) adapters[framework] ??= (await import(`reins/${framework}`)).reins(options);
    const work = workload(steps);
    const reply = () => {
      const call = work.next();
      return call ? { calls: [{ ...call, tool: name }] } : { text: "Done." };
    };
    return { ms: await work.time(await prepare({ ...work, reply, steps }, adapters[framework])) };
  };
  const contests = {
    async "ai-sdk"({ model, run, steps }, guard = (options) => options) {
      const { generateText, stepCountIs } = await import("ai");
      const tools = { [name]: { description, inputSchema: input, execute: run } };
      return () =>
        generateText(guard({ model, tools, stopWhen: stepCountIs(steps), prompt: TASK }));
    },
    async strands({ reply, run }, plugin) {
      const { Agent, tool } = await import("@strands-agents/sdk");
      const tools = [tool({ name, description, inputSchema: input, callback: run })];
      const agent = new Agent({
        model: await strandsModel(reply),
        tools,
        plugins: plugin && [plugin],
        printer: false,
      });
      return () => agent.invoke(TASK);
    },
    async "openai-agents"({ reply, run: execute, steps }, guarded) {
      const { Agent, run, setTracingDisabled, tool } = await import("@openai/agents");
      setTracingDisabled(true);
      const tools = [tool({ name, description, parameters: input, execute })];
      const agent = new Agent({ name: "bench", model: await openAiModel(reply), tools });
      return () => (guarded ?? run)(agent, TASK, { maxTurns: steps });
    },
    async langchain({ reply, run, steps }, middleware) {
      const { createAgent, tool } = await import("langchain");
      const tools = [tool(run, { name, description, schema: input })];
      const agent = createAgent({
        model: await langChainModel(reply),
        tools,
        middleware: middleware ? [middleware] : [],
      });
      return () => agent.invoke({ messages: TASK }, { recursionLimit: steps * 3 });
    },
  };
  return Object.fromEntries(
    Object.entries(contests).map(([framework, prepare]) => [
      framework,
      contest(framework, prepare),
    ]),
  );
}
