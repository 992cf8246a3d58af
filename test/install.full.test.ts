import { cpSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folder, ROOT, start } from "./support.js";

test("the packed package works in an empty folder, and its types resolve", async () => {
  const cwd = folder({
    "package.json": '{"type":"module"}',
    "consumer.ts": readFileSync(join(ROOT, "test/fixtures/consumer.ts")),
  });
  const succeed = async (command, ...args) => {
    const { code, stdout, stderr } = await start(command, args, { cwd });
    expect(code, stdout + stderr).toBe(0);
    return stdout;
  };
  // `npm pack` builds, which in place would take dist/ from under the other tests.
  const copy = folder();
  cpSync(ROOT, copy, {
    recursive: true,
    filter: (path) => !/(node_modules|dist|\.git)$/.test(path),
  });
  symlinkSync(join(ROOT, "node_modules"), join(copy, "node_modules"));
  await succeed("npm", "pack", copy);
  const tarball = readdirSync(cwd).find((name) => name.endsWith(".tgz"));
  await succeed("npm", "install", `./${tarball}`, "zod@4", "@types/node@20");

  await succeed("npx", "--no", "reins", "init");
  const task = "Give a discount of 50 percent on order A-1001";
  expect(await succeed("npx", "--no", "reins", "run", "agent.yaml", task)).toMatch(/^corrected/m);

  const options = "--strict --module nodenext --target es2023 --types node".split(" ");
  await succeed(join(ROOT, "node_modules/.bin/tsc"), ...options, "consumer.ts");
  expect(await succeed(process.execPath, "consumer.js")).toBe(
    "Booked.\n3\nNo.\ntext/javascript; charset=utf-8\n",
  );
});
