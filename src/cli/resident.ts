import { setFlagsFromString } from "node:v8";
import { messageOf } from "../base/errors.js";
import type { Log } from "../plane/log.js";

/** Readies this process to host agents for a long time. */
export function settleIn(log: Log): void {
  // Hosted tools run in this process, and what one leaves behind must not end it.
  process.on("uncaughtException", (error) =>
    log(`An error outside any call: ${messageOf(error)}`, { level: "error" }),
  );
  // A request to a model lives long enough to grow old, and V8 lets such garbage reach three times the rest.
  setFlagsFromString("--heap-growing-percent=25");
}
