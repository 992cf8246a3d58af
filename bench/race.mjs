import { fork } from "node:child_process";
import { once } from "node:events";
import { BATON } from "./baton.mjs";
import { median } from "./report.mjs";

/**
 * Measures each contestant at each size, and gives the medians as `result[name][steps]`. Each has
 * its own process, so none pays for another's garbage or hooks. They take turns, so a slow spell
 * of the machine falls on all. The first `warmUps` rounds are thrown away.
 */
export async function race(event, { contestants, sizes, warmUps, rounds }) {
  const lanes = open(contestants);
  for (let round = -warmUps; round < rounds; round++) {
    for (const { child, samples } of lanes) {
      for (const steps of sizes) {
        child.send({ event, steps });
        const [sample] = await once(child, "message");
        if (round >= 0) samples.push({ steps, ...sample });
      }
    }
  }
  await close(lanes);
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

/**
 * Gives each contestant's ms for `steps`, round by round. They take turns within a run, every `stride`
 * steps: a shared machine's speed can halve in less time than a framework takes for a whole one.
 */
export async function relay(event, { contestants, steps, stride, warmUps, rounds }) {
  const lanes = open(contestants);
  for (let round = -warmUps; round < rounds; round++) {
    for (let done = 0; done < steps; done += stride) {
      for (const { child, samples } of lanes) {
        if (done === 0) child.send({ event, steps, stride });
        else child.stdio[BATON].write("\n");
        const [{ isLegOver, ms }] = await once(child, "message");
        if (!isLegOver && round >= 0) samples.push(ms);
      }
    }
  }
  await close(lanes);
  return lanes.map(({ samples }) => samples);
}

function open(contestants) {
  return contestants.map((name) => {
    const stdio = ["inherit", "inherit", "inherit", "ipc", "pipe"];
    const child = fork(new URL("lane.mjs", import.meta.url), [name], { stdio });
    child.on("exit", (code) => {
      if (code !== 0) throw new Error(`The ${name} contestant failed.`);
    });
    return { name, child, samples: [] };
  });
}

async function close(lanes) {
  for (const { child } of lanes) {
    child.send({ event: "close" });
    await once(child, "exit");
  }
}
