import { AIMessage, type BaseMessage, HumanMessage, ToolMessage } from "@langchain/core/messages";
import { toJsonSchema } from "@langchain/core/utils/json_schema";
import { Command, interrupt, isCommand, isGraphBubbleUp } from "@langchain/langgraph";
import {
  type AgentMiddleware,
  createMiddleware,
  type ModelRequest,
  type ToolCallRequest,
} from "langchain";
import { adapt, type JournalledGate } from "../agent/create-gate.js";
import type { GateOptions } from "../agent/gate-plan.js";
import { identityShape } from "../agent/options.js";
import { remembering } from "../base/remember.js";
import { checked } from "../base/shape.js";
import type { GuestRun } from "../guest/guest-run.js";
import type { Guests } from "../guest/guests.js";
import type { GuestReply } from "../guest/talk.js";
import type { GuestTool } from "../guest/tools.js";
import { guarded, type MessageForm, replacing, textIn } from "./messages.js";

/** With structured output, a model call gives its messages together with the parsed value. */
type ModelResponse = AIMessage | { structuredResponse: unknown; messages: BaseMessage[] };

/**
 * Middleware that puts a `createAgent` behind the gate. List it last. A thread is one run, and
 * `configurable.reins` takes `id`, `actor` and `context`.
 */
export function reins(
  options: GateOptions | JournalledGate,
): AgentMiddleware & { gate: JournalledGate } {
  const { gate, guests } = adapt(options, "langchain");
  // With no thread, a conversation is known by its messages. A field of state would cost a fifth more.
  const runIds = new WeakMap<BaseMessage, string>();
  const runFor = ({ runtime, state }: ModelRequest | ToolCallRequest): GuestRun => {
    const { thread_id, reins: given } = runtime.configurable ?? {};
    const { id = thread_id?.toString(), ...caller } =
      given === undefined ? {} : checked(identityShape, given, "configurable.reins");
    const known = id ?? state.messages.findLast((message) => runIds.has(message));
    return guests.run({ ...caller, id: typeof known === "object" ? runIds.get(known) : known });
  };
  const middleware = createMiddleware({
    name: "reins",
    async wrapModelCall(request, handler) {
      const run = runFor(request);
      const reply = await callModel(guests, run, request, handler as never);
      runIds.set(reply, run.id);
      return reply;
    },
    wrapToolCall: (request, handler) => callTool(runFor(request), request, handler as never),
  });
  return Object.assign(middleware as AgentMiddleware, { gate });
}

function contentWith({ content }: BaseMessage, text: string): BaseMessage["content"] {
  if (typeof content === "string") return text;
  return replacing(content, ({ type }) => type === "text", { type: "text", text });
}

function textOf({ content }: BaseMessage, joint?: string): string | undefined {
  return typeof content === "string" ? content : textIn(content, "text", joint);
}

const FORM: MessageForm<BaseMessage> = {
  userText: (message) => (message.type === "human" ? textOf(message) : undefined),
  withText: (message, text) => {
    const { id, name, additional_kwargs } = message;
    return new HumanMessage({ id, name, additional_kwargs, content: contentWith(message, text) });
  },
  isFromRun: ({ type }) => type === "ai" || type === "tool",
};

async function callModel(
  guests: Guests,
  run: GuestRun,
  given: ModelRequest,
  handler: (request: ModelRequest) => Promise<ModelResponse>,
): Promise<AIMessage> {
  const messages = await guarded(run, given.messages, FORM);
  const request = { ...given, ...offered(guests, given), messages };
  // LangGraph streams a model's tokens by itself, unless it has this tag.
  if (run.holdsReplies) request.model = Object(given.model).withConfig({ tags: ["nostream"] });
  const { response, text, wasted } = await run.converse((retries) => {
    if (retries.length === 0) return handler(request);
    const exchanges = retries.flatMap((retry) => [
      new AIMessage(retry.text),
      new HumanMessage(retry.guidance),
    ]);
    return handler({ ...request, messages: [...messages, ...exchanges] });
  }, replyIn);
  if ("structuredResponse" in response) {
    if (text === undefined) return response as never;
    const changed = [new AIMessage(text)];
    return { structuredResponse: JSON.parse(text), messages: changed } as never;
  }
  const usage = response.usage_metadata;
  if (usage) {
    usage.input_tokens += wasted.inputTokens;
    usage.output_tokens += wasted.outputTokens;
    usage.total_tokens += wasted.inputTokens + wasted.outputTokens;
  }
  if (text === undefined) return response;
  const { id, name, tool_calls, additional_kwargs, response_metadata } = response;
  const kept = { id, name, tool_calls, additional_kwargs, usage_metadata: usage };
  // Some providers keep a second copy of their output there, and send that back.
  const metadata = { ...response_metadata, output: undefined };
  return new AIMessage({
    ...kept,
    response_metadata: metadata,
    content: contentWith(response, text),
  });
}

/** LangChain lets no tool be changed, so hints go to the system message. */
function offered(guests: Guests, { tools, systemMessage }: ModelRequest): Partial<ModelRequest> {
  const named = tools.map((tool) => ({ tool, name: `${tool.name}`, description: "" }));
  const allowed = guests.offer(named);
  for (const { tool } of named)
    if (!("invoke" in tool))
      guests.warn(
        `Under langchain, ${tool.name ?? tool.type} is run by its provider, so no control applies to its calls.`,
      );
  if (allowed === named) return {};
  const hints = allowed.flatMap(({ name, description }) =>
    description ? `${name}: ${description}` : [],
  );
  return {
    tools: allowed.map(({ tool }) => tool),
    systemMessage:
      hints.length > 0 ? systemMessage.concat(`\n\n${hints.join("\n")}`) : systemMessage,
  };
}

function replyIn(response: ModelResponse): GuestReply {
  if ("structuredResponse" in response)
    return { text: JSON.stringify(response.structuredResponse) };
  const { input_tokens: inputTokens, output_tokens: outputTokens } = response.usage_metadata ?? {};
  const blocks = typeof response.content === "string" ? [] : response.contentBlocks;
  return {
    text: textOf(response, "") ?? "",
    reasoning: blocks
      .flatMap((block) => (block.type === "reasoning" ? block.reasoning : []))
      .join("\n"),
    calls: response.tool_calls?.map(({ name, args }) => ({ tool: name, args })),
    usage: { inputTokens, outputTokens },
  };
}

const describe = remembering((tool: NonNullable<ToolCallRequest["tool"]>): GuestTool => {
  const { name, description = "", schema } = Object(tool);
  return { name, description, input: schema && toJsonSchema(schema) };
});

async function callTool(
  run: GuestRun,
  request: ToolCallRequest,
  handler: (request: ToolCallRequest) => Promise<ToolMessage | Command>,
): Promise<ToolMessage | Command> {
  const { toolCall, tool, runtime } = request;
  const { name, id: key = "" } = toolCall;
  const saying = (
    content: BaseMessage["content"],
    isOk: boolean,
    artifact?: unknown,
  ): ToolMessage =>
    new ToolMessage({
      name,
      tool_call_id: key,
      content,
      artifact,
      status: isOk ? "success" : "error",
    });
  // With no checkpointer there is no pause, and the call waits in the inbox.
  const canPause = Boolean(runtime.configurable?.__pregel_checkpointer);
  const admission = await run.admitWithPause(
    { tool: tool ? describe(tool) : { name }, args: toolCall.args, key },
    (item) => (canPause ? interrupt({ reins: item }) : undefined),
  );
  if (admission.type === "waiting") return saying(admission.words, false);
  if (admission.type === "over") return saying(admission.say(), admission.status === "ok");

  let returned: ToolMessage | Command;
  try {
    returned = await handler({ ...request, toolCall: { ...toolCall, args: admission.args } });
  } catch (error) {
    if (isGraphBubbleUp(error)) await run.suspend(admission);
    else if (runtime.signal?.aborted) await run.report(admission, { isInterrupted: true });
    // An error that passes through middleware ends the run, which it would not have without Reins.
    else return saying((await run.report(admission, { error })).say(), false);
    throw error;
  }

  const sent: unknown[] = isCommand(returned)
    ? [Object(returned.update).messages ?? []].flat()
    : [returned];
  const message = sent.find((each): each is ToolMessage => Object(each).tool_call_id === key);
  const text = (message && textOf(message)) ?? "";
  const delivery = await run.report(
    admission,
    message?.status === "error" ? { failure: text } : { value: text },
  );
  if (!message || (!delivery.isAltered && !admission.conceal)) return returned;
  const changed =
    delivery.status === "withheld"
      ? saying(delivery.say(), false)
      : saying(contentWith(message, delivery.say()), delivery.status === "ok", message.artifact);
  if (!isCommand(returned)) return changed;
  const messages = sent.map((each) => (each === message ? changed : each));
  const { graph, goto, resume } = returned;
  return new Command({ graph, goto, resume, update: { ...Object(returned.update), messages } });
}
