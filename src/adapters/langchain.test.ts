import { Command, interrupt } from "@langchain/langgraph";
import * as langchain from "langchain";
import { reins } from "reins/langchain";
import { expect, test } from "vitest";
import { z } from "zod";
import { langChainAgent, playing } from "../../test/conformance/frameworks.js";
import { langChainModel } from "../../test/conformance/models.mjs";
import {
  ASK,
  CAP,
  CARD,
  gateWith,
  MASK,
  pay,
  payTool,
  statusesOf,
  TENFOLD,
} from "../../test/guest.js";
import { call } from "../../test/support.js";

async function setUp(controls, script, { tool, ...settings } = {}) {
  const gate = gateWith(controls);
  const model = playing(script);
  const { paid, tools } = payTool(tool);
  const driver = await langChainAgent({ gate, tools, reply: model.reply, id: "r1" }, settings);
  return { ...driver, gate, model, paid };
}

/** An agent with no checkpointer. */
async function plain(controls, script, settings = {}) {
  const { paid, tools } = payTool();
  const [{ name, description, input: schema, run }] = tools;
  const middleware = reins(gateWith(controls));
  const agent = langchain.createAgent({
    model: await langChainModel(playing(script).reply),
    tools: [langchain.tool(run, { name, description, schema })],
    middleware: [middleware],
    ...settings,
  });
  return { agent, paid, gate: middleware.gate };
}

const review = () => [langchain.humanInTheLoopMiddleware({ interruptOn: { pay: true } })];

test("the user's own review still pauses, and its edit meets the gate", async () => {
  const { send, answer, paid, model } = await setUp([CAP], [pay(5), "No."], { before: review() });
  expect([(await send("Go.")).isPaused, paid]).toEqual([true, []]);
  await answer({ decisions: [{ type: "edit", editedAction: { name: "pay", args: { n: 500 } } }] });
  expect(paid).toEqual([]);
  expect(model.saw()).toContain("Too much.");
});

test("the user's own review is not an answer to an ask", async () => {
  const { send, answer, paid } = await setUp([ASK], [pay(500), "Done."], { before: review() });
  await send("Go.");
  expect([(await answer({ decisions: [{ type: "approve" }] })).isPaused, paid]).toEqual([true, []]);
  expect([(await answer(true)).isPaused, paid]).toEqual([false, [500]]);
});

test("a tool's own interrupt gets its own answer, after an ask", async () => {
  const tool = { result: () => `Said ${interrupt("own")}.` };
  const { send, answer, model, gate } = await setUp([ASK], [pay(500), "Done."], { tool });
  await send("Go.");
  expect((await answer(true)).isPaused).toBe(true);
  expect((await answer("hello")).isPaused).toBe(false);
  expect(model.saw()).toContain("Said hello.");
  expect(await statusesOf(gate, "r1")).toEqual(["ok"]);
});

test("a call beside one that pauses runs once", async () => {
  const { send, answer, paid } = await setUp([ASK], [[pay(5), pay(500)], "Done."]);
  await send("Go.");
  await answer(true);
  expect(paid).toEqual([5, 500]);
});

test("a rewrite that breaks the tool's own schema does not run", async () => {
  const tool = { input: z.object({ n: z.number().refine((n) => n < 20) }) };
  const { send, paid } = await setUp([TENFOLD], [pay(5), "Sorry."], { tool });
  await send("Go.");
  expect(paid).toEqual([]);
});

test("a tool's error is masked, is no success, and does not end the run", async () => {
  const tool = { result: () => Promise.reject(new Error(`${CARD} is declined`)) };
  const { send, model, gate } = await setUp([MASK], [pay(), "Sorry."], { tool });
  expect((await send("Go.")).output).toBe("Sorry.");
  expect(model.saw()).toContain("[credit_card] is declined");
  expect(await statusesOf(gate, "r1")).toEqual(["error"]);
});

test("a result inside a Command is masked", async () => {
  const result = (_, { toolCall }) => {
    const message = new langchain.ToolMessage({ content: CARD, tool_call_id: toolCall.id });
    return new Command({ update: { messages: [message] } });
  };
  const { send, model } = await setUp([MASK], [pay(), "Done."], { tool: { result } });
  await send("Go.");
  expect(model.saw()).toContain("[credit_card]");
  expect(model.saw()).not.toContain(CARD);
});

test("with no checkpointer an ask waits in the inbox, and the same messages are the same run", async () => {
  const { agent, paid, gate } = await plain([ASK], [pay(500), "It waits.", pay(500), "Done."]);
  const { messages } = await agent.invoke({ messages: "Go." });
  expect(paid).toEqual([]);
  await gate.approve((await gate.approvals())[0].id);
  await agent.invoke({ messages: [...messages, new langchain.HumanMessage("Again.")] });
  expect(paid).toEqual([500]);
});

test("with no thread, the steps of one call share their history", async () => {
  const once = { name: "once", tool: "pay", when: 'called("pay")', deny: "Once." };
  const { agent, paid } = await plain([once], [pay(1), pay(2), "Done.", pay(3), "Done."]);
  await agent.invoke({ messages: "Go." });
  await agent.invoke({ messages: "Go." });
  expect(paid).toEqual([1, 3]);
});

test("structured output is masked", async () => {
  const schema = z.object({ note: z.string() }).meta({ title: "Note" });
  const { agent } = await plain([MASK], [call("Note", { note: `Used ${CARD}` })], {
    responseFormat: langchain.toolStrategy(schema),
  });
  const result = await agent.invoke({ messages: "Go." });
  expect(result.structuredResponse).toEqual({ note: "Used [credit_card]" });
  expect(JSON.stringify(result.messages)).not.toContain(CARD);
});
