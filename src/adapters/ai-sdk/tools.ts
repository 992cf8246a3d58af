import {
  asSchema,
  type Schema,
  type Tool,
  type ToolApprovalConfiguration,
  type ToolApprovalStatus,
  type ToolSet,
} from "ai";
import { canonical, type JsonObject, toJson } from "../../base/json.js";
import { asText } from "../../base/kept.js";
import { remembering } from "../../base/remember.js";
import type { Delivery } from "../../guest/delivery.js";
import type { GuestRun } from "../../guest/guest-run.js";
import type { Guests } from "../../guest/guests.js";
import type { GuestTool } from "../../guest/tools.js";
import { replacing, textIn } from "../messages.js";

export interface ToolSettings {
  tools?: ToolSet;
  toolApproval?: ToolApprovalConfiguration<ToolSet, never>;
}

type RunOf = () => Promise<GuestRun>;
type Execution = Parameters<NonNullable<Tool["execute"]>>[1];
type ModelOutput = Awaited<ReturnType<NonNullable<Tool["toModelOutput"]>>>;

/** The SDK has parsed the arguments by the time that Reins sees them, so the gate needs no schema. */
const describerOf = remembering((tool: Tool) => {
  const byName = new Map<string, GuestTool>();
  return (name: string): GuestTool => {
    const description = typeof tool.description === "string" ? tool.description : "";
    if (!byName.has(name)) byName.set(name, { name, description });
    return byName.get(name) as GuestTool;
  };
});

export function guardedTools(
  guests: Guests,
  runOf: RunOf,
  { tools, toolApproval }: ToolSettings,
): ToolSettings {
  if (!tools) return {};
  const gated = new Map<string, GuestTool>();
  const entries = Object.entries(tools as Record<string, Tool>).map(([name, tool]) => {
    if (!tool.execute) {
      guests.warn(`Under ai-sdk, ${name} has no execute, so no control applies to its calls.`);
      return [name, tool];
    }
    const described = describerOf(tool)(name);
    gated.set(name, described);
    return [name, guardedTool(runOf, described, tool)];
  });

  /** The user's own check comes first, and sees again whatever a rule would change. */
  const approval = async (
    call: { toolName: string; toolCallId: string; input: unknown },
    own: (input: unknown) => ToolApprovalStatus | PromiseLike<ToolApprovalStatus>,
  ): Promise<ToolApprovalStatus> => {
    const status = await own(call.input);
    const tool = gated.get(call.toolName);
    if (!tool || typeOf(status) === "denied") return status;
    const run = await runOf();
    const { hold, args } = await run.preview({ tool, args: call.input, key: call.toolCallId });
    const again = args && (await own(withChanges(call.input, args)));
    if (typeOf(again) === "denied") return again;
    if (hold?.item.kind === "approval") return { type: "user-approval", reason: hold.item.reason };
    return typeOf(again) === "user-approval" ? again : status;
  };

  if (typeof toolApproval === "function") {
    return {
      tools: Object.fromEntries(entries),
      toolApproval: (options) =>
        approval(options.toolCall, (input) =>
          toolApproval({ ...options, toolCall: { ...options.toolCall, input } }),
        ),
    };
  }
  const approvals = { ...toolApproval };
  for (const toolName of gated.keys()) {
    const own =
      toolApproval && Object.hasOwn(toolApproval, toolName) ? toolApproval[toolName] : undefined;
    const { needsApproval } = tools[toolName] as Tool;
    // An entry here takes the place of the tool's `needsApproval`, so it has to ask that itself.
    approvals[toolName] = (given, options) =>
      approval({ toolName, toolCallId: options.toolCallId, input: given }, async (input) => {
        if (own) return typeof own === "function" ? own(input, options) : own;
        const needs =
          typeof needsApproval === "function"
            ? await needsApproval(input, { ...options, context: options.toolContext })
            : needsApproval;
        return needs ? "user-approval" : undefined;
      });
  }
  return { tools: Object.fromEntries(entries), toolApproval: approvals };
}

function typeOf(status: ToolApprovalStatus): string | undefined {
  return typeof status === "object" ? status.type : status;
}

/** `args` is JSON, so what the gate left alone is taken from `input`, which may hold a Date. */
function withChanges(input: unknown, args: JsonObject): Record<string, unknown> {
  const given = Object(input);
  const isSame = (key: string): boolean => canonical(toJson(given[key])) === canonical(args[key]);
  return Object.fromEntries(
    Object.entries(args).map(([key, value]) => [
      key,
      key in given && isSame(key) ? given[key] : value,
    ]),
  );
}

function guardedTool(runOf: RunOf, described: GuestTool, tool: Tool): Tool {
  const schema = asSchema(tool.inputSchema);
  const altered = new Map<string, Delivery>();
  const handOver = (key: string, delivery: Delivery): unknown => {
    if (delivery.status !== "ok") throw new Error(delivery.say());
    altered.set(key, delivery);
    return delivery.value;
  };

  /** `onProgress` gets what a generator yields before its result. */
  const execute = async (
    given: unknown,
    options: Execution,
    onProgress?: (output: unknown) => void,
  ) => {
    const run = await runOf();
    const key = options.toolCallId;
    altered.delete(key);
    const admission = await run.admit({ tool: described, args: given, key });
    if (admission.type === "waiting") throw new Error(admission.words);
    if (admission.type === "over") return handOver(key, admission);
    let value: unknown;
    try {
      const input = admission.isChanged
        ? await checkedChange(schema, given, admission.args)
        : given;
      value = await tool.execute?.(input, options);
      if (Object(value)[Symbol.asyncIterator]) {
        const isOpen = !admission.conceal && !run.holdsResults(described);
        for await (value of value as AsyncIterable<unknown>) if (isOpen) onProgress?.(value);
      }
    } catch (error) {
      const report = options.abortSignal?.aborted ? ({ isInterrupted: true } as const) : { error };
      const delivery = await run.report(admission, report);
      const isOwnError =
        options.abortSignal?.aborted || (!delivery.isAltered && !admission.conceal);
      throw isOwnError ? error : new Error(delivery.say());
    }
    const delivery = await run.report(admission, { value });
    return delivery.isAltered || admission.conceal ? handOver(key, delivery) : value;
  };

  const isGenerator = tool.execute?.constructor.name === "AsyncGeneratorFunction";
  return {
    ...tool,
    // Otherwise the SDK converts it to JSON Schema again at every step.
    inputSchema: schema,
    execute: isGenerator
      ? (input, options) => progressOf(execute.bind(null, input, options))
      : execute,
    toModelOutput(options) {
      const { output, toolCallId } = options;
      const delivery = altered.get(toolCallId);
      const own = tool.toModelOutput?.(options);
      if (delivery) return Promise.resolve(own).then((shown) => withNotes(shown, delivery));
      if (own) return own;
      return typeof output === "string"
        ? { type: "text", value: output }
        : { type: "json", value: toJson(output) };
    },
  } as Tool;
}

/** The value is not taken from the schema, which would apply its transforms a second time. */
async function checkedChange(schema: Schema, given: unknown, args: JsonObject): Promise<unknown> {
  const checked = await schema.validate?.(args);
  if (checked?.success === false)
    throw new Error(
      `The changed arguments do not fit the tool, so it was not run: ${checked.error.message}`,
    );
  return withChanges(given, args);
}

function progressOf(
  work: (onProgress: (output: unknown) => void) => Promise<unknown>,
): AsyncIterable<unknown> {
  return new ReadableStream({
    async start(controller) {
      controller.enqueue(await work((output) => controller.enqueue(output)));
      controller.close();
    },
  });
}

/** The tool's own `toModelOutput` may hide part of a result, so the gate's words go around what it shows. */
function withNotes(shown: ModelOutput | undefined, delivery: Delivery): ModelOutput {
  if (shown?.type === "content") {
    const text = delivery.say(textIn(shown.value, "text") ?? "");
    return {
      ...shown,
      value: replacing(shown.value, ({ type }) => type === "text", { type: "text", text }),
    };
  }
  return { type: "text", value: delivery.say(shown && asText(toJson(Object(shown).value))) };
}
