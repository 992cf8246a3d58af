import { readSync } from "node:fs";

/** Not stdin, which a framework may open and so stop from blocking. */
export const BATON = 4;

let stride = Infinity;

export function passBatonEvery(steps = Infinity) {
  stride = steps;
}

/** Lets the other lanes catch up if `step` ends a leg. It blocks, so no timer fires. Gives the ms that it waited. */
export function passBaton(step) {
  if (step % stride !== 0) return 0;
  const start = performance.now();
  process.send({ isLegOver: true });
  readSync(BATON, Buffer.alloc(1));
  return performance.now() - start;
}
