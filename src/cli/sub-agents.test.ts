import { expect, test } from "vitest";
import { chat } from "../../test/mock-providers.js";
import { AGENT, pay, project } from "../../test/project.js";
import { call } from "../../test/support.js";

test("a sub-agent's steps are shown, approved, resumed and pruned through its parent", async () => {
  const boss = [{ calls: [call("payer", { task: "Pay 500" })] }, { text: "All paid." }];
  const payer = [pay(500), { text: "Paid." }];
  const { run, cli, paid } = await project(
    (body, response) => chat(body.messages[0].role === "system" ? payer : boss)(body, response),
    {
      "agent.yaml": "name: boss\nmodel: compatible/small\ntools: [{ agent: ./payer.yaml }]\n",
      "payer.yaml": AGENT.replace(/^model.*\n/m, ""),
    },
  );
  const waiting = await run("--id", "r");
  expect(waiting.code).toBe(3);
  expect(waiting.stdout).toMatch(/^\W+proposed +pay {"amount":500}/m);

  const [{ id, runId }] = (await cli("approvals", "--json")).json();
  expect(runId).toBe("r");
  await cli("approve", id);
  expect((await cli("resume", "r", "--json")).json()).toMatchObject({ output: "All paid." });
  expect(paid()).toEqual([500]);

  const { deleted } = (await cli("prune", "r", "--json")).json();
  expect(deleted).toEqual(["r", expect.stringMatching(/^r~[\da-f]{12}$/)]);
  expect((await cli("runs", "--json")).json()).toEqual([]);
});
