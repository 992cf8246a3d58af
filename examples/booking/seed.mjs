import { readFileSync } from "node:fs";
import { parse, stringify } from "yaml";

const FILES = ["max-guests/steer.yaml", "controls.yaml", "payments.yaml"];
const RUNS = {
  "harbour-inn": "Book Harbour Inn for 4 guests from 2026-06-12 to 2026-06-14, and pay",
  "grand-hotel": "Book Grand Hotel for 15 guests from 2026-05-01 to 2026-05-03",
  "alpine-lodge": "Book Alpine Lodge for 12 guests from 2026-07-20 to 2026-07-24, and pay",
};

/** Gives a server that has no controls the example's, then runs to read and a payment to decide. */
export async function seed(url, key) {
  const ask = async (path, body) => {
    const headers = { authorization: `Bearer ${key}` };
    const response = await fetch(url + path, {
      method: body ? "POST" : "GET",
      headers,
      body: JSON.stringify(body),
    });
    const text = await response.text();
    if (!response.ok) throw new Error(text);
    return text;
  };
  if ((await ask("/v1/controls")) !== "[]") return;
  const save = FILES.flatMap((file) => {
    const { vars, controls } = parse(readFileSync(new URL(file, import.meta.url), "utf8"));
    return controls.map((control) => ({
      text: stringify({ vars, controls: [control] }, { lineWidth: 0 }),
    }));
  });
  await ask("/v1/controls", { save, note: "From the booking example" });
  for (const [id, message] of Object.entries(RUNS)) {
    await ask("/v1/runs", { agent: "booking", id, message, actor: { id: "guest" } });
    await ask(`/v1/runs/${id}/stream`);
  }
}
