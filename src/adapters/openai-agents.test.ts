import * as openai from "@openai/agents";
import { reins } from "reins/openai-agents";
import { expect, test } from "vitest";
import { z } from "zod";
import { openAiAgent, playing } from "../../test/conformance/frameworks.js";
import { openAiModel } from "../../test/conformance/models.mjs";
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
  warnings,
} from "../../test/guest.js";
import { call } from "../../test/support.js";

async function setUp(controls, script, { tool, id = "r1", ...settings } = {}) {
  const gate = gateWith(controls);
  const model = playing(script);
  const { paid, tools } = payTool(tool);
  const setting = { gate, tools, reply: model.reply, id: id || undefined };
  return { ...(await openAiAgent(setting, settings)), gate, model, paid };
}

async function payer(script, settings = {}) {
  const { paid, tools } = payTool();
  const [{ name, description, input: parameters, run: execute }] = tools;
  const agent = new openai.Agent({
    name: "payer",
    model: await openAiModel(playing(script).reply),
    tools: [openai.tool({ name, description, parameters, execute })],
    ...settings,
  });
  return { agent, paid };
}

const overTen = { needsApproval: async (_, { n }) => n > 10 };

test.each([
  ["a call that no control minds", [], 50, [50]],
  ["what a rule rewrites", [TENFOLD], 5, [50]],
  ["a call that a rule asks about too, once", [ASK], 500, [500]],
  ["a call that a rule then denies", [CAP], 500, []],
])("the user's own needsApproval pauses for %s", async (_, controls, n, runs) => {
  const { send, answer, paid } = await setUp(controls, [pay(n), "Done."], { tool: overTen });
  expect([(await send("Go.")).isPaused, paid]).toEqual([true, []]);
  expect([(await answer(true)).isPaused, paid]).toEqual([false, runs]);
});

test("the user's own guardrails stand", async () => {
  const inputGuardrails = [
    openai.defineToolInputGuardrail({
      name: "own",
      run: async () => openai.ToolGuardrailFunctionOutputFactory.rejectContent("Not today."),
    }),
  ];
  const { send, paid, model } = await setUp([], [pay(), "Sorry."], { tool: { inputGuardrails } });
  await send("Go.");
  expect(paid).toEqual([]);
  expect(model.saw()).toContain("Not today.");
});

test("alwaysApprove answers one ask, and no later one", async () => {
  const { agent, paid } = await payer([pay(500), pay(600), "It waits."]);
  const run = reins(gateWith([ASK]));
  const { state, interruptions } = await run(agent, "Go.");
  state.approve(interruptions[0], { alwaysApprove: true });
  await run(agent, state);
  expect(paid).toEqual([500]);
  expect(await run.gate.approvals()).toMatchObject([{ args: { n: 600 } }]);
});

test("a pause finds its run again without an id", async () => {
  const { send, answer, paid, gate } = await setUp([ASK], [pay(500), "Done."], { id: "" });
  await send("Go.");
  await answer(true);
  expect([paid, await gate.approvals()]).toEqual([[500], []]);
});

test("an error that the SDK turns into text is no success", async () => {
  const tool = { result: () => Promise.reject(new Error("Declined")) };
  const { send, gate } = await setUp([], [pay(), "Sorry."], { tool });
  await send("Go.");
  expect(await statusesOf(gate, "r1")).toEqual(["failed"]);
});

test("an agent that is handed to is behind the gate", async () => {
  const { agent: specialist, paid } = await payer([pay(500), pay(5), `Used ${CARD}.`]);
  const { agent } = await payer([call("transfer_to_payer")], {
    name: "triage",
    handoffs: [specialist],
  });
  const { finalOutput } = await reins(gateWith([CAP, MASK]))(agent, "Go.");
  expect([paid, finalOutput]).toEqual([[5], "Used [credit_card]."]);
});

test("an agent that is a tool is gated if it is listed, and warned of if not", async () => {
  const warned = warnings();
  const paidUnder = async (settingsFor) => {
    const { agent: inner, paid } = await payer([pay(500), "Done."]);
    const { agent } = await payer([call("ask_payer", { input: "Pay." }), "Done."], {
      name: "outer",
      tools: [inner.asTool({ toolName: "ask_payer", toolDescription: "Pays." })],
    });
    await reins(gateWith([CAP]), settingsFor(inner))(agent, "Go.");
    return paid;
  };
  expect([await paidUnder((inner) => ({ agentTools: [inner] })), warned()]).toEqual([[], ""]);
  await paidUnder(() => ({}));
  expect(warned()).toContain("ask_payer is an agent, whose own calls are gated only if");
});

test("structured output is masked, and still parses", async () => {
  const outputType = z.object({ note: z.string() });
  const { agent } = await payer([JSON.stringify({ note: `Used ${CARD}` })], { outputType });
  const { finalOutput } = await reins(gateWith([MASK]))(agent, "Go.");
  expect(finalOutput).toEqual({ note: "Used [credit_card]" });
});

test("two gates on one agent each apply to their own runs alone", async () => {
  const { agent, paid } = await payer([pay(500), "No.", pay(600), "Done.", pay(700), "Done."]);
  await reins(gateWith([CAP]))(agent, "Go.");
  await reins(gateWith([]))(agent, "Go.");
  await openai.run(agent, "Go.");
  expect(paid).toEqual([600, 700]);
});

test("it warns of a hosted tool", async () => {
  const warned = warnings();
  const { agent } = await payer(["Done."], { tools: [openai.webSearchTool()] });
  await reins(gateWith([]))(agent, "Go.");
  expect(warned()).toContain("web_search is no function tool, so no control applies to its calls.");
});
