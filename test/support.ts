import { spawn } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { agent } from "reins";
import { scriptedModel } from "reins/testing";
import { onTestFinished } from "vitest";

export const ROOT = fileURLToPath(new URL("..", import.meta.url));
export const BIN = join(ROOT, "dist/cli/bin.js");
export const ANY_ARGS = { type: "object", additionalProperties: true };

/** A folder that lasts for the test, holding `files`. */
export function folder(files = {}) {
  const root = mkdtempSync(join(tmpdir(), "reins test é-"));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), content);
  }
  return root;
}

const runsOf = new WeakMap();

/** A tool that takes any arguments unless told otherwise. `runs(tool)` lists those it ran with. */
export function spy(name, { run = () => "ok", ...rest } = {}) {
  const seen = [];
  const watched = (args, context) => {
    seen.push(args);
    return run(args, context);
  };
  const tool = { name, input: ANY_ARGS, ...rest, run: watched };
  runsOf.set(tool, seen);
  return tool;
}

export const runs = (tool) => runsOf.get(tool);
export const call = (tool, args = {}) => ({ tool, args });
export const never = () => new Promise(() => {});

/** An agent in memory on a scripted model. `heard(n)` is what the model was told for reply `n`. */
export function scripted(script, options = {}) {
  const model = scriptedModel(script);
  const made = agent({ name: "test", model, store: ":memory:", ...options });
  onTestFinished(() => made.close());
  return { agent: made, model, heard: (n) => model.requests.at(n).heard };
}

export async function eventsOf(from, id, type) {
  return (await from.events(id)).filter((event) => event.type === type);
}

export async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

export function deferred() {
  const later = {};
  later.promise = new Promise((resolve) => {
    later.resolve = resolve;
  });
  return later;
}

/** Starts a program with none of the caller's Reins settings. The promise has the `child`. */
export function start(command, args, { cwd = ROOT, env = {} } = {}) {
  const inherited = Object.entries(process.env).filter(([name]) => !/^REINS_|_COLOR$/.test(name));
  const child = spawn(command, args, { cwd, env: { ...Object.fromEntries(inherited), ...env } });
  onTestFinished(() => void child.kill("SIGKILL"));
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  const ended = new Promise((resolve, reject) => {
    child.on("error", reject);
    child.on("close", (code) =>
      resolve({ code, ...output, json: () => JSON.parse(output.stdout) }),
    );
  });
  return Object.assign(ended, { child, output });
}

export const reins = (args, options) => start(process.execPath, [BIN, ...args], options);

/** The handle that a preview or a cleared result names. */
export const handleIn = (text) => /with handle "([^"]+)"/.exec(text)[1];
