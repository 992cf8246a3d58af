import { describe, expect, test, vi } from "vitest";
import { chat } from "../../test/mock-providers.js";
import { pay, project } from "../../test/project.js";
import { DATABASES, freshLocation, storeAt } from "../../test/stores.js";
import { deferred } from "../../test/support.js";

describe.each(DATABASES)("real processes, in %s", (kind) => {
  async function onStore(replies, lease, beforeReply = () => {}) {
    const made = await project(async (body, response) => {
      const step = body.messages.filter(({ role }) => role === "assistant").length;
      await beforeReply(step);
      chat([...replies, { text: "Paid." }])(body, response);
    });
    Object.assign(made.env, { REINS_DB: await freshLocation(kind), REINS_LEASE: lease });
    const events = async () => (await made.cli("show", "r", "--json")).json();
    return { ...made, events };
  }

  test("eight resume one run at once, and each effect happens once", async () => {
    // The winner is held at its first step, so the other seven all meet a live owner.
    const losers = deferred();
    const { run, cli, paid, server } = await onStore([pay(500), pay(1), pay(2)], "10s", (step) =>
      step === 1 ? losers.promise : undefined,
    );
    const [{ id }] = (await run("--id", "r", "--json")).json().waiting;
    await cli("approve", id);

    let ended = 0;
    const resume = async () => {
      const { json } = await cli("resume", "r", "--json");
      if (++ended === 7) losers.resolve();
      return json().status ?? json().error.code;
    };
    const fates = await Promise.all(Array.from({ length: 8 }, resume));
    expect(fates.sort()).toEqual(["answered", ...Array(7).fill("busy")]);
    expect(paid()).toEqual([500, 1, 2]);
    expect(server.bodies).toHaveLength(4);
  });

  test("an owner that is frozen past its lease wakes to a reply, and starts no call", async () => {
    let isFrozen = false;
    const { run, cli, paid, events } = await onStore([pay(1), pay(2)], "3s", (step) => {
      if (step === 1 && !isFrozen) isFrozen = owner.child.kill("SIGSTOP");
    });
    const owner = run("--id", "r", "--json");
    await vi.waitUntil(() => isFrozen, 20_000);
    expect((await cli("resume", "r")).code).toBe(0);
    const before = await events();

    owner.child.kill("SIGCONT");
    expect((await owner).json()).toMatchObject({
      status: "failed",
      reason: expect.stringMatching(/Another process took over/),
    });
    expect(paid()).toEqual([1, 2]);
    expect(await events()).toEqual(before);
  });

  test("an owner that is frozen in a call wakes, and does not start the next of its turn", async () => {
    const turn = { calls: [...pay(1, { next: "freeze" }).calls, ...pay(2).calls] };
    const { run, cli, paid, events, env } = await onStore([turn], "500ms");
    const owner = run("--id", "r", "--json");
    const store = storeAt(env.REINS_DB);
    await vi.waitUntil(async () => paid().length > 0 && !(await store.run("r")).isLeased, 20_000);
    expect((await cli("resume", "r", "--json")).json().waiting).toMatchObject([
      { kind: "in_doubt" },
    ]);
    const before = await events();

    owner.child.kill("SIGCONT");
    expect((await owner).json().status).toBe("failed");
    expect(paid()).toEqual([1]);
    expect(await events()).toEqual(before);
  });
});
