// What a provider would make of a request, worked out with none of Reins' code.
import { Tiktoken } from "js-tiktoken/lite";
import ranks from "js-tiktoken/ranks/o200k_base";

const tokenizer = new Tiktoken(ranks);
const counts = new Map();

function count(text) {
  if (!counts.has(text)) counts.set(text, tokenizer.encode(text).length);
  if (counts.size > 5000) counts.delete(counts.keys().next().value);
  return counts.get(text);
}

/** By OpenAI's tokenizer, with every message as JSON, which is more framing than a provider adds. */
export function tokensIn({ prompt, tools }) {
  return [tools, ...prompt].reduce((sum, piece) => sum + count(JSON.stringify(piece)), 0);
}

/** Why a provider would refuse the request, if it would. */
export function faultIn({ prompt }) {
  const ids = (message, type) =>
    [message?.content ?? []].flat().flatMap((part) => (part.type === type ? part.toolCallId : []));
  if (prompt.find(({ role }) => role !== "system").role !== "user") return "no user speaks first";
  for (let index = -1; index < prompt.length; index++) {
    const [calls, results] = [
      ids(prompt[index], "tool-call"),
      ids(prompt[index + 1], "tool-result"),
    ];
    if (`${calls}` !== `${results}`) return `the calls ${calls} have the results ${results}`;
  }
  return undefined;
}
