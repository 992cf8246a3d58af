import { expect, test } from "vitest";
import { CONTROLS, project } from "../../test/project.js";

test("it runs the tests, and points at one that fails", async () => {
  const { cli, write } = await project();
  expect((await cli("check", "controls.yaml", "--json")).json()).toEqual({
    ok: true,
    controls: 2,
    passed: 1,
    failures: [],
  });
  write("controls.yaml", CONTROLS.replace("1001", "1000"));
  expect(await cli("check", "controls.yaml")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("controls.yaml:7:9: too-much: expected steer, got allow."),
  });
});

test.each([
  [["args.amount > 1000", "arg.amount > 1000"], /^controls.yaml:4:5: .*Did you mean "args"/],
  [["tool: pay", "tool: pya"], /^controls.yaml:3:5: .*no tool "pya"/],
  [["args.amount > 1000", "args.amuont > 1000"], /^controls.yaml:4:5: .*Did you mean "amount"/],
])("with --agent, the slip %j exits 2", async ([from, to], message) => {
  const { cli } = await project([], { "controls.yaml": CONTROLS.replace(from, to) });
  const { code, stderr } = await cli("check", "controls.yaml", "--agent", "agent.yaml");
  expect([code, stderr]).toEqual([2, expect.stringMatching(message)]);
});

test("--step prints the verdict and exits 0, even for a refusal", async () => {
  const { cli } = await project([], { "step.json": '{"tool":"pay","args":{"amount":5000}}' });
  const { code, json } = await cli("check", "controls.yaml", "--step", "step.json");
  expect(code).toBe(0);
  expect(json()).toMatchObject({
    decision: "steer",
    message: "Pay 1000 at most.",
    controls: ["too-much", "large"],
  });
});
