import { isObject, type Json, tryParse } from "../base/json.js";
import type { ModelPart } from "./model.js";

/** The wrappers that models put around such a call. */
const OPENING = /^(?:```(?:json)?|<tool_call>|<\|python_tag\|>|\[TOOL_CALLS\])/;
const CLOSING = /(?:```|<\/tool_call>)$/;

/** Whether a reply that starts with `text` could still turn out to be a call. */
export function mayBeCall(text: string): boolean {
  return /^\s*(?:[{[<`]|$)/.test(text);
}

/** The calls that `text` spells out, if it is nothing else. A call quoted among words is not one. */
export function callsIn(text: string): Extract<ModelPart, { type: "call" }>[] {
  if (!mayBeCall(text)) return [];
  const items = [tryParse(text.trim().replace(OPENING, "").replace(CLOSING, "")) ?? []].flat();
  const calls = items.flatMap(asCall);
  return calls.length === items.length ? calls : [];
}

function asCall(item: Json): Extract<ModelPart, { type: "call" }>[] {
  const call = isObject(item) && isObject(item.function) ? item.function : item;
  if (!isObject(call) || typeof call.name !== "string") return [];
  const { name, arguments: args, parameters, id, type, ...rest } = call;
  const input = args ?? parameters;
  if (input === undefined || Object.keys(rest).length > 0) return [];
  const text = typeof input === "string" ? input : JSON.stringify(input);
  return [{ type: "call", wireId: "", tool: name, input: text }];
}
