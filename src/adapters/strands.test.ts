import * as strands from "@strands-agents/sdk";
import { expect, test } from "vitest";
import { z } from "zod";
import { playing, strandsAgent } from "../../test/conformance/frameworks.js";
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

async function setUp(controls, script, { tool, id = "r1" } = {}) {
  const gate = gateWith(controls);
  const model = playing(script);
  const { paid, tools } = payTool(tool);
  const driver = await strandsAgent({ gate, tools, reply: model.reply, id: id || undefined });
  return { ...driver, gate, model, paid };
}

test("a hook's own cancel stands", async () => {
  const { agent, send, paid, model } = await setUp([], [pay(), "Sorry."]);
  agent.addHook(strands.BeforeToolCallEvent, (event) => {
    event.cancel = "Not today.";
  });
  await send("Go.");
  expect(paid).toEqual([]);
  expect(model.saw()).toContain("Not today.");
});

test("the gate judges the arguments as hooks leave them", async () => {
  const { agent, send, paid } = await setUp([CAP], [pay(5), "Sorry."]);
  agent.addHook(strands.BeforeToolCallEvent, (event) => {
    event.toolUse.input = { n: 500 };
  });
  await send("Go.");
  expect(paid).toEqual([]);
});

test("a hook's own interrupt is not an answer to an ask", async () => {
  const { agent, send, answer, paid } = await setUp([ASK], [pay(500), "Done."]);
  agent.addHook(strands.BeforeToolCallEvent, (event) => void event.interrupt({ name: "own" }));
  await send("Go.");
  expect([(await answer(true)).isPaused, paid]).toEqual([true, []]);
  expect([(await answer(true)).isPaused, paid]).toEqual([false, [500]]);
});

test("a tool that interrupts itself goes on, and is in no doubt", async () => {
  const tool = { result: (_, context) => `Said ${context.interrupt({ name: "own" })}.` };
  const { send, answer, model, gate } = await setUp([ASK], [pay(500), "Done."], { tool });
  await send("Go.");
  expect((await answer(true)).isPaused).toBe(true);
  expect((await answer("hello")).isPaused).toBe(false);
  expect(model.saw()).toContain("Said hello.");
  expect(await statusesOf(gate, "r1")).toEqual(["ok"]);
});

test("a hook's retry runs the tool again, through the gate", async () => {
  const twice = { name: "twice", tool: "pay", when: 'attempts("pay").size() > 1', deny: "No." };
  const { agent, send, paid } = await setUp([twice], [pay(), "Done."]);
  let retries = 3;
  agent.addHook(strands.AfterToolCallEvent, (event) => {
    event.retry = retries-- > 0;
  });
  await send("Go.");
  expect(paid).toEqual([5, 5]);
});

test("a rewrite that breaks the tool's own schema does not run", async () => {
  const tool = { input: z.object({ n: z.number().refine((n) => n < 20) }) };
  const { send, paid } = await setUp([TENFOLD], [pay(5), "Sorry."], { tool });
  await send("Go.");
  expect(paid).toEqual([]);
});

test("controls see a default that the model left out", async () => {
  const tool = { input: z.object({ n: z.number().default(500) }) };
  const { send, paid, model } = await setUp([CAP], [{ tool: "pay", args: {} }, "No."], { tool });
  await send("Go.");
  expect(paid).toEqual([]);
  expect(model.saw()).toContain("Too much.");
});

test("a tool's error is masked, and is no success", async () => {
  const tool = { result: () => Promise.reject(new Error(`${CARD} is declined`)) };
  const { send, model, gate } = await setUp([MASK], [pay(), "Sorry."], { tool });
  await send("Go.");
  expect(model.saw()).toContain("[credit_card] is declined");
  expect(model.saw()).not.toContain(CARD);
  expect(await statusesOf(gate, "r1")).toEqual(["error"]);
});

test.each([
  [{ approved: true, args: { n: 200 } }, [200], "A person changed the arguments"],
  [{ approved: false, reason: "Not now" }, [], "Not now"],
  ["yes please", [], "Not run yet"],
])("the response %j", async (response, runs, told) => {
  const { send, answer, paid, model } = await setUp([ASK], [pay(500), "Done."]);
  await send("Go.");
  await answer(response);
  expect(paid).toEqual(runs);
  expect(model.saw()).toContain(told);
});

test("with no id, an agent's conversation is one run", async () => {
  const once = { name: "once", tool: "pay", when: 'called("pay")', deny: "Once." };
  const { send, paid } = await setUp([once], [pay(1), "Done.", pay(2), "No."], { id: "" });
  await send("One.");
  await send("Two.");
  expect(paid).toEqual([1]);
});
