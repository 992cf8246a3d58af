import { once } from "node:events";
import { connect, createServer } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { freshLocation, storeAt } from "../../test/stores.js";
import { call, runs, scripted, spy } from "../../test/support.js";

/** The store at `location`, through a wire that can be cut and mended. */
async function behindWire(location) {
  const url = new URL(location);
  const { hostname, port } = url;
  const sockets = [];
  const wire = { isCut: false };
  const server = createServer((near) => {
    if (wire.isCut) return near.destroy();
    const far = connect(Number(port), hostname);
    for (const socket of [near, far]) sockets.push(socket.on("error", () => {}));
    return near.pipe(far).pipe(near);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  wire.cut = () => {
    wire.isCut = true;
    for (const socket of sockets.splice(0)) socket.destroy();
  };
  onTestFinished(() => void server.close());
  Object.assign(url, { port: server.address().port, password: "made-up-password" });
  return Object.assign(wire, { url: url.href });
}

test.each([
  ["the model thinks", { model: 1 }, [0]],
  ["a call runs", { tool: 1 }, [0, 1]],
])("a connection lost while %s stops the run, which resumes later", async (_when, cutAt, ran) => {
  vi.stubEnv("REINS_LEASE", "500ms");
  const wire = await behindWire(await freshLocation("postgres"));
  let wasCut = false;
  const mayCut = (place, n) => {
    if (cutAt[place] !== n || wasCut) return;
    wasCut = true;
    wire.cut();
  };
  const pay = spy("pay", {
    run: ({ n }) => mayCut("tool", n) ?? "paid",
    reconcile: () => ({ result: "paid" }),
  });
  const script = ({ step }) =>
    mayCut("model", step) ?? (step < 3 ? call("pay", { n: step }) : "end");
  const { agent } = scripted(script, { store: wire.url, tools: [pay] });

  const { status, reason } = await agent.run("go", { id: "r" });
  expect([status, reason]).toEqual(["failed", expect.stringMatching(/^The store at postgres/)]);
  expect(reason).not.toContain("made-up-password");
  expect(runs(pay).map(({ n }) => n)).toEqual(ran);
  expect((await agent.resume("r")).status).toBe("failed");

  wire.isCut = false;
  expect((await agent.resume("r")).status).toBe("answered");
  expect(runs(pay).map(({ n }) => n)).toEqual([0, 1, 2]);
});

test("many stores can be first to open an empty database", async () => {
  const location = await freshLocation("postgres");
  const lists = await Promise.all(Array.from({ length: 8 }, () => storeAt(location).list()));
  expect(lists).toEqual(Array(8).fill([]));
});
