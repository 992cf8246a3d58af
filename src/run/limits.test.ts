import { setTimeout as sleep } from "node:timers/promises";
import { openStore } from "reins";
import { afterEach, describe, expect, test, vi } from "vitest";
import { call, never, runs, scripted, spy } from "../../test/support.ts";

afterEach(() => vi.useRealTimers());

const lookups = ({ step }) =>
  step < 5 ? { text: `Found ${step}.`, calls: [call("look", { step })] } : "All five.";

test("the step limit is not success: it is named, keeps the work, and can be raised", async () => {
  const options = { store: openStore(":memory:"), tools: [spy("look")] };
  const low = scripted(lookups, { ...options, limits: { steps: 3 } }).agent;
  const outcome = await low.run("go", { id: "r" });
  expect(outcome).toMatchObject({
    status: "limit",
    reason: "steps",
    steps: 3,
    output: "Found 2.",
    detail: expect.stringContaining("Raise limits.steps"),
  });
  const { length } = await low.events("r");
  expect(await low.resume("r")).toEqual(outcome);
  expect(await low.events("r")).toHaveLength(length);

  const exact = scripted(lookups, { ...options, limits: { steps: 6 } }).agent;
  expect(await exact.resume("r")).toMatchObject({ status: "answered", steps: 6 });
  expect(runs(options.tools[0])).toHaveLength(5);
});

test("steps count for each message, and tokens for the whole run", async () => {
  const { agent } = scripted(() => "hi", { limits: { steps: 1, tokens: 40 } });
  const outcomes = [];
  for (let n = 0; n < 4; n++) outcomes.push(await agent.run("go", { id: "r" }));
  expect(outcomes.map(({ status }) => status)).toEqual([
    "answered",
    "answered",
    "answered",
    "limit",
  ]);
  expect(outcomes[3]).toMatchObject({ reason: "tokens", usage: { totalTokens: 45 } });
});

test("cost comes from the user's price, and a cost limit with no price is an error", async () => {
  const options = { tools: [spy("look")], limits: { usd: 0.05 } };
  expect(() => scripted(lookups, options)).toThrow(/limits.usd.*needs the model's price/);
  const outcome = await scripted(lookups, {
    ...options,
    price: { input: 1000, output: 2000 },
  }).agent.run("go");
  expect(outcome).toMatchObject({
    status: "limit",
    reason: "usd",
    steps: 3,
    usage: { usd: expect.closeTo(0.06) },
  });
});

describe("the time limit", () => {
  const limits = { time: "100ms" };

  test("cuts off a model or a read that hangs", async () => {
    expect(await scripted(never, { limits }).agent.run("go")).toMatchObject({
      status: "limit",
      reason: "time",
    });
    const tools = [spy("look", { effect: "read", run: never })];
    expect(await scripted([call("look")], { limits, tools }).agent.run("go")).toMatchObject({
      status: "limit",
      reason: "time",
    });
  });

  test("lets a write finish, and starts no other", async () => {
    const tool = spy("pay", { run: () => sleep(200) });
    const outcome = await scripted([[call("pay"), call("pay")]], {
      limits,
      tools: [tool],
    }).agent.run("go");
    expect([outcome.reason, outcome.waiting, runs(tool).length]).toEqual(["time", undefined, 1]);
  });

  test("does not count a week spent waiting for a person", async () => {
    vi.useFakeTimers({ toFake: ["Date"] });
    const { agent } = scripted([call("pay"), "end"], {
      tools: [spy("pay")],
      controls: [{ name: "c", ask: "Sure?" }],
    });
    const { waiting } = await agent.run("go", { id: "r" });
    vi.setSystemTime(Date.now() + 7 * 86_400_000);
    await agent.approve(waiting[0].id);
    expect((await agent.resume("r")).status).toBe("answered");
  });
});

describe("Retry-After", () => {
  const limited = (after) =>
    Object.assign(new Error("slow down"), {
      isRetryable: true,
      statusCode: 429,
      responseHeaders: { "retry-after": after },
    });

  test.each([
    ["seconds", () => "17"],
    ["a date", () => new Date(Date.now() + 17_000).toUTCString()],
  ])("in %s is waited out, and only the request is retried", async (_form, after) => {
    vi.useFakeTimers({ now: 1_800_000_000_000, toFake: ["Date", "setTimeout", "clearTimeout"] });
    const tool = spy("act");
    const { agent, model } = scripted([call("act"), limited(after()), "end"], { tools: [tool] });
    const stream = agent.stream("go");
    for await (const item of stream) if (item.type === "model_error") break;
    await vi.advanceTimersByTimeAsync(0);
    await vi.advanceTimersByTimeAsync(16_999);
    expect(model.requests).toHaveLength(2);
    await vi.advanceTimersByTimeAsync(1);
    expect((await stream.outcome).status).toBe("answered");
    expect(runs(tool)).toHaveLength(1);
  });

  test("past the deadline stops the run at once, resumably", async () => {
    const { agent } = scripted([limited("7200"), "end"], { limits: { time: "30s" } });
    expect(await agent.run("go", { id: "r" })).toMatchObject({
      status: "limit",
      reason: "time",
      detail: expect.stringContaining("2h"),
    });
    expect((await agent.resume("r")).status).toBe("answered");
  });

  test("can be interrupted", async () => {
    const { agent } = scripted([limited("600")]);
    expect(await agent.run("go", { signal: AbortSignal.timeout(50) })).toMatchObject({
      status: "cancelled",
      reason: "interrupted",
    });
  });
});
