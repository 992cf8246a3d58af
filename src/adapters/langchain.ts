import type { BaseMessage } from "@langchain/core/messages";
import {
  type AgentMiddleware,
  createMiddleware,
  type ModelRequest,
  type ToolCallRequest,
} from "langchain";
import { adapt, type JournalledGate } from "../agent/create-gate.js";
import type { GateOptions } from "../agent/gate-plan.js";
import { identityShape } from "../agent/options.js";
import { checked } from "../base/shape.js";
import type { GuestRun } from "../guest/guest-run.js";
import { isMintedId } from "../journal/family.js";
import { callModel } from "./langchain/model.js";
import { warnOfMiddleware } from "./langchain/reach.js";
import { callTool } from "./langchain/tools.js";

type Marked = { reins?: { agent?: unknown; run?: unknown } };

/**
 * Middleware that puts a `createAgent` behind the gate. List it last. A thread is one run, and
 * `configurable.reins` takes `id`, `actor` and `context`.
 */
export function reins(
  options: GateOptions | JournalledGate,
): AgentMiddleware & { gate: JournalledGate } {
  const { gate, guests } = adapt(options, "langchain");
  const agent = guests.plan.agent || guests.loop;
  // With no thread, a conversation is known by its messages. A field of state would cost a fifth more.
  const runIdOn = (message: BaseMessage | undefined): string | undefined => {
    const mark = (message?.response_metadata as Marked | undefined)?.reins;
    return mark?.agent === agent && isMintedId(mark.run) ? mark.run : undefined;
  };
  const runFor = ({ runtime, state }: ModelRequest | ToolCallRequest): GuestRun => {
    const { thread_id, reins: given } = runtime.configurable ?? {};
    const { id, actor, context } =
      given === undefined ? {} : checked(identityShape, given, "configurable.reins");
    const known = id ?? thread_id?.toString() ?? runIdOn(state.messages.findLast(runIdOn));
    return guests.run({ id: known, actor, context });
  };
  const middleware = createMiddleware({
    name: "reins",
    async wrapModelCall(request, handler) {
      const run = runFor(request);
      if (request.messages.at(-1)?.type === "human") warnOfMiddleware(guests, request);
      const response = await callModel(guests, run, request, handler as never);
      const reply = "structuredResponse" in response ? response.messages.at(-1) : response;
      // Providers are not sent a message's `response_metadata`. With a spread, V8 would make a class for each.
      const mark = { reins: { agent, run: run.id } };
      if (reply && isMintedId(run.id))
        reply.response_metadata = Object.assign({}, reply.response_metadata, mark);
      return response as never;
    },
    wrapToolCall: (request, handler) => callTool(runFor(request), request, handler as never),
  });
  return Object.assign(middleware as AgentMiddleware, { gate });
}
