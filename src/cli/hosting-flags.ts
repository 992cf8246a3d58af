import type { ServeOptions } from "../server/serve.js";
import { modelFromEnvironment, wholeFlag } from "./flags.js";
import { type FleetFlags, temporalFrom } from "./fleet-flags.js";
import type { LogFormat } from "./log.js";

/** What `serve` and `worker` have in common. */
export interface HostingFlags extends FleetFlags {
  host?: string;
  origin?: string[];
  opsPort?: string;
  concurrency?: string;
  grace?: string;
  model?: string;
  baseUrl?: string;
  log: LogFormat;
}

export function hostingFrom(flags: HostingFlags): ServeOptions {
  const { model, baseUrl } = modelFromEnvironment();
  return {
    host: flags.host,
    origins: flags.origin,
    opsPort: wholeFlag("--ops-port", flags.opsPort),
    concurrency: wholeFlag("--concurrency", flags.concurrency),
    grace: flags.grace,
    model: flags.model ?? model,
    baseUrl: flags.baseUrl ?? baseUrl,
    temporal: temporalFrom(flags),
  };
}
