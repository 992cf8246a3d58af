import { resolve } from "node:path";
import { DURATION_MEND, toMilliseconds } from "../base/duration.js";
import { ReinsError } from "../base/errors.js";
import { isServerUrl } from "../base/paths.js";

// The flags that `reins hook` and `reins mcp` have in common.

export interface GateFlags {
  controls?: string[];
  name?: string;
  actor?: string;
  wait?: string;
}

/** Files are made absolute, since they may join those of an agent file in another folder. */
export function controlsIn({ controls = [] }: GateFlags): string[] {
  return controls.map((given) =>
    isServerUrl(given) || given.startsWith("reins:") ? given : resolve(given),
  );
}

export function durationFlag(flag: string, text: string | undefined, usual: number): number {
  const length = text === undefined ? usual : /^0[a-z]*$/.test(text) ? 0 : toMilliseconds(text);
  if (length !== undefined) return length;
  throw new ReinsError("invalid", `${flag} is "${text}", which is no duration. ${DURATION_MEND}`);
}
