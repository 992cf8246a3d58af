import { once } from "node:events";
import { readAgentFile } from "../agent/file.js";
import { messageOf, ReinsError } from "../base/errors.js";
import { checked, fields } from "../base/shape.js";
import { connect, peer } from "../fleet/connection.js";
import { checkIsShared, temporalShape } from "../fleet/options.js";
import { Relay } from "../fleet/relay.js";
import { Plane } from "../plane/plane.js";
import { hostingFields } from "../server/hosting.js";
import { serveProbes } from "../server/probes.js";
import { type HostingFlags, hostingFrom, processLog, settleIn } from "./hosting.js";
import { type Invocation, untilSignalled } from "./invocation.js";

const workerShape = fields({ ...hostingFields, temporal: temporalShape });

export async function worker(
  invocation: Invocation,
  files: string[],
  flags: HostingFlags,
): Promise<number> {
  const { write, log } = processLog(flags.log);
  // Until the worker is up, a signal is only noted.
  const stopped = once(untilSignalled(), "abort");
  if (flags.temporal === undefined)
    throw new ReinsError("invalid", "A worker needs --temporal ADDRESS, such as 127.0.0.1:7233.");
  const settings = checked(workerShape, hostingFrom(flags), "worker");
  const { temporal, origins, host, opsPort, concurrency, grace, model, baseUrl } = settings;
  checkIsShared(invocation.location);
  const agents = files.map((file) => readAgentFile(file, [{ model, baseUrl }]));
  const { startWorkers } = await peer(import("../fleet/workers.js"));
  const link = await connect(temporal);
  invocation.onClose(() => link.close());
  const plane = new Plane(invocation.database({ create: true }), {
    agents,
    concurrency: 0,
    isOwnUrl: (url) => origins.some(({ origin }) => origin === URL.parse(url)?.origin),
    onLog: write,
  });
  invocation.onClose(() => plane.stop());
  invocation.onClose(() => plane.host.close(0));
  await plane.catalog.sync();
  const names = agents.map(({ definition }) => definition.name);
  for (const name of names) await plane.host.plan(name);
  const probes = opsPort === undefined ? undefined : await serveProbes(plane, host, opsPort);
  invocation.onClose(async () => probes?.close());

  const workers = await startWorkers(plane, temporal, concurrency);
  const relay = new Relay(plane, link);
  plane.repeat(() => plane.catalog.sync());
  plane.repeat(() => relay.advance());
  settleIn(log);
  const where = probes ? ` Probes and metrics are at ${probes.url}` : "";
  log(`Working on ${names.join(", ")}, for Temporal at ${temporal.address}.${where}`, {
    level: "info",
  });
  invocation.terminal.result({ agents: names, opsUrl: probes?.url });

  const fault = await Promise.race([stopped, workers.running]).then(() => undefined, messageOf);
  if (fault) log(`The worker cannot go on: ${fault}`, { level: "error" });
  else log("Draining.", { level: "info" });
  await workers.drain(grace);
  return fault ? 1 : 0;
}
