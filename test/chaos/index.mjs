// npm run chaos [-- --sqlite KILLS --postgres KILLS --seed N]
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { scratchSchema } from "../postgres.mjs";
import { chaos } from "./chaos.mjs";

const number = (fallback) => ({ type: "string", default: `${fallback}` });
const { values } = parseArgs({
  options: { sqlite: number(1000), postgres: number(200), seed: number(1) },
});
for (const [name, value] of Object.entries(values)) {
  if (!/^[1-9]\d*$/.test(value)) throw new Error(`--${name} must be a whole number above 0.`);
}

async function scratchFile() {
  const folder = mkdtempSync(join(tmpdir(), "reins-chaos-"));
  return { location: join(folder, "reins.db"), drop: () => rmSync(folder, { recursive: true }) };
}

const table = {};
for (const [name, scratch] of Object.entries({ sqlite: scratchFile, postgres: scratchSchema })) {
  const kills = Number(values[name]);
  console.log(`Killing ${kills} workers on ${name}...`);
  const { location, drop } = await scratch();
  const { faults, ...counts } = await chaos({ location, kills, seed: Number(values.seed) });
  if (counts.caughtMidCall === 0) faults.push("No kill caught a call, so nothing has been shown.");
  table[name] = { ...counts, faults: faults.length };
  if (faults.length === 0) await drop();
  else {
    console.error(`${faults.join("\n")}\nThe store is kept for a look.`);
    process.exitCode = 1;
  }
}
console.table(table);
