import { Worker } from "node:worker_threads";
import { onGiveUp } from "../base/deadline.js";
import { messageOf } from "../base/errors.js";
import { keepContents } from "../base/json.js";
import type { Tool, ToolContext } from "../gate/tool.js";
import { OutcomeUnknown } from "../gate/traits.js";

/** As text, so that it needs no file of its own, wherever this module is bundled to. */
const THREAD = `
  import { parentPort, workerData } from "node:worker_threads";
  const { url, index, method, args, context } = workerData;
  try {
    const tool = (await import(url)).default[index];
    const value = await tool[method](args, { ...context, signal: new AbortController().signal });
    parentPort.postMessage({ value: JSON.parse(JSON.stringify(value, ${keepContents}) ?? "null") });
  } catch (error) {
    parentPort.postMessage({ error: String(error?.message ?? error) });
  }`;

/** Tool number `index` of the module at `url`, with each call in a thread that can be stopped. */
export function isolated(tool: Tool<unknown>, url: string, index: number): object {
  const inThread = (method: "run" | "reconcile") =>
    typeof tool[method] !== "function"
      ? tool[method]
      : (args: unknown, { signal, ...context }: ToolContext): Promise<unknown> =>
          call({ url, index, method, args, context }, signal);
  return { ...tool, isolate: undefined, run: inThread("run"), reconcile: inThread("reconcile") };
}

async function call(workerData: object, signal: AbortSignal): Promise<unknown> {
  const script = new URL(`data:text/javascript,${encodeURIComponent(THREAD)}`);
  const worker = new Worker(script, { workerData });
  onGiveUp(signal, () => worker.terminate());
  try {
    return await new Promise((resolve, reject) => {
      const die = (how: string): void => reject(new OutcomeUnknown(`its thread ${how}`));
      worker.on("message", ({ value, error }) =>
        error === undefined ? resolve(value) : reject(new Error(error)),
      );
      worker.on("error", (error) => die(`crashed: ${messageOf(error)}`));
      worker.on("exit", (code) => die(`exited with code ${code}`));
    });
  } finally {
    void worker.terminate();
  }
}
