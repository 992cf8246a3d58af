import { cost } from "../cart.mjs";

// No test runner, so that the output is short and the same on every machine.
if (cost(5, 3) === 15 && cost(4, 0) === 0) {
  console.log("The tests pass.");
} else {
  console.log("FAIL: cost should multiply the price by the quantity");
  process.exitCode = 1;
}
