import fc from "fast-check";
import { expect, test } from "vitest";
import { differenceOf, ratioOf, successOf, tasksToTell } from "./statistics.js";

const tasks = (passing, failing, trials = 1) =>
  [...Array(passing).fill(true), ...Array(failing).fill(false)].map((passed) =>
    Array(trials).fill(passed),
  );

test("with one trial a task, success has Wilson's interval", () => {
  expect(successOf(tasks(81, 182))).toMatchObject({
    low: expect.closeTo(0.2553, 4),
    high: expect.closeTo(0.3662, 4),
  });
  expect(successOf(tasks(0, 20))).toMatchObject({ low: 0, high: expect.closeTo(0.1611, 4) });
});

test("trials that only repeat each other narrow nothing", () => {
  expect(successOf(tasks(6, 4, 50))).toEqual(successOf(tasks(6, 4)));
});

test("two arms that agree on a few tasks are not thereby known to be equal", () => {
  const { low, high } = differenceOf(tasks(3, 2), tasks(3, 2));
  expect(low).toBeLessThan(-0.3);
  expect(high).toBeGreaterThan(0.3);
  expect(ratioOf(tasks(3, 2), tasks(0, 5))).toBeUndefined();
});

test("the number of tasks that would tell is the first at which the interval does", () => {
  const needed = tasksToTell(tasks(2, 0), tasks(2, 0), 0.05);
  const reach = (size) => differenceOf(tasks(size, 0), tasks(size, 0)).high;
  expect([reach(needed - 1) < 0.05, reach(needed) < 0.05]).toEqual([false, true]);
});

test.each([
  [12, 1],
  [27, 1],
  [27, 4],
])(
  "on %i tasks with %i trials, each interval holds the truth about 95 times in 100",
  (size, trials) => {
    const ROUNDS = 500;
    const draws = fc.sample(fc.noBias(fc.nat(999_999)), {
      seed: 1,
      numRuns: ROUNDS * size * (1 + 2 * trials),
    });
    const random = () => draws.pop() / 1e6;
    const held = [0, 0, 0];
    for (let round = 0; round < ROUNDS; round++) {
      // Tasks differ, and one that is easy in one arm is easy in the other. The means are 0.6 and 0.3.
      const eases = Array.from({ length: size }, () => (random() < 0.5 ? 0.95 : 0.25));
      const [a, b] = [1, 0.5].map((skill) =>
        eases.map((ease) => Array.from({ length: trials }, () => random() < ease * skill)),
      );
      const unbounded = { low: 0, high: Infinity };
      const found = [
        [successOf(a), 0.6],
        [differenceOf(a, b), 0.3],
        [ratioOf(a, b) ?? unbounded, 2],
      ];
      for (const [at, [{ low, high }, truth]] of found.entries())
        held[at] += low <= truth && truth <= high;
    }
    for (const times of held) {
      expect(times / ROUNDS).toBeGreaterThan(0.92);
      expect(times / ROUNDS).toBeLessThan(0.998);
    }
  },
);
