import { z } from "zod";
import { ReinsError } from "../base/errors.js";
import { isObject, type Json, type JsonObject, tryParse, valueAt } from "../base/json.js";
import { parseShape } from "../base/shape.js";
import { codeSource } from "../base/source.js";
import { actorShape, jsonObject } from "../controls/shapes.js";
import { refusal } from "../gate/verdict.js";
import { type CallPart, EVENT_VERSION, type EventBody, type RunEvent } from "../journal/events.js";
import { NO_USAGE } from "../journal/outcome.js";
import { instantIn } from "../text/time.js";

const OTHER_FORMAT = "is in the AI SDK's format. Convert it to OpenAI's or Anthropic's messages";

// A tool's content can be a list of its own records, which have no type.
const block = z
  .looseObject({ type: z.unknown().optional() })
  .refine(({ type }) => !/^(dynamic-tool|tool-)/.test(`${type}`), OTHER_FORMAT);
const callee = z.looseObject({
  name: z.string(),
  arguments: z.unknown().optional(),
  input: z.unknown().optional(),
});
const toolCall = z.preprocess(
  (given) => (isObject(given) && given.custom ? { ...given, function: given.custom } : given),
  z.looseObject({ id: z.unknown().optional(), function: callee }),
);

const messagesShape = z.array(
  z.looseObject({
    role: z.enum(["system", "developer", "user", "assistant", "tool", "function"]),
    content: z
      .union([
        z.string(),
        z.array(z.union([z.string(), block])),
        z.record(z.string(), z.unknown()),
        z.union([z.number(), z.boolean()]).transform(String),
      ])
      .nullish(),
    parts: z.never(OTHER_FORMAT).optional(),
    tool_calls: z.array(toolCall).nullish(),
    function_call: callee.nullish(),
  }),
);
type Message = z.output<typeof messagesShape>[number];

interface Turn {
  text: string;
  calls: {
    id: unknown;
    tool: string;
    input: string;
    result?: { text: string; isError: boolean };
  }[];
}

/** What a transcript may say of its run, in a step's words. A field of another shape means something else. */
const settingShape = z.object({
  actor: actorShape.optional().catch(undefined),
  context: jsonObject.optional().catch(undefined),
  now: z.string().optional().catch(undefined),
});

/** OpenAI's or Anthropic's messages as the events that a run would have had. */
export function runOf(
  transcript: Json,
  options: { messagesKey: string; position: number; agent: string; at: number },
): RunEvent[] {
  const { messagesKey, position, agent } = options;
  const { actor, context, now } = settingShape.parse(isObject(transcript) ? transcript : {});
  const at =
    now === undefined ? options.at : instantIn(codeSource(now, `Transcript ${position}, now`));
  const bodies = turnsOf(messagesIn(transcript, messagesKey, position)).flatMap(
    (turn, step): EventBody[] =>
      typeof turn === "string"
        ? [{ type: "input", messageId: `${step}`, text: turn, context }]
        : eventsOfTurn(turn, step),
  );
  return [{ type: "started", agent, actor, nonce: "" } as const, ...bodies].map(
    (body, index): RunEvent => ({ v: EVENT_VERSION, seq: index + 1, at, ...body }),
  );
}

function messagesIn(transcript: Json, key: string, position: number): Message[] {
  const list = Array.isArray(transcript) ? transcript : valueAt(transcript, key.split("."));
  if (!Array.isArray(list)) {
    const lists = Object.keys(Object(transcript)).filter((name) =>
      Array.isArray(Object(transcript)[name]),
    );
    const mend =
      lists.length > 0
        ? `Try --messages-key ${lists.join(" or ")}.`
        : "Each must be, or hold, a list of messages.";
    throw new ReinsError("invalid", `Transcript ${position} has no list under "${key}". ${mend}`);
  }
  return parseShape(messagesShape, codeSource(list, `Transcript ${position}, message`));
}

/** Anthropic also has `mcp_tool_use`, `server_tool_use`, `web_search_tool_result` and more. */
function blocksOf({ content }: Pick<Message, "content">, ending: string): JsonObject[] {
  return (Array.isArray(content) ? content : []).filter((item) =>
    `${Object(item).type}`.endsWith(ending),
  ) as JsonObject[];
}

function textIn(content: unknown): string {
  if (!Array.isArray(content))
    return typeof content === "string" ? content : content ? JSON.stringify(content) : "";
  if (content.some((item) => typeof item !== "string" && !item?.type))
    return JSON.stringify(content);
  return content
    .flatMap((item) => (typeof item === "string" ? item : (item.text ?? [])))
    .join("\n");
}

/** Some logs encode the arguments twice. */
function argumentsIn(given: unknown): string {
  const text = textIn(given).trim() || "{}";
  const inner = tryParse(text);
  return typeof inner === "string" ? inner : text;
}

/** A user's message is text. */
function turnsOf(messages: readonly Message[]): (string | Turn)[] {
  const turns: (string | Turn)[] = [];
  const open: Turn["calls"][] = [];
  // Ids repeat in real logs, so a result goes to the nearest call that has none.
  const answer = (id: unknown, said: unknown, isError: unknown): void => {
    const isWaiting = (call: Turn["calls"][number]): boolean => call.id === id && !call.result;
    const call = open.findLast((calls) => calls.some(isWaiting))?.find(isWaiting);
    if (call) call.result = { text: textIn(said), isError: isError === true };
  };
  for (const message of messages) {
    const { role, content, tool_calls, function_call } = message;
    if (role === "tool" || role === "function") {
      answer(role === "tool" ? message.tool_call_id : message.name, content, message.is_error);
    } else if (role === "user") {
      if (textIn(content).trim()) turns.push(textIn(content));
    } else if (role === "assistant") {
      const calls = [
        ...(tool_calls ?? []).map(({ id, function: { name, arguments: args, input } }) => [
          id,
          name,
          args ?? input,
        ]),
        ...(function_call
          ? [[function_call.name, function_call.name, function_call.arguments]]
          : []),
        ...blocksOf(message, "tool_use").map(({ id, name, input }) => [id, name, input]),
      ].map(([id, tool, input]) => ({ id, tool: `${tool}`, input: argumentsIn(input) }));
      open.push(calls);
      turns.push({ text: textIn(content), calls });
    }
    for (const result of blocksOf(message, "tool_result"))
      answer(result.tool_use_id, result.content, result.is_error);
  }
  return turns;
}

function eventsOfTurn({ text, calls }: Turn, step: number): EventBody[] {
  const parts = calls.map(
    ({ tool, input }, index): CallPart => ({
      type: "call",
      id: `call_${step}_${index}`,
      tool,
      input,
    }),
  );
  const ends = parts.flatMap(({ id: call, tool, input }, index): EventBody[] => {
    const args = tryParse(input);
    if (!isObject(args))
      return [
        { type: "decision", call, tool, verdict: refusal("steer", "arguments", "Not JSON.") },
      ];
    const result = calls[index]?.result;
    const status = result ? (result.isError ? "error" : "ok") : "interrupted";
    return [
      { type: "decision", call, tool, verdict: { decision: "allow", controls: [], args } },
      { type: "intent", call, tool, args, effect: "write", attempt: 1 },
      { type: "result", call, tool, status, value: result?.text ?? null },
    ];
  });
  return [
    { type: "reply", step, parts: [{ type: "text", text }, ...parts], usage: NO_USAGE },
    ...ends,
  ];
}
