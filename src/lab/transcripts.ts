import { createReadStream } from "node:fs";
import { JSONParser } from "@streamparser/json";
import { z } from "zod";
import { messageOf, ReinsError } from "../base/errors.js";
import { isObject, type Json, type JsonObject, tryParse, valueAt } from "../base/json.js";
import { parseShape } from "../base/shape.js";
import { codeSource, whyUnreadable } from "../base/source.js";
import { sentence } from "../base/words.js";
import { refusal } from "../gate/verdict.js";
import type { CallPart, EventBody } from "../journal/events.js";
import { NO_USAGE } from "../journal/outcome.js";

/** The transcripts in a JSON array or in JSON Lines, one at a time, however large the file. */
export async function* transcriptsIn(file: string): AsyncGenerator<Json> {
  const ready: Json[] = [];
  let parser: JSONParser | undefined;
  let count = 0;
  const decoder = new TextDecoder("utf-8", { fatal: true });
  try {
    for await (const bytes of createReadStream(file)) {
      const text = decoder.decode(bytes, { stream: true });
      if (!parser && text.trim())
        parser = parserFor(text.trimStart(), (found) => ready.push(found));
      try {
        parser?.write(text);
      } finally {
        count += ready.length;
      }
      yield* ready.splice(0);
    }
    if (parser && !parser.isEnded) parser.end();
  } catch (error) {
    const isSyntax = parser && !Object(error).code;
    const cause = isSyntax
      ? `${file} is not valid JSON after ${count} transcripts: ${sentence(messageOf(error))} Mend it, or check that it is whole.`
      : `Cannot read ${file}: ${whyUnreadable(error)}`;
    throw new ReinsError("invalid", cause);
  }
}

/** A list at the top holds either transcripts, or the messages of one. */
function parserFor(start: string, onTranscript: (transcript: Json) => void): JSONParser {
  const paths = start.startsWith("[") ? ["$", "$.*"] : ["$"];
  const parser = new JSONParser({ separator: "", keepStack: false, paths });
  const messages: Json[] = [];
  parser.onValue = ({ value, key }) => {
    if (typeof key === "string") throw new Error("lists and objects are mixed at the top");
    if (key === undefined && paths.length > 1) {
      if (messages.length > 0) onTranscript(messages.splice(0));
    } else if (key !== undefined && isObject(value) && "role" in value) messages.push(value);
    else onTranscript(value as Json);
  };
  return parser;
}

const block = z.looseObject({ type: z.string() });
const content = z.union([z.string(), z.array(z.union([z.string(), block]))]).nullish();
const callee = z.looseObject({ name: z.string(), arguments: z.unknown().optional() });

const messagesShape = z.array(
  z.looseObject({
    role: z.enum(["system", "developer", "user", "assistant", "tool", "function"]),
    content: z.union([content, z.record(z.string(), z.unknown())]),
    tool_calls: z.array(z.looseObject({ id: z.unknown().optional(), function: callee })).nullish(),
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

/** OpenAI's or Anthropic's messages as the events that a run would have had. */
export function eventsOf(transcript: Json, key: string, position: number): EventBody[] {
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
  const messages = parseShape(messagesShape, codeSource(list, `Transcript ${position}, message`));
  return turnsOf(messages).flatMap((turn, step): EventBody[] =>
    typeof turn === "string"
      ? [{ type: "input", messageId: `${step}`, text: turn }]
      : eventsOfTurn(turn, step),
  );
}

function blocksOf({ content }: Pick<Message, "content">, type: string): JsonObject[] {
  return (Array.isArray(content) ? content : []).filter(
    (item) => Object(item).type === type,
  ) as JsonObject[];
}

function textIn(content: unknown): string {
  if (Array.isArray(content))
    return content
      .flatMap((item) => (typeof item === "string" ? item : (item.text ?? [])))
      .join("\n");
  return typeof content === "string" ? content : content ? JSON.stringify(content) : "";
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
      for (const result of blocksOf(message, "tool_result"))
        answer(result.tool_use_id, result.content, result.is_error);
      if (textIn(content).trim()) turns.push(textIn(content));
    } else if (role === "assistant") {
      const calls = [
        ...(tool_calls ?? []).map((call) => [call.id, call.function.name, call.function.arguments]),
        ...(function_call
          ? [[function_call.name, function_call.name, function_call.arguments]]
          : []),
        ...blocksOf(message, "tool_use").map(({ id, name, input }) => [id, name, input]),
      ].map(([id, tool, input]) => ({ id, tool: `${tool}`, input: textIn(input).trim() || "{}" }));
      open.push(calls);
      turns.push({ text: textIn(content), calls });
    }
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
