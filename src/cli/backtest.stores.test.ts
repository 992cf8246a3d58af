import { describe, expect, test } from "vitest";
import { DATABASES, freshLocation, sql } from "../../test/stores.js";
import { call, folder, reins, scripted, spy } from "../../test/support.js";

describe.each(DATABASES)("stored runs in %s", (kind) => {
  async function stored(controls, ...flags) {
    const store = await freshLocation(kind);
    const lookup = { order: { tool: "get", args: { id: "args.n" } } };
    const { agent } = scripted(
      ({ step, heard }) => (step > 0 ? "ok" : call("pay", { n: Number(heard[0]) })),
      {
        tools: [
          spy("pay"),
          spy("get", { effect: "read", run: ({ id }) => ({ isOdd: id % 2 === 1 }) }),
        ],
        controls: [
          { name: "old", tool: "pay", lookup, when: "args.n > 100", deny: "Too much." },
          { name: "look", tool: "pay", when: "args.n == 51", ask: "Look." },
        ],
        store,
      },
    );
    for (const n of [10, 51, 80, 200])
      await agent.run(`${n}`, { id: `r${n}`, actor: { id: n < 60 ? "a" : "b" } });
    await agent.approve((await agent.approvals())[0].id);
    await agent.resume("r51");
    const cwd = folder({ "controls.yaml": controls });
    const run = () =>
      reins(["backtest", "controls.yaml", "--db", store, "--json", ...flags], { cwd });
    return { store, run, report: (await run()).json() };
  }

  test("say what would change from the verdicts given then", async () => {
    const controls =
      "[{ name: new, mode: shadow, when: args.n > 50 && args.n < 100, steer: Less. }]";
    const { report } = await stored(controls, "--label", "actor.id");
    expect(report.findings.map(({ run, ok }) => [run, ok])).toEqual([
      ["r51", true],
      ["r80", true],
    ]);
    expect(report.changes.map(({ run, was, now }) => `${run} ${was} ${now}`)).toEqual([
      "r51 ask steer",
      "r80 allow steer",
      "r200 deny allow",
    ]);
    expect(report.labels).toMatchObject({ a: { runs: 2, flagged: 1 }, b: { runs: 2, flagged: 1 } });
  });

  test("give a change that holds whatever a control that cannot be tested would say", async () => {
    const { report } = await stored(`
      - { name: unknown, lookup: { it: { tool: other } }, when: it.isOdd, steer: Odd. }
      - { name: eighty, when: args.n == 80, deny: No. }`);
    expect(report.changes).toMatchObject([
      { run: "r80", was: "allow", now: "deny", controls: ["eighty"] },
    ]);
  });

  test("use the lookups that were recorded, and add up budgets across runs", async () => {
    const { report } = await stored(`
      - { name: odd, lookup: { it: { tool: get, args: { id: args.n } } }, when: it.isOdd, observe: Odd. }
      - { name: sum, budget: { sum: args.n, max: 100, window: 1d }, deny: "{{budget.spent}} is spent." }`);
    expect(report.findings.map(({ run, message }) => `${run}: ${message}`)).toEqual([
      "r51: Odd.",
      "r80: 61 is spent.",
      "r200: 61 is spent.",
    ]);
  });

  test("leave out a damaged run, and say so", async () => {
    const { store, run } = await stored("controls: []");
    await sql(store, "DELETE FROM reins_events WHERE run_id = 'r80' AND seq = 4");
    const { code, stderr, json } = await run();
    expect([code, json().runs, stderr]).toEqual([
      1,
      3,
      expect.stringMatching(/Left out: Event 4 of run "r80"/),
    ]);
  });
});
