import { expect, test } from "vitest";
import { pay, project } from "../../test/project.js";
import { BIN, start } from "../../test/support.js";

const AMOUNTS = Array.from({ length: 30 }, (_, index) => index + 1);

// A limit on file size fails SQLite's writes for real, and needs no privileges. The sizes put the
// failure in different commits.
test.each([640, 664, 688])(
  "a disk that fills at %i blocks stops the run before its next effect",
  async (blocks) => {
    const { cwd, server, cli, paid, env } = await project([
      ...AMOUNTS.map((amount) => pay(amount)),
      "Paid.",
    ]);
    env.REINS_LEASE = "500ms";
    const command = [
      BIN,
      "run",
      "agent.yaml",
      "Pay",
      "--id",
      "r",
      "--base-url",
      server.url,
      "--json",
    ];
    const limited = ["-c", `ulimit -f ${blocks}; exec "$@"`, "sh", process.execPath, ...command];
    const { code, json } = await start("sh", limited, { cwd, env });
    expect([code, json().status]).toEqual([1, "failed"]);
    expect(json().reason).toMatch(
      /The store at .*reins.db failed: .*disk.*What it had committed is kept/,
    );
    const intents = (await cli("show", "r", "--json"))
      .json()
      .filter(({ type }) => type === "intent");
    expect(intents.length).toBeGreaterThan(0);
    expect(paid()).toEqual(intents.map(({ args }) => args.amount));

    // If it was a result that did not fit, that call is in doubt.
    const { waiting = [] } = (await cli("resume", "r", "--json")).json();
    for (const { id } of waiting) await cli("settle", id, "--result", '"paid"');
    expect((await cli("resume", "r")).code).toBe(0);
    expect(paid()).toEqual(AMOUNTS);
  },
);
