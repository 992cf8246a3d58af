import { expect, test, vi } from "vitest";
import { useBrowser } from "../page.js";
import { server, soon } from "../server.js";
import { start } from "../support.js";

const open = useBrowser();

test("Agent Control's own SDK registers, sets up controls, obeys them, and shows in the dashboard", async () => {
  const { url, key, adminKey, admin, save, signInLink } = await server();
  const env = {
    AGENT_CONTROL_URL: url,
    AGENT_CONTROL_API_KEY: await key("agent"),
    ADMIN_KEY: adminKey,
  };
  const python = start("scripts/with-agent-control.sh", ["test/agent-control/sdk.py"], { env });
  const said = () =>
    python.output.stdout
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line));
  await Promise.race([
    vi.waitFor(said, { timeout: 400_000 }),
    python.then(({ stderr }) => expect.fail(stderr)),
  ]);
  expect(said()[0]).toEqual({
    listed: ["no-rivals", "small-refunds", "no-ssn"],
    fates: [
      "replied",
      "denied by no-ssn",
      "denied by no-rivals",
      "steered: Refund 99 at most.",
      "refunded",
    ],
  });

  await save({ name: "closed", tool: "issue_refund", deny: "No refunds today." });
  python.child.stdin.end("\n");
  expect(await python).toMatchObject({ code: 0, stderr: "" });
  expect(said()[1]).toBe("denied by closed");

  const names = ["closed", "no-rivals", "no-ssn", "small-refunds"];
  await soon(async () => {
    const { controls } = await admin.ok("GET /v1/overview");
    expect(controls.map(({ name, matches }) => [name, matches]).sort()).toEqual(
      names.map((name) => [name, 1]),
    );
  });
  const page = await open(await signInLink());
  await page.getByRole("region", { name: "Busiest controls" }).getByText("no-rivals").click();
  await page.getByRole("row", { name: /deny no-rivals.*refund-desk-agent/ }).waitFor();
  await page.go("Controls");
  await page.press("small-refunds", "link");
  await page.see("Refund 99 at most.");
});
