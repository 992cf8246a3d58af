import { readFileSync, writeFileSync } from "node:fs";
import { agent, openStore } from "reins";
import { scratchSchema } from "../../test/postgres.mjs";
import { onDisk, TOOL, workload } from "../workload.mjs";

/** The tool is a `write`, so a step commits its intent and then its result. */
function agentFor({ model, run }, steps, store) {
  return agent({ name: "bench", model, tools: [{ ...TOOL, run }], limits: { steps }, store });
}

async function timeRun(steps, store) {
  const work = workload(steps);
  const bench = agentFor(work, steps, store);
  return work.time(() => bench.run("Fill the order."));
}

async function opened(location) {
  const store = openStore(location);
  await store.list();
  return store;
}

export async function memory(steps) {
  return { ms: await timeRun(steps, ":memory:") };
}

export function sqlite(steps) {
  return onDisk(async (path) => {
    const store = await opened(path);
    return timeRun(steps, store).finally(() => store.close());
  });
}

let server;

export async function postgres(steps) {
  server ??= await scratchSchema();
  server.store ??= await opened(server.location);
  return { ms: await timeRun(steps, server.store) };
}

const stopped = new Map();

/** From a newly opened database that holds `steps` steps to the answer, which is one step later. */
export async function resume(steps) {
  if (!stopped.has(steps)) {
    await onDisk(async (path) => {
      const bench = agentFor(workload(steps + 1), steps, path);
      await bench.run("Fill the order.", { id: "long" });
      await bench.close();
      stopped.set(steps, readFileSync(path));
    });
  }
  return onDisk(async (path) => {
    writeFileSync(path, stopped.get(steps), { flush: true });
    const work = workload(steps + 1, steps);
    const store = await opened(path);
    const bench = agentFor(work, steps + 1, store);
    return work.time(() => bench.resume("long")).finally(() => store.close());
  });
}

export async function close() {
  await server?.store.close();
  await server?.drop();
}
