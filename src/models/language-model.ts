import type {
  LanguageModelV3,
  LanguageModelV3CallOptions,
  LanguageModelV3Content,
  LanguageModelV3FinishReason,
  LanguageModelV3FunctionTool,
  LanguageModelV3Prompt,
  LanguageModelV3StreamPart,
  LanguageModelV3Usage,
} from "@ai-sdk/provider";
import { withSignal } from "../base/deadline.js";
import { messageOf } from "../base/errors.js";
import { type JsonObject, mayHaveBeenRounded, toJson } from "../base/json.js";
import { remembering } from "../base/remember.js";
import type { ToolSpec } from "../context/request.js";
import {
  type Model,
  ModelFailure,
  type ModelPart,
  type ModelReply,
  Overflow,
} from "../run/model.js";
import { withBreakpoints } from "./cache.js";
import { forcing } from "./forced-call.js";
import { plainSchema, strictSchema } from "./provider-schema.js";

/** Any AI SDK language model of provider specification v3 or v4. */
export interface LanguageModel {
  readonly specificationVersion: "v3" | "v4";
  readonly provider: string;
  readonly modelId: string;
  doGenerate(options: never): PromiseLike<unknown>;
  doStream(options: never): PromiseLike<unknown>;
}

export interface ModelSettings {
  temperature?: number;
  topP?: number;
  seed?: number;
  maxOutputTokens?: number;
  /** Passed to the provider as they are. */
  providerOptions?: Record<string, unknown>;
  /** For servers that end complete replies with no finish reason. A cut-off one then passes too. */
  allowMissingFinish?: boolean;
  /** Asks the provider to hold the model to the schemas. Default: true for OpenAI alone. */
  strictSchemas?: boolean;
  /** Marks what to cache, for Anthropic, which caches nothing unasked. Default: true. */
  cacheBreakpoints?: boolean;
}

type Block = Extract<LanguageModelV3Content, { type: "text" | "reasoning" }>;

interface Generated {
  content: LanguageModelV3Content[];
  finishReason?: LanguageModelV3FinishReason;
  usage?: LanguageModelV3Usage;
}

/** The one place that speaks the AI SDK's provider interface. v4 agrees with v3 on all it uses. */
export function fromLanguageModel(given: LanguageModel, settings: ModelSettings): Model {
  const model = given as unknown as LanguageModelV3;
  const {
    allowMissingFinish = false,
    strictSchemas,
    cacheBreakpoints = true,
    ...passed
  } = settings;
  const isStrict = strictSchemas ?? /^openai\.(chat|responses)$/.test(model.provider);
  // APIs in OpenAI's style send arguments as text. For the others, the provider's package parses them.
  const keepsDigits = /^(?!google).*\.(chat|responses)$|^scripted$/.test(model.provider);
  const isMarked = cacheBreakpoints && /(^|\.)anthropic(\.|$)/.test(model.provider);
  const functionsOf = remembering((tools: readonly ToolSpec[]) =>
    tools.map((spec) => toFunction(spec, isStrict)),
  );
  return {
    name: `${model.provider}/${model.modelId}`,
    async reply({ prompt, tools, purpose, answerSchema, mustCall }, { deadline, onChunk }) {
      const functions = functionsOf(tools);
      const options: LanguageModelV3CallOptions = {
        prompt: (isMarked && !purpose ? withBreakpoints(prompt) : prompt) as LanguageModelV3Prompt,
        tools: functions.length > 0 ? functions : undefined,
        ...(passed as Partial<LanguageModelV3CallOptions>),
      };
      if (mustCall) Object.assign(options, forcing(mustCall, model.provider));
      if (answerSchema)
        options.responseFormat = { type: "json", name: "answer", schema: answerSchema };
      // Providers ignore this. A middleware or a scripted model can tell such a request by it.
      if (purpose) options.providerOptions = { ...options.providerOptions, reins: { purpose } };
      withSignal(options, "abortSignal", deadline);
      try {
        const generated = onChunk
          ? await collect((await model.doStream(options)).stream, onChunk, deadline.signal)
          : await model.doGenerate(options);
        const reply = toReply(generated, allowMissingFinish);
        if (
          !keepsDigits &&
          reply.parts.some((part) => part.type === "call" && mayHaveBeenRounded(part.input))
        )
          reply.isRounded = true;
        return reply;
      } catch (error) {
        throw classify(error);
      }
    },
  };
}

function toFunction(
  { name, description, inputSchema }: ToolSpec,
  isStrict: boolean,
): LanguageModelV3FunctionTool {
  const plain = plainSchema(inputSchema);
  if (!isStrict) return { type: "function", name, description, inputSchema: plain };
  const strict = strictSchema(plain);
  return {
    type: "function",
    name,
    description,
    inputSchema: strict ?? plain,
    strict: strict !== undefined,
  };
}

async function collect(
  stream: ReadableStream<LanguageModelV3StreamPart>,
  onChunk: (text: string) => void,
  signal: AbortSignal,
): Promise<Generated> {
  const generated: Generated = { content: [] };
  const blocks = new Map<string, Block>();
  const take = (part: LanguageModelV3StreamPart): void => {
    onChunk(part.type === "text-delta" ? part.delta : "");
    if (part.type === "tool-call") generated.content.push(part);
    if (part.type === "finish")
      Object.assign(generated, { finishReason: part.finishReason, usage: part.usage });
    // One provider reports a missing finish reason as an error. `toReply` treats them all alike.
    if (part.type === "error" && !/without a finish reason/.test(messageOf(part.error)))
      throw part.error;
    const [type, phase] = part.type.split("-");
    if ((type !== "text" && type !== "reasoning") || !("id" in part)) return;
    const key = `${type} ${part.id}`;
    const open = phase === "start" ? undefined : blocks.get(key);
    const block = open ?? ({ type, text: "" } as Block);
    blocks.set(key, block);
    if (!open) generated.content.push(block);
    if ("delta" in part) block.text += part.delta;
    if ("providerMetadata" in part)
      block.providerMetadata = part.providerMetadata ?? block.providerMetadata;
  };
  try {
    await stream.pipeTo(new WritableStream({ write: take }), { signal });
  } catch (error) {
    if (isOverflow(error)) throw error;
    throw new ModelFailure(`the stream broke off: ${messageOf(error)}`);
  }
  return generated;
}

function toReply(
  { content, finishReason, usage }: Generated,
  allowMissingFinish: boolean,
): ModelReply {
  const parts = content.map(toPart).filter((part) => part !== undefined);
  const { unified = "other", raw } = finishReason ?? {};
  const hasCalls = parts.some(({ type }) => type === "call");
  const isMissing = (unified === "other" || unified === "error") && !raw;
  const isNormal =
    (unified === "stop" && raw !== "pause_turn") ||
    (unified === "tool-calls" && hasCalls) ||
    (isMissing && allowMissingFinish);
  const finish =
    unified === "length" ? unified : unified === "content-filter" ? "content_filter" : "abnormal";
  const inputTokens = usage?.inputTokens?.total;
  const outputTokens = usage?.outputTokens?.total;
  return {
    parts,
    finish: isNormal ? "stop" : finish,
    rawFinish: isMissing ? undefined : (raw ?? unified),
    usage:
      inputTokens === undefined && outputTokens === undefined
        ? undefined
        : {
            inputTokens: inputTokens ?? 0,
            outputTokens: outputTokens ?? 0,
            cacheRead: usage?.inputTokens?.cacheRead || undefined,
            cacheWrite: usage?.inputTokens?.cacheWrite || undefined,
          },
  };
}

function toPart(content: LanguageModelV3Content): ModelPart | undefined {
  const metadata = content.providerMetadata && (toJson(content.providerMetadata) as JsonObject);
  if (content.type === "text" || content.type === "reasoning") {
    return { type: content.type, text: content.text, metadata };
  }
  // Reins offers no tools that a provider runs itself, and has no use for files or sources.
  if (content.type !== "tool-call" || content.providerExecuted) return undefined;
  const { toolCallId, toolName, input } = content;
  const text = typeof input === "string" ? input : JSON.stringify(input ?? {});
  return { type: "call", wireId: toolCallId ?? "", tool: toolName ?? "", input: text, metadata };
}

interface ProviderError {
  isRetryable?: boolean;
  statusCode?: number;
  responseHeaders?: Record<string, string>;
}

function classify(error: unknown): unknown {
  if (error instanceof ModelFailure) return error;
  const { isRetryable, statusCode, responseHeaders = {} } = Object(error) as ProviderError;
  const message = `${messageOf(error)}${statusCode ? ` (HTTP ${statusCode})` : ""}`;
  if (isOverflow(error)) return new Overflow(message);
  // An error with a 200 is a body that was cut off or garbled on the way.
  if (!isRetryable && statusCode !== 200) return new Error(message);
  return new ModelFailure(message, retryAfter(new Headers(responseHeaders)), statusCode);
}

/** No provider has a status of its own for this, so it is told by their words. */
const TOO_LONG =
  /context[ _](length|window|size|limit)|prompt is too long|input token count.*exceeds|request_too_large|maximum prompt length|input is too long/i;

export function isOverflow(error: unknown): boolean {
  const { statusCode } = Object(error) as ProviderError;
  const isBusy = statusCode === 429 || statusCode === 503;
  return statusCode === 413 || (!isBusy && TOO_LONG.test(messageOf(error)));
}

/** The longest wait that the headers ask for. `Retry-After` is seconds or an HTTP date. */
function retryAfter(headers: Headers): number {
  const after = headers.get("retry-after");
  const waits = [Number(headers.get("retry-after-ms")), Number(after) * 1000];
  if (Number.isNaN(Number(after))) waits.push(Date.parse(`${after}`) - Date.now());
  return Math.max(0, ...waits.filter(Number.isFinite));
}
