import { expect, test } from "vitest";
import { copyOfFixer } from "../../test/fixer.js";
import { baseUrl, model } from "../../test/live.js";

test("a live model makes the tests pass", async () => {
  const { REINS_MODEL_API_KEY } = process.env;
  const fixer = copyOfFixer({ REINS_MODEL: model, REINS_BASE_URL: baseUrl, REINS_MODEL_API_KEY });
  const { code, json } = await fixer.run();
  expect([code, json().status]).toEqual([0, "done"]);
});
