import { join } from "node:path";
import { expect, test } from "vitest";
import { baseUrl, model } from "../../test/live.js";
import { folder, ROOT, reins, start } from "../../test/support.js";

test("under Strands, a live model that is steered books for 10 and says so", async () => {
  const cwd = folder();
  const env = { REINS_MODEL: model, REINS_BASE_URL: baseUrl };
  const ran = await start(process.execPath, [join(ROOT, "examples/adapters/strands.mjs")], {
    cwd,
    env,
  });
  expect(ran).toMatchObject({ code: 0, stdout: expect.stringMatching(/\b10\b/) });
  const [{ runId }] = (await reins(["runs", "--json"], { cwd })).json();
  const events = (await reins(["show", runId, "--json"], { cwd })).json();
  const bookings = events.filter(({ type, tool }) => type === "decision" && tool === "book_hotel");
  expect(bookings.map(({ verdict }) => [verdict.decision, verdict.args.guests])).toEqual([
    ["steer", 15],
    ["allow", 10],
  ]);
});
