import {
  AfterInvocationEvent,
  type AgentStreamEvent,
  type ExecuteToolContext,
  type ExecuteToolResult,
  ExecuteToolStage,
  type InvokeModelContext,
  type InvokeModelResult,
  InvokeModelStage,
  type LocalAgent,
  Message,
  type MiddlewareNext,
  ModelStreamUpdateEvent,
  type Plugin,
  TextBlock,
  type Tool,
  ToolResultBlock,
} from "@strands-agents/sdk";
import { adapt, type JournalledGate } from "../agent/create-gate.js";
import type { GateOptions } from "../agent/gate-plan.js";
import { identityShape } from "../agent/options.js";
import { toJson } from "../base/json.js";
import { asText } from "../base/kept.js";
import { remembering } from "../base/remember.js";
import { checked } from "../base/shape.js";
import type { GuestRun } from "../guest/guest-run.js";
import type { Guests } from "../guest/guests.js";
import type { Report } from "../guest/report.js";
import type { GuestReply, Retry } from "../guest/talk.js";
import type { GuestTool } from "../guest/tools.js";
import { guarded, type MessageForm, replacing, textIn } from "./messages.js";

/** In `appState`, so that a session brings its run back with it. */
const RUN_KEY = "reins.run";

type Invocation = Pick<InvokeModelContext, "agent" | "invocationState">;

/**
 * A plugin that puts a Strands agent behind the gate. An agent's conversation is one run, unless
 * `invocationState.reins` gives an `id`. That is also where `actor` and `context` go.
 */
export function reins(options: GateOptions | JournalledGate): Plugin & { gate: JournalledGate } {
  const { gate, guests } = adapt(options, "strands");
  return {
    name: "reins",
    gate,
    initAgent(agent) {
      const runOf = remembering((state: Invocation["invocationState"]) =>
        runFor(guests, agent, state),
      );
      const retried = new Map<string, number>();
      let used: GuestRun | undefined;
      agent.addMiddleware(InvokeModelStage, (context, next) => {
        retried.clear();
        used = runOf(context.invocationState);
        return callModel(guests, used, context, next);
      });
      agent.addMiddleware(ExecuteToolStage, async function* (context, next) {
        // A hook that retries a tool means to run it again.
        const { toolUseId } = context.toolUse;
        const tries = retried.get(toolUseId) ?? 0;
        const key = tries === 0 ? toolUseId : `${toolUseId} again ${tries}`;
        const result = yield* callTool(runOf(context.invocationState), key, context, next);
        retried.set(toolUseId, tries + 1);
        return result;
      });
      agent.addHook(AfterInvocationEvent, async () => {
        await used?.finish();
        used = undefined;
      });
    },
  };
}

function runFor(guests: Guests, agent: LocalAgent, state: Invocation["invocationState"]): GuestRun {
  const identity = checked(identityShape, state.reins ?? {}, "invocationState.reins");
  const run = guests.run({ id: agent.appState.get(RUN_KEY)?.toString(), ...identity });
  agent.appState.set(RUN_KEY, run.id);
  return run;
}

const isText = ({ type }: { type: string }): boolean => type === "textBlock";

const FORM: MessageForm<Message> = {
  userText: ({ role, content }) => (role === "user" ? textIn(content, "textBlock") : undefined),
  withText: (message, text) =>
    new Message({ ...message, content: replacing(message.content, isText, new TextBlock(text)) }),
  isFromRun: ({ role }) => role === "assistant",
};

async function* callModel(
  guests: Guests,
  run: GuestRun,
  context: InvokeModelContext,
  next: MiddlewareNext<InvokeModelContext, InvokeModelResult, AgentStreamEvent>,
): AsyncGenerator<AgentStreamEvent, InvokeModelResult, undefined> {
  const messages = await guarded(run, context.messages as Message[], FORM);
  const toolSpecs = guests.offer([...context.toolSpecs]);
  const request = (retries: readonly Retry[]): InvokeModelContext => ({
    ...context,
    toolSpecs,
    messages: [...messages, ...retries.flatMap(exchangeOf)],
  });
  const streamed = run.holdsReplies ? undefined : yield* next(request([]));
  let held: AgentStreamEvent[] = [];
  const { response, text, wasted } = await run.converse(async (retries) => {
    if (streamed && retries.length === 0) return streamed;
    held = [];
    const events = next(request(retries));
    for (;;) {
      const event = await events.next();
      if (event.done) return event.value;
      held.push(event.value);
    }
  }, replyIn);

  const { result } = response;
  const usage = result.metadata?.usage;
  if (usage) {
    usage.inputTokens += wasted.inputTokens;
    usage.outputTokens += wasted.outputTokens;
    usage.totalTokens += wasted.inputTokens + wasted.outputTokens;
  }
  if (text === undefined) {
    yield* held;
    return response;
  }
  yield* withStreamedText(held, text, context);
  return { result: { ...result, message: FORM.withText(result.message, text) } };
}

function exchangeOf({ text, guidance }: Retry): Message[] {
  return [
    new Message({ role: "assistant", content: [new TextBlock(text)] }),
    new Message({ role: "user", content: [new TextBlock(guidance)] }),
  ];
}

function replyIn({ result: { message, metadata } }: InvokeModelResult): GuestReply {
  const { content } = message;
  return {
    text: textIn(content, "textBlock", "") ?? "",
    reasoning: textIn(content, "reasoningBlock"),
    calls: content.flatMap((block) =>
      block.type === "toolUseBlock" ? { tool: block.name, args: block.input } : [],
    ),
    usage: metadata?.usage,
  };
}

/** The events of a reply, with `text` in one piece where the model's own began. */
function* withStreamedText(
  events: AgentStreamEvent[],
  text: string,
  { agent, invocationState }: Invocation,
): Generator<AgentStreamEvent> {
  let [delta, block] = [text, text];
  for (const item of events) {
    const isDelta =
      item.type === "modelStreamUpdateEvent" &&
      item.event.type === "modelContentBlockDeltaEvent" &&
      item.event.delta.type === "textDelta";
    if (isDelta && delta) {
      const event = {
        type: "modelContentBlockDeltaEvent",
        delta: { type: "textDelta", text: delta },
      } as const;
      yield new ModelStreamUpdateEvent({ agent, invocationState, event });
      delta = "";
    } else if (item.type === "contentBlockEvent" && isText(item.contentBlock)) {
      if (block) yield Object.assign(item, { contentBlock: new TextBlock(block) });
      block = "";
    } else if (!isDelta) yield item;
  }
}

const describe = remembering(
  ({ name, description, toolSpec }: Tool): GuestTool => ({
    name,
    description,
    input: toolSpec.inputSchema as GuestTool["input"],
  }),
);

async function* callTool(
  run: GuestRun,
  key: string,
  context: ExecuteToolContext,
  next: MiddlewareNext<ExecuteToolContext, ExecuteToolResult, AgentStreamEvent>,
): AsyncGenerator<AgentStreamEvent, ExecuteToolResult, undefined> {
  const { tool, toolUse } = context;
  if (!tool) return yield* next(context);
  const saying = (text: string, isOk: boolean, rest: ToolResultBlock["content"] = []) => ({
    result: new ToolResultBlock({
      toolUseId: toolUse.toolUseId,
      status: isOk ? "success" : "error",
      content: [new TextBlock(text), ...rest],
    }),
  });
  const admission = await run.admitWithPause(
    { tool: describe(tool), args: toolUse.input, key },
    (item) => context.interrupt({ name: "reins", reason: toJson(item) }).response,
  );
  if (admission.type === "waiting") return saying(admission.words, false);
  if (admission.type === "over") return saying(admission.say(), admission.status === "ok");

  let returned: ExecuteToolResult | undefined;
  let isPaused = false;
  try {
    returned = yield* next({ ...context, toolUse: { ...toolUse, input: admission.args } });
  } catch (error) {
    isPaused = Object(error).name === "InterruptError";
    throw error;
  } finally {
    if (isPaused) await run.suspend(admission);
    else if (!returned) await run.report(admission, { isInterrupted: true });
  }
  const delivery = await run.report(admission, reportOf(returned.result));
  if (!delivery.isAltered && !admission.conceal) return returned;
  const media = returned.result.content.filter(({ type }) => !/^(text|json)Block$/.test(type));
  return saying(
    delivery.say(),
    delivery.status === "ok",
    delivery.status === "withheld" ? [] : media,
  );
}

function reportOf({ status, content, error }: ToolResultBlock): Report {
  const values = content.flatMap((block) => {
    // Strands wraps what is not an object.
    if (block.type === "jsonBlock") return [toJson(Object(block.json).$value ?? block.json)];
    return block.type === "textBlock" ? [block.text] : [];
  });
  const text = (): string => values.map(asText).join("\n");
  if (status === "error") return error ? { error } : { failure: text() };
  return { value: values.length === 1 ? values[0] : text() };
}
