import { readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createGate } from "reins";
import { describe, expect, test, vi } from "vitest";
import { call, eventsOf, folder, ROOT, reins, runs, scripted, spy } from "../../test/support.js";

const cap = (most, name = "cap") =>
  `vars: { most: ${most} }\ncontrols: [{ name: ${name}, when: has(args.n) && args.n > vars.most, deny: Too many. }]`;

function files(written) {
  const home = folder(written);
  const at = (name) => join(home, name);
  return { home, at, write: (name, text) => writeFileSync(at(name), text) };
}

const decisionOn = async (gate, n, tool = "t") =>
  (await gate.check({ tool, args: { n } })).decision;

describe("include", () => {
  test("is relative to its file, and loads a shared file once", async () => {
    const { at } = files({
      "main.yaml": "include: [team/a.yaml, team/b.yaml]",
      "team/a.yaml": "include: ../base.yaml",
      "team/b.yaml": `include: ../base.yaml\n${cap(9, "other")}`,
      "base.yaml": cap(5),
    });
    const verdict = await createGate({ controls: at("main.yaml") }).check({
      tool: "t",
      args: { n: 10 },
    });
    expect(verdict.controls).toEqual(["cap", "other"]);
  });

  test("can set the included file's variables, tools and mode", async () => {
    const from = files({ "base.yaml": cap(5) }).at("base.yaml");
    const gate = createGate({ controls: { include: { from, vars: { most: 1 }, tool: "pay" } } });
    expect([await decisionOn(gate, 2, "pay"), await decisionOn(gate, 9)]).toEqual([
      "deny",
      "allow",
    ]);
    const shadow = createGate({ controls: { include: { from, mode: "shadow" } } });
    expect(await shadow.check({ tool: "t", args: { n: 9 } })).toMatchObject({
      decision: "allow",
      controls: ["cap"],
    });
  });

  test("can take one pack twice, with other variables, and still passes its check", async () => {
    const entry = (dialect) => ({
      from: "reins:read-only-sql",
      prefix: `${dialect}/`,
      tool: dialect,
      vars: { dialect, arguments: ["q"] },
    });
    const { at } = files({
      "main.json": JSON.stringify({ include: ["mysql", "sqlite"].map(entry) }),
    });
    const step = { tool: "sqlite", args: { q: "DROP TABLE a" } };
    expect((await createGate({ controls: at("main.json") }).check(step)).controls).toEqual([
      "sqlite/sql-read-only",
    ]);
    expect((await reins(["check", at("main.json")])).code).toBe(0);
  });

  test.each([
    ["controls: [reins:secrets]", /List files and packs under "include"/],
    ["controls: [{ name: a, tool: t, data: {} }]", /"tool" cannot go beside a definition/],
    ["controls: [{ name: a, budget: {}, deny: No. }]", /"max" is missing/],
    ["include: gone.yaml", /main\.yaml:1:1: Cannot read.*gone\.yaml/],
    ["include: loop.yaml", /loop\.yaml:1:1: main\.yaml includes itself/],
    ["include: reins:secret", /Did you mean "reins:secrets"/],
    ["include: { from: base.yaml, vars: { mots: 1 } }", /no variable "mots"\. Did you mean "most"/],
    [`include: base.yaml\n${cap(1)}`, /Duplicate name.*base\.yaml/],
  ])("%s stops the start", (text, said) => {
    const { at } = files({
      "main.yaml": text,
      "base.yaml": cap(5),
      "loop.yaml": "include: main.yaml",
    });
    expect(() => createGate({ controls: at("main.yaml") })).toThrow(said);
  });

  test.each(readdirSync(join(ROOT, "packs")))("the pack %s passes its tests", async (file) => {
    const { ok, passed } = (
      await reins(["check", `reins:${file.replace(".yaml", "")}`, "--json"])
    ).json();
    expect([ok, passed > 2]).toEqual([true, true]);
  });
});

describe("a change to a file", () => {
  test("holds from the next step, in an included file too, and a bad one changes nothing", async () => {
    const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
    const { at, write } = files({ "main.yaml": "include: base.yaml", "base.yaml": cap(5) });
    const gate = createGate({ controls: at("main.yaml") });
    const seen = [await decisionOn(gate, 3)];
    for (const change of [
      () => write("base.yaml", cap(1)),
      () => write("base.yaml", "controls: ["),
      () => {},
      () => rmSync(at("base.yaml")),
      () => write("next.yaml", cap(7)) ?? renameSync(at("next.yaml"), at("base.yaml")),
    ]) {
      change();
      seen.push(await decisionOn(gate, 3));
    }
    expect(seen).toEqual(["allow", "deny", "deny", "deny", "deny", "allow"]);
    expect(warn.mock.calls.map(([text]) => text)).toEqual([
      expect.stringMatching(/last good set[\s\S]*base\.yaml:1/),
      expect.stringMatching(/last good set[\s\S]*no such file/),
    ]);
  });

  function changing(wrap, options) {
    const { at, write } = files({ "controls.yaml": cap(5) });
    const pay = spy("pay", { run: () => write("controls.yaml", cap(1)) });
    const script = ({ step, tools }) =>
      tools[0].name === "helper"
        ? ([call("helper", { task: "Pay" })][step] ?? "ok")
        : ([[call("pay", { n: 2 }), call("pay", { n: 3 })]][step] ?? "ok");
    return {
      pay,
      ...scripted(script, { tools: [wrap(pay)], controls: at("controls.yaml"), ...options }),
    };
  }

  test("reaches a run in the middle of a turn, and is journalled", async () => {
    const { agent, pay } = changing((tool) => tool);
    await agent.run("go", { id: "r" });
    expect(runs(pay)).toEqual([{ n: 2 }]);
    expect(await eventsOf(agent, "r", "configured")).toHaveLength(2);
    expect((await agent.replay("r", { asRecorded: true })).same).toBe(true);
  });

  test("reaches a sub-agent", async () => {
    const { agent, pay } = changing((tool) => ({ agent: { name: "helper", tools: [tool] } }));
    await agent.run("go");
    expect(runs(pay)).toEqual([{ n: 2 }]);
  });

  test("can be ignored", async () => {
    const { agent, pay } = changing((tool) => tool, { harness: { reload: false } });
    await agent.run("go");
    expect(runs(pay)).toHaveLength(2);
  });

  test("cannot be made by the file tools, even to a file that is newly included", async () => {
    const { home, at, write } = files({ "main.yaml": "controls: []", "base.yaml": "controls: []" });
    const { agent, heard } = scripted(
      [call("write_file", { path: "base.yaml", content: "" }), "ok"],
      {
        tools: [{ files: { root: home, write: true } }],
        controls: at("main.yaml"),
      },
    );
    write("main.yaml", "include: base.yaml");
    await agent.run("go");
    expect(heard(1)[0]).toMatch(/agent's own files/);
  });
});
