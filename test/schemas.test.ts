import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { Ajv } from "ajv";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { folder, ROOT, reins, start } from "./support.js";

const read = (...path) => parse(readFileSync(join(...path), "utf8"), { merge: true });
const ajv = new Ajv({ strict: false, validateFormats: false });
const [agent, controls, suite] = ["agent", "controls", "suite"].map((name) =>
  ajv.compile(read(ROOT, `schemas/${name}.json`)),
);

test("the published schemas are what `npm run schemas` writes", async () => {
  const fresh = folder();
  expect((await start(process.execPath, ["scripts/schemas.mjs", fresh])).code).toBe(0);
  for (const name of ["agent.json", "controls.json", "suite.json"])
    expect(read(ROOT, "schemas", name)).toEqual(read(fresh, name));
});

const files = ["examples", "packs", "starter"].flatMap((top) =>
  readdirSync(join(ROOT, top), { recursive: true })
    .filter((path) => path.endsWith(".yaml"))
    .map((path) => join(top, path)),
);

test.each(files)("%s fits its schema", (file) => {
  const validate = file.endsWith("agent.yaml")
    ? agent
    : file.endsWith("suite.yaml")
      ? suite
      : controls;
  expect(validate(read(ROOT, file)) || validate.errors).toBe(true);
});

test.each([
  [controls, { controls: [{ name: "a", dney: "No." }] }],
  [controls, { controls: [{ name: "a", deny: "No.", steer: "No." }] }],
  [controls, { controls: [{ name: "a", at: "replies", deny: "No." }] }],
  [controls, { controls: [{ name: "a", redact: ["emial"] }] }],
  [controls, { controls: [{ name: "a", budget: { sum: 1 }, deny: "No." }] }],
  [agent, { name: "a", tools: [{ files: { write: true } }] }],
  [agent, { name: "a", tools: [{ agent: { name: "b", limits: { step: 1 } } }] }],
])("a slip is caught (%#)", (validate, value) => {
  expect(validate(value)).toBe(false);
});

test("the starter's files name their schemas, wherever they are written", async () => {
  const cwd = folder();
  await reins(["init", "my agent"], { cwd });
  const file = join(cwd, "my agent/controls.yaml");
  const [, path] = /\$schema=(\S+)/.exec(readFileSync(file, "utf8"));
  expect(resolve(dirname(file), decodeURI(path))).toBe(join(ROOT, "schemas/controls.json"));
});
