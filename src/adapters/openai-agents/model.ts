import {
  type AgentInputItem,
  type AgentOutputItem,
  assistant,
  type Model,
  type ModelRequest,
  type StreamEvent,
  Usage,
  user,
} from "@openai/agents";
import { tryParse } from "../../base/json.js";
import type { Exchange } from "../../guest/guest-run.js";
import type { GuestReply, Retry, Tokens } from "../../guest/talk.js";
import { guarded, type MessageForm, replacing, textIn } from "../messages.js";
import type { Visit } from "./tools.js";

const FORM: MessageForm<AgentInputItem> = {
  userText(item) {
    if (!("role" in item) || item.role !== "user") return undefined;
    return typeof item.content === "string" ? item.content : textIn(item.content, "input_text");
  },
  withText(item, text) {
    if (!("role" in item) || item.role !== "user") return item;
    if (typeof item.content === "string") return { ...item, content: text };
    const part = { type: "input_text", text } as const;
    return { ...item, content: replacing(item.content, ({ type }) => type === part.type, part) };
  },
  isFromRun: (item) => !("role" in item) || item.role === "assistant",
};

/** A nested agent's words are its tool's result, and are judged as that. */
export function guardedModel(model: Model, visitOf: () => Visit | undefined): Model {
  const outermost = (): Visit | undefined => (visitOf()?.isNested ? undefined : visitOf());
  const overrides: Model = {
    getRetryAdvice: model.getRetryAdvice?.bind(model),
    async getResponse(given) {
      const visit = outermost();
      if (!visit) return model.getResponse(given);
      const request = await requester(visit, given);
      const exchange = await visit.run.converse(
        (retries) => model.getResponse(request(retries)),
        replyIn,
      );
      const { response, text, wasted } = exchange;
      visit.isGarbled = isGarbled(response.output);
      if (wasted.inputTokens + wasted.outputTokens > 0) response.usage.add(new Usage(wasted));
      if (text === undefined) return response;
      return { ...response, output: withText(response.output, text), providerData: undefined };
    },
    async *getStreamedResponse(given) {
      const visit = outermost();
      if (!visit) return yield* model.getStreamedResponse(given);
      const request = await requester(visit, given);
      let live: StreamEvent[] | undefined;
      if (!visit.run.holdsReplies) {
        live = [];
        for await (const event of model.getStreamedResponse(request([]))) {
          if (event.type === "response_done") live.push(event);
          else yield event;
        }
      }
      const ask = async (retries: readonly Retry[]): Promise<StreamEvent[]> => {
        if (live && retries.length === 0) return live;
        const events: StreamEvent[] = [];
        for await (const event of model.getStreamedResponse(request(retries))) events.push(event);
        return events;
      };
      const read = (events: StreamEvent[]): GuestReply => replyIn(responseIn(events));
      const exchange = await visit.run.converse(ask, read);
      visit.isGarbled = isGarbled(responseIn(exchange.response).output);
      yield* released(exchange);
    },
  };
  // The runner looks at other things on a model, such as its class.
  return new Proxy(model, {
    get: (target, key) => Reflect.get(Object.hasOwn(overrides, key) ? overrides : target, key),
  });
}

async function requester(
  visit: Visit,
  given: ModelRequest,
): Promise<(retries: readonly Retry[]) => ModelRequest> {
  const { guests, run, paused } = visit;
  visit.isGarbled = false;
  // The runner goes on only when every paused call is answered, and an approved one has been made.
  for (const key of paused) await run.answer(key, { approved: false });
  paused.clear();
  const input = await guarded(
    run,
    typeof given.input === "string" ? [user(given.input)] : given.input,
    FORM,
  );
  const tools = guests.offer(given.tools);
  return (retries) => ({
    ...given,
    tools,
    input: [
      ...input,
      ...retries.flatMap(({ text, guidance }) => [assistant(text), user(guidance)]),
    ],
  });
}

function responseIn(events: StreamEvent[]): { output: AgentOutputItem[]; usage?: Tokens } {
  return events.find((event) => event.type === "response_done")?.response ?? { output: [] };
}

function isGarbled(output: AgentOutputItem[]): boolean {
  const calls = output.filter((item) => item.type === "function_call");
  return calls.length > 0 && calls.every((call) => tryParse(call.arguments) === undefined);
}

function isSpeech(item: AgentOutputItem): item is Extract<AgentOutputItem, { role: "assistant" }> {
  return "role" in item && item.role === "assistant";
}

function replyIn({ output, usage }: { output: AgentOutputItem[]; usage?: Tokens }): GuestReply {
  const reasoning = output.flatMap((item) => (item.type === "reasoning" ? item.content : []));
  return {
    text:
      textIn(
        output.filter(isSpeech).flatMap(({ content }) => content),
        "output_text",
        "",
      ) ?? "",
    reasoning: textIn(reasoning, "input_text"),
    calls: output.flatMap((item) => {
      if (item.type === "function_call") return { tool: item.name, args: item.arguments };
      // These are run by the runner, so the reply is no answer.
      return /^(shell|computer|apply_patch)_call$/.test(`${item.type}`)
        ? { tool: `${item.type}` }
        : [];
    }),
    usage,
  };
}

function withText<Item extends AgentOutputItem>(output: Item[], text: string): Item[] {
  const id = output.find(isSpeech)?.id;
  return replacing(output, isSpeech, { ...assistant(text), id } as Item);
}

function* released({
  response: events,
  text,
  wasted,
}: Exchange<StreamEvent[]>): Generator<StreamEvent> {
  for (const event of events) {
    if (event.type !== "response_done") {
      // The provider's raw events have the text as it was.
      if (text === undefined || event.type === "response_started") yield event;
      continue;
    }
    const { output, usage } = event.response;
    usage.inputTokens += wasted.inputTokens;
    usage.outputTokens += wasted.outputTokens;
    usage.totalTokens += wasted.inputTokens + wasted.outputTokens;
    if (text === undefined) yield event;
    else {
      yield { type: "output_text_delta", delta: text };
      const response = {
        ...event.response,
        output: withText(output, text),
        providerData: undefined,
      };
      yield { type: event.type, response };
    }
  }
}
