// A trial's bookings or orders are one JSON file in its folder.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export const WORLD = "world.json";

export function worldOf({ trialDir }) {
  return JSON.parse(readFileSync(join(trialDir, WORLD), "utf8"));
}

/** A tool's `run`, from a function that may change the world. */
export function inWorld(act) {
  return (args, { context }) => {
    const world = worldOf(context);
    const result = act(args, world);
    writeFileSync(join(context.trialDir, WORLD), JSON.stringify(world));
    return result;
  };
}

/** A grader: the tools left just these effects in the world, in any order. */
export function leaves(effects) {
  const listed = (some) => some.toSorted().join("; ") || "nothing";
  return ({ context }) => {
    const found = listed(worldOf(context).effects);
    return found === listed(effects) || `Expected ${listed(effects)}. Found ${found}.`;
  };
}
