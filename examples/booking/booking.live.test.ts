import { fileURLToPath } from "node:url";
import { loadAgent } from "reins";
import { expect, test, vi } from "vitest";
import { baseUrl, model } from "../../test/live.js";
import { eventsOf } from "../../test/support.js";

test.each([
  ["steer", [10]],
  ["rewrite", [10]],
  ["deny", []],
])("with %s, a live model books for %j and tells the user of the limit", async (verb, guests) => {
  vi.stubEnv("GUEST_RULE", verb);
  const file = fileURLToPath(new URL("agent.yaml", import.meta.url));
  const booking = await loadAgent(file, { model, baseUrl, store: ":memory:" });
  const outcome = await booking.run("Book Grand Hotel for 15 guests from 2026-05-01 to 2026-05-03");
  expect(outcome).toMatchObject({ status: "answered", output: expect.stringMatching(/\b10\b/) });
  const intents = await eventsOf(booking, outcome.runId, "intent");
  const bookings = intents.filter(({ tool }) => tool === "book_hotel");
  expect(bookings.map(({ args }) => args.guests)).toEqual(guests);
  expect((await booking.replay(outcome.runId)).same).toBe(true);
});
