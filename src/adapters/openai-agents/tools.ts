import type { AsyncLocalStorage } from "node:async_hooks";
import { type FunctionTool, getCurrentSpan, type Tool } from "@openai/agents";
import { tryParse } from "../../base/json.js";
import type { GuestRun } from "../../guest/guest-run.js";
import type { Guests } from "../../guest/guests.js";
import type { Report } from "../../guest/report.js";
import type { GuestTool } from "../../guest/tools.js";

/** One call of the guarded `run`. */
export interface Visit {
  guests: Guests;
  run: GuestRun;
  /** The ids of the calls that it resumes, until each has been made or refused. */
  paused: Set<string>;
  hasAgentTools: boolean;
  /** Inside a tool, which may run an agent of its own. */
  isNested?: true;
}

/** How the SDK words an exception, which it gives the model as if the tool had returned it. */
const CAUGHT = "An error occurred while running the tool.";

export function guardedTool(tool: Tool, visits: AsyncLocalStorage<Visit>): Tool {
  const warn = (gap: string): void =>
    visits.getStore()?.guests.warn(`Under openai-agents, ${tool.name} ${gap}.`);
  if (tool.type !== "function") {
    warn("is no function tool, so no control applies to its calls");
    return tool;
  }
  const isAgent = "on" in tool;
  if (isAgent && !visits.getStore()?.hasAgentTools)
    warn('is an agent, whose own calls are gated only if it is listed in "agentTools"');
  const { name, description, parameters } = tool;
  const described: GuestTool = { name, description, input: parameters };

  const needsApproval: FunctionTool["needsApproval"] = async (context, input, key) => {
    const needs = await tool.needsApproval(context, input, key);
    const run = visits.getStore()?.run;
    const { hold, args } = (await run?.preview({ tool: described, args: input, key })) ?? {};
    if (needs || hold?.item.kind === "approval") return true;
    return args !== undefined && tool.needsApproval(context, args as never, key);
  };

  const invoke: FunctionTool["invoke"] = async (context, text, details) => {
    const visit = visits.getStore();
    if (!visit) return tool.invoke(context, text, details);
    const { run, paused } = visit;
    const key = details?.toolCall?.callId;
    if (key !== undefined && paused.delete(key)) await run.answer(key, { approved: true });
    const admission = await run.admit({
      tool: described,
      args: tryParse(text || "{}") ?? text,
      key,
    });
    if (admission.type === "waiting") return admission.words;
    if (admission.type === "over") return admission.say();

    const input = admission.isChanged ? JSON.stringify(admission.args) : text;
    let output: unknown;
    try {
      output = await visits.run({ ...visit, isNested: true }, () =>
        tool.invoke(context, input, details),
      );
    } catch (error) {
      await run.report(admission, details?.signal?.aborted ? { isInterrupted: true } : { error });
      throw error;
    }
    // A nested agent that pauses returns nothing, and is invoked again on resume.
    if (isAgent && output === "") {
      await run.suspend(admission);
      return output;
    }
    const parts = partsIn(output);
    const delivery = await run.report(admission, reportOf(output, parts));
    if (!delivery.isAltered && !admission.conceal) return output;
    const media =
      delivery.status === "withheld" ? [] : (parts ?? []).filter(({ type }) => type !== "text");
    return media.length > 0 ? [{ type: "text", text: delivery.say() }, ...media] : delivery.say();
  };

  // The SDK keeps more on a tool than its type says.
  const copy = Object.create(Object.getPrototypeOf(tool), Object.getOwnPropertyDescriptors(tool));
  return Object.assign(copy, { needsApproval, invoke });
}

/** The parts of an output that is content, as an MCP tool's is, and not data. */
function partsIn(output: unknown): { type: string; text?: string }[] | undefined {
  const parts = [output].flat().map((part) => Object(part));
  const isContent = ({ type, text, image, file, data }: Record<string, unknown>): boolean =>
    type === "text"
      ? typeof text === "string"
      : /^(image|file)$/.test(`${type}`) && Boolean(image ?? file ?? data);
  return parts.length > 0 && parts.every(isContent) ? parts : undefined;
}

function reportOf(output: unknown, parts: ReturnType<typeof partsIn>): Report {
  const value = parts ? parts.flatMap(({ text }) => text ?? []).join("\n") : output;
  const hasFailed =
    getCurrentSpan()?.error || (typeof value === "string" && value.startsWith(CAUGHT));
  return hasFailed
    ? { failure: typeof value === "string" ? value : JSON.stringify(value) }
    : { value };
}
