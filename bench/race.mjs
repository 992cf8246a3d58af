import { fork } from "node:child_process";
import { once } from "node:events";
import { median } from "./report.mjs";

/**
 * Measures each contestant at each size, and gives the medians as `result[name][steps]`. Each has
 * its own process, so none pays for another's garbage or hooks. They take turns, so a slow spell
 * of the machine falls on all. The first `warmUps` rounds are thrown away.
 */
export async function race(event, { contestants, sizes, warmUps, rounds }) {
  const lanes = contestants.map((name) => ({
    name,
    child: fork(new URL("lane.mjs", import.meta.url), [name]),
    samples: [],
  }));
  for (const { name, child } of lanes) {
    child.on("exit", (code) => {
      if (code !== 0) throw new Error(`The ${name} contestant failed.`);
    });
  }
  for (let round = -warmUps; round < rounds; round++) {
    for (const { child, samples } of lanes) {
      for (const steps of sizes) {
        child.send({ event, steps });
        const [sample] = await once(child, "message");
        if (round >= 0) samples.push({ steps, ...sample });
      }
    }
  }
  for (const { child } of lanes) {
    child.send({ event: "close" });
    await once(child, "exit");
  }
  const mediansOf = (samples, steps) => {
    const ofSize = samples.filter((sample) => sample.steps === steps);
    return [
      steps,
      { ms: median(ofSize.map(({ ms }) => ms)), bytes: median(ofSize.map(({ bytes }) => bytes)) },
    ];
  };
  return Object.fromEntries(
    lanes.map(({ name, samples }) => [
      name,
      Object.fromEntries(sizes.map((steps) => mediansOf(samples, steps))),
    ]),
  );
}
