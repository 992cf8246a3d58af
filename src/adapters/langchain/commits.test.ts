import { MemorySaver } from "@langchain/langgraph";
import * as langchain from "langchain";
import { openStore } from "reins";
import { reins } from "reins/langchain";
import { expect, test, vi } from "vitest";
import { langChainModel } from "../../../test/conformance/models.mjs";
import { gateWith, payTool, warnings } from "../../../test/guest.js";

const pay = (n) => ({ id: `c${n}`, tool: "pay", args: { n } });
const CALL = ["proposed", "decision", "intent"];
const RUN = { configurable: { thread_id: "r1" } };

/** Its model gives `first` and then an answer. `append` stands between the gate and its store. */
async function setUp(first, { controls = [], append = (write) => write(), ...settings } = {}) {
  const store = openStore(":memory:");
  const write = store.append.bind(store);
  const commits = [];
  store.append = (batch) => {
    const types = batch.entries
      .map(({ body }) => JSON.parse(body).type)
      .filter((type) => type !== "configured");
    return append(() => write(batch).finally(() => commits.push(types)), types);
  };
  const gate = gateWith(controls, { store });
  const { paid, tools } = payTool();
  const [{ name, description, input: schema, run }] = tools;
  const replies = [first];
  const agent = langchain.createAgent({
    model: await langChainModel(() => replies.shift() ?? { text: "Done." }),
    tools: [langchain.tool(run, { name, description, schema })],
    ...settings,
    middleware: [...(settings.middleware ?? []), reins(gate)],
  });
  return { go: () => agent.invoke({ messages: "Go." }, RUN), commits, gate, paid };
}

test("a reply of calls alone shares the commit of its first call", async () => {
  const { go, commits } = await setUp({ calls: [pay(5)] });
  await go();
  expect(commits.slice(1, 3)).toEqual([["reply", ...CALL], ["result"]]);
});

test.each([
  ["a checkpointer keeps it", {}, { checkpointer: new MemorySaver() }],
  ["it has words", { text: "Paying." }, {}],
  ["a control judges it", {}, { controls: [{ name: "log", at: "reply", observe: "A reply." }] }],
])("a reply has a commit of its own if %s", async (_, reply, settings) => {
  const { go, commits } = await setUp({ calls: [pay(5)], ...reply }, settings);
  await go();
  expect(commits.slice(1, 4)).toEqual([["reply"], CALL, ["result"]]);
});

const alone = { name: "alone", tool: "pay", when: "size(reply.calls) > 1", deny: "One at a time." };

test("a rule on calls sees the reply that shares their commit", async () => {
  const { go, paid } = await setUp({ calls: [pay(5), pay(6)] }, { controls: [alone] });
  await go();
  expect(paid).toEqual([]);
});

const stopping = langchain.createMiddleware({
  name: "stopping",
  afterModel: { canJumpTo: ["end"], hook: () => ({ jumpTo: "end" }) },
});

test.each(["by itself", "on close"])("a reply whose calls never come is stored %s", async (how) => {
  const { go, commits, gate } = await setUp({ calls: [pay(5)] }, { middleware: [stopping] });
  await go();
  if (how === "on close") await gate.close();
  else await vi.waitUntil(() => commits.length > 1);
  expect(commits.slice(1)).toEqual([["reply"]]);
});

test("a reply whose calls never come, and that cannot be stored, is warned of", async () => {
  const said = warnings();
  const append = (write, [type]) =>
    type === "reply" ? Promise.reject(new Error("disk full")) : write();
  const { go, gate } = await setUp({ calls: [pay(5)] }, { middleware: [stopping], append });
  await go();
  await gate.close();
  expect(said()).toContain('A step of run "r1" was not recorded: disk full');
});

test.each(["before", "after"])(
  "when its commit fails %s it lands, the next call still has the reply, once",
  async (when) => {
    let hasFailed = false;
    const append = async (write, [type]) => {
      if (type !== "reply" || hasFailed) return write();
      hasFailed = true;
      if (when === "after") await write();
      throw new Error("connection lost");
    };
    const middleware = [langchain.toolRetryMiddleware({ maxRetries: 1, initialDelayMs: 0 })];
    const first = { calls: [pay(5), pay(6)] };
    const { go, commits, paid } = await setUp(first, { controls: [alone], append, middleware });
    await go();
    expect([hasFailed, paid]).toEqual([true, []]);
    expect(commits.flat().filter((type) => type === "reply")).toHaveLength(2);
  },
);
