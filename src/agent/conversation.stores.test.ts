import { describe, expect, test, vi } from "vitest";
import { freshStore, STORES } from "../../test/stores.js";
import {
  call,
  collect,
  deferred,
  eventsOf,
  never,
  runs,
  scripted,
  spy,
} from "../../test/support.js";

const echo = ({ heard }) => `re: ${heard.at(-1)}`;

describe.each(STORES)("a conversation, in %s", (kind) => {
  /** Run "r", held inside a call to `slow` until `finish()`, and a second agent on its store. */
  async function busy(definition = {}) {
    const store = await freshStore(kind);
    const [entered, finished] = [deferred(), deferred()];
    const slow = spy("slow", { ...definition, run: () => entered.resolve() ?? finished.promise });
    const make = () =>
      scripted((request) => (request.step === 0 ? call("slow") : echo(request)), {
        store,
        tools: [slow],
      }).agent;
    const running = make().run("go", { id: "r" });
    await entered.promise;
    return { store, slow, running, other: make(), finish: () => finished.resolve("ok") };
  }

  test("keeps its history and its rules from one message to the next", async () => {
    const refund = spy("refund");
    const controls = [{ name: "once", when: 'size(attempts("refund")) > 0', deny: "Only once." }];
    const options = { store: await freshStore(kind), tools: [refund], controls };
    await scripted([call("refund"), "first"], options).agent.run("refund it", { id: "r" });
    const { agent, model } = scripted([call("refund"), "second"], options);
    expect(await agent.run("again", { id: "r" })).toMatchObject({ output: "second", steps: 4 });
    expect(model.requests[0].prompt.map(({ role }) => role)).toEqual([
      "user",
      "assistant",
      "tool",
      "assistant",
      "user",
    ]);
    expect(runs(refund)).toHaveLength(1);
  });

  test("answers a message that is sent twice once, even both at once or after later ones", async () => {
    const { agent, model } = scripted(echo, { store: await freshStore(kind) });
    const send = (text, messageId) => agent.run(text, { id: "r", messageId });
    const [first, twin] = await Promise.all([send("one", "m1"), send("one", "m1")]);
    await send("two", "m2");
    expect([twin, await send("one", "m1")]).toEqual([first, first]);
    expect(model.requests).toHaveLength(2);
    await expect(send("other", "m1")).rejects.toMatchObject({ code: "conflict" });
  });

  test("is refused to another actor, another agent and an unknown id", async () => {
    const store = await freshStore(kind);
    const { agent } = scripted(echo, { store });
    await agent.run("mine", { id: "r", actor: { id: "u1" } });
    await expect(agent.run("hi", { id: "r", actor: { id: "u2" } })).rejects.toThrow(
      "another actor",
    );
    await expect(agent.resume("r", { actor: { id: "u2" } })).rejects.toThrow("another actor");
    await expect(scripted(echo, { store, name: "else" }).agent.resume("r")).rejects.toThrow(
      'belongs to the agent "test"',
    );
    await expect(agent.resume("absent")).rejects.toMatchObject({ code: "not_found" });
    expect(await eventsOf(agent, "r", "input")).toHaveLength(1);
  });

  test("queues a message while it is busy, and gives each sender its own answer", async () => {
    const { store, running, other, finish } = await busy();
    const queued = other.run("next", { id: "r" });
    await expect.poll(() => store.inbox("r"), { timeout: 10_000 }).toHaveLength(1);
    finish();
    expect([(await running).output, (await queued).output]).toEqual(["re: ok", "re: next"]);
  });

  test("queues a message while it waits, and takes it up afterwards", async () => {
    const options = {
      store: await freshStore(kind),
      tools: [spy("pay")],
      controls: [{ name: "ask", ask: "Sure?" }],
    };
    const { agent } = scripted([call("pay"), "paid", "you are welcome"], options);
    const { waiting } = await agent.run("pay", { id: "r" });
    expect(await agent.run("thanks", { id: "r" })).toMatchObject({ status: "waiting", waiting });
    await agent.approve(waiting[0].id);
    expect(await agent.resume("r")).toMatchObject({ output: "you are welcome" });
  });

  test("refuses to be resumed under a live owner, however long its call takes", async () => {
    vi.stubEnv("REINS_LEASE", "2s");
    const { running, other, finish, slow } = await busy();
    await expect(other.resume("r")).rejects.toMatchObject({ code: "busy" });
    finish();
    expect(await running).toMatchObject({ status: "answered" });
    expect(runs(slow)).toHaveLength(1);
  });

  test("can be cancelled from elsewhere in mid-call, and then takes a new message", async () => {
    vi.stubEnv("REINS_LEASE", "2s");
    const { running, other } = await busy({ effect: "read" });
    const cancelled = await other.cancel("r", { reason: "Wrong customer." });
    expect(cancelled).toMatchObject({ status: "cancelled", reason: "Wrong customer." });
    expect([await running, await other.resume("r")]).toEqual([cancelled, cancelled]);
    expect(await other.run("hello", { id: "r" })).toMatchObject({ output: "re: hello" });
    expect(await other.cancel("r")).toMatchObject({ status: "answered" });
  });

  test("drops its requests for approval when it is cancelled", async () => {
    const pay = spy("pay");
    const { agent } = scripted([call("pay")], {
      store: await freshStore(kind),
      tools: [pay],
      controls: [{ name: "ask", ask: "Sure?" }],
    });
    const { waiting } = await agent.run("pay", { id: "r" });
    await agent.cancel("r");
    await expect(agent.approve(waiting[0].id)).rejects.toThrow("was dropped");
    expect([(await agent.resume("r")).status, await agent.approvals(), runs(pay)]).toEqual([
      "cancelled",
      [],
      [],
    ]);
  });

  test("can be followed from elsewhere, from any position, to its end", async () => {
    const { running, other, finish } = await busy();
    const following = collect(other.follow("r", { after: 2 }));
    finish();
    await running;
    const items = await following;
    expect(items.filter(({ type }) => type !== "text")).toEqual((await other.events("r")).slice(2));
    expect(items.filter(({ type }) => type === "text")).toEqual([{ type: "text", text: "re: ok" }]);
  });

  describe("that is interrupted with one call finished, one running and one to come", () => {
    async function interrupted(effect) {
      const controller = new AbortController();
      const tools = [
        spy("first"),
        spy("second", { effect, run: () => controller.abort() ?? never() }),
        spy("third"),
      ];
      const options = { store: await freshStore(kind), tools };
      const { agent } = scripted([tools.map(({ name }) => call(name))], options);
      const outcome = await agent.run("go", { id: "r", signal: controller.signal });
      return { outcome, tools, ...scripted(["end"], options) };
    }

    test("gives each call one result when told to carry on", async () => {
      const { outcome, agent, heard, tools } = await interrupted("read");
      expect(outcome).toMatchObject({ status: "cancelled", reason: "interrupted" });
      expect(await agent.run("carry on", { id: "r" })).toMatchObject({ status: "answered" });
      expect(heard(0)).toEqual([
        "ok",
        expect.stringContaining("may have happened"),
        expect.stringContaining("not run"),
        "carry on",
      ]);
      const events = await agent.events("r");
      await agent.resume("r");
      expect(await agent.events("r")).toEqual(events);
      expect(tools.map((tool) => runs(tool).length)).toEqual([1, 1, 0]);
    });

    test("first has a running write settled", async () => {
      const { outcome, agent, heard } = await interrupted("write");
      expect(outcome).toMatchObject({
        status: "waiting",
        waiting: [{ kind: "in_doubt", tool: "second" }],
      });
      expect(await agent.run("carry on", { id: "r" })).toMatchObject({ status: "waiting" });
      await agent.settle(outcome.waiting[0].id, { result: "it landed" });
      expect(await agent.resume("r")).toMatchObject({ status: "answered" });
      expect(heard(0)).toEqual(["ok", "it landed", expect.stringContaining("not run"), "carry on"]);
    });
  });
});
