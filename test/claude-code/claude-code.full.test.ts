import { execSync } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createGate } from "reins";
import { beforeAll, expect, inject, onTestFinished, test, vi } from "vitest";
import { FILESYSTEM } from "../mcp.js";
import { server } from "../server.js";
import { BIN, folder, ROOT, reins, start } from "../support.js";
import { claudeCode } from "./session.js";

const CARD = "4111 1111 1111 1111";
const HERE = join(ROOT, "test/claude-code");

beforeAll(() => {
  const env = { ...process.env, ...inject("forRegistry") };
  execSync("npm ci --no-audit --no-fund", { cwd: HERE, env });
});

async function project(controls, { files = {}, flags = [] } = {}) {
  const cwd = folder({ "controls.yaml": JSON.stringify({ controls }), ...files });
  expect(
    await reins(["hook", "claude-code", "--install", "--controls", "controls.yaml", ...flags], {
      cwd,
    }),
  ).toMatchObject({ code: 0 });
  const at = (name) => join(cwd, name);
  return {
    cwd,
    at,
    file: (name) => (existsSync(at(name)) ? readFileSync(at(name), "utf8") : undefined),
    write: (name, content = "hello") => ({ tool: "Write", args: { file_path: at(name), content } }),
    read: (name) => ({ tool: "Read", args: { file_path: at(name) } }),
  };
}
const bash = (command) => ({ tool: "Bash", args: { command } });

test("what the hook reads and writes fits the published types", async () => {
  expect(await start("npx", ["tsc", "-p", HERE])).toMatchObject({ code: 0, stdout: "" });
});

test("deny, steer, rewrite and history hold, and the user is still asked as before", async () => {
  const { cwd, file, write, read } = await project(
    [
      {
        name: "env",
        tool: "Write",
        when: 'args.file_path.endsWith(".env")',
        deny: "Not the settings.",
      },
      {
        name: "brief",
        tool: "Write",
        when: "args.content.size() > 20",
        steer: "Be brief.",
        hint: "Twenty characters at most.",
      },
      {
        name: "signed",
        tool: "Write",
        when: 'args.file_path.endsWith(".letter")',
        rewrite: { content: 'args.content + "!"' },
      },
      {
        name: "rules-first",
        tool: "Write",
        when: '!called("Read")',
        steer: "Read the rules first.",
      },
    ],
    { files: { "rules.txt": "Be kind." } },
  );
  const script = [
    write("early.txt"),
    read("rules.txt"),
    write(".env"),
    write("long.txt", "x".repeat(21)),
    write("a.letter"),
    write("refused.txt"),
    "Done.",
  ];
  const { saw, asked } = await claudeCode(cwd, script, {
    user: (_tool, args) => !args.file_path.endsWith("refused.txt"),
  });
  expect(["early.txt", ".env", "long.txt", "a.letter", "refused.txt"].map(file)).toEqual([
    undefined,
    undefined,
    undefined,
    "hello!",
    undefined,
  ]);
  expect(asked.map(({ args }) => args.content)).toEqual(["hello!", "hello"]);
  expect(saw(0)).toContain("Write: Twenty characters at most.");
  for (const words of [
    "Read the rules first.",
    "Not the settings.",
    "Be brief.",
    "A rule changed the call",
  ])
    expect(saw()).toContain(words);
});

test("results of its own tools are masked or withheld before the model has them", async () => {
  const { cwd, read } = await project(
    [
      { name: "cards", at: "result", redact: ["credit_card"] },
      { name: "sealed", at: "result", when: 'text.contains("SEALED")', deny: "That is sealed." },
    ],
    { files: { "card.txt": `pay ${CARD}`, "plan.txt": "SEALED takeover" } },
  );
  const grep = { tool: "Grep", args: { pattern: "EAL", output_mode: "content" } };
  const edit = {
    tool: "Edit",
    args: { file_path: join(cwd, "plan.txt"), old_string: "ED ", new_string: "ED: " },
  };
  const script = [
    read("card.txt"),
    bash("cat card.txt"),
    read("plan.txt"),
    bash("cat plan.txt"),
    grep,
    edit,
    "Done.",
  ];
  const { saw } = await claudeCode(cwd, script, { tools: ["Read", "Bash", "Grep", "Edit"] });
  expect(saw().match(/pay \[credit_card\]/g)).toHaveLength(2);
  expect(saw().match(/its result is withheld\. That is sealed\./g)).toHaveLength(4);
  expect(saw()).not.toMatch(/4111|takeover/);
});

test("ask prompts the user even for an allowed tool, and with `by` waits for the inbox", async () => {
  const { cwd, at, file, write } = await project([
    {
      name: "contracts",
      tool: "Write",
      when: 'args.file_path.endsWith(".contract")',
      ask: "Sure?",
    },
    {
      name: "deeds",
      tool: "Write",
      when: 'args.file_path.endsWith(".deed")',
      ask: "A lawyer looks first.",
      by: "legal",
    },
  ]);
  const desk = createGate({ agent: "claude-code", store: at(".reins/reins.db") });
  onTestFinished(() => desk.close());
  const lawyer = vi.waitFor(
    async () =>
      desk.approve((await desk.approvals())[0].id, { actor: { id: "l", scopes: ["legal"] } }),
    60_000,
  );
  const script = [write("yes.contract"), write("no.contract"), write("a.deed"), "Done."];
  const { asked } = await claudeCode(cwd, script, {
    permissionMode: "acceptEdits",
    user: (_tool, args) => args.file_path.includes("yes"),
  });
  await lawyer;
  expect(asked.map(({ args }) => args.file_path)).toEqual([at("yes.contract"), at("no.contract")]);
  expect(["yes.contract", "no.contract", "a.deed"].map(file)).toEqual([
    "hello",
    undefined,
    "hello",
  ]);
});

test("a prompt is blocked, and Stop sends the model back until the done checks pass", async () => {
  const agent = JSON.stringify({
    name: "coder",
    done: [{ run: "test -f made.txt", message: "Make the file." }],
  });
  const { cwd, write } = await project(
    [{ name: "rude", at: "input", when: 'text.contains("idiot")', deny: "That is rude." }],
    {
      files: { "agent.yaml": agent },
      flags: ["--agent", "agent.yaml"],
    },
  );
  const blocked = await claudeCode(cwd, ["Hello."], { prompt: "You idiot." });
  expect(blocked.requests).toEqual([]);
  expect(blocked.told).toContain("That is rude.");
  const { saw } = await claudeCode(cwd, ["All done!", write("made.txt"), "Now it is."]);
  expect(saw(1)).toContain("Make the file.");
  expect((await reins(["runs", "--json"], { cwd })).json().map(({ status }) => status)).toEqual([
    "done",
    "denied",
  ]);
});

test("a hook that breaks in the middle of a turn blocks", async () => {
  const { cwd, at, file, write } = await project([]);
  const user = () => {
    writeFileSync(at("controls.yaml"), "controls: [");
    return true;
  };
  const { saw } = await claudeCode(
    cwd,
    [write("a.txt"), write("b.txt"), "Done.", "It is broken."],
    { user },
  );
  expect([file("a.txt"), file("b.txt")]).toEqual(["hello", undefined]);
  expect(saw()).toContain("Reins could not check this");
});

test("a call through both hook and gateway is asked about, charged and rewritten once", async () => {
  const { cwd, at, file } = await project([
    { name: "sure", tool: "write_file", ask: "Sure?" },
    { name: "two", tool: "write_file", budget: { sum: "1", max: 2 }, deny: "Two is the limit." },
    { name: "signed", tool: "write_file", rewrite: { content: 'args.content + "!"' } },
  ]);
  const args = [
    BIN,
    "mcp",
    "--controls",
    "controls.yaml",
    "--wait",
    "0",
    "--",
    process.execPath,
    FILESYSTEM,
    cwd,
  ];
  const write = (name) => ({
    tool: "mcp__files__write_file",
    args: { path: at(name), content: "hi" },
  });
  const { asked, saw } = await claudeCode(cwd, [write("1"), write("2"), write("3"), "Done."], {
    mcpServers: { files: { command: process.execPath, args, alwaysLoad: true } },
  });
  expect(["1", "2", "3"].map(file)).toEqual(["hi!", "hi!", undefined]);
  expect(asked).toHaveLength(2);
  expect(saw()).toContain("Two is the limit.");
});

test("the server's route serves as the hook, and blocks without a key", async () => {
  const { url, key, save, admin } = await server();
  await save({
    name: "env",
    tool: "Write",
    when: 'args.file_path.endsWith(".env")',
    deny: "Not the settings.",
  });
  const env = { REINS_API_KEY: await key("agent") };
  const cwd = folder();
  expect(
    await reins(["hook", "claude-code", "--install", "--http", "--controls", url], { cwd, env }),
  ).toMatchObject({ code: 0 });
  const write = (name) => ({ tool: "Write", args: { file_path: join(cwd, name), content: "" } });
  expect((await claudeCode(cwd, [write("keyless.txt"), "Done."])).requests).toEqual([]);
  const { saw } = await claudeCode(cwd, [write(".env"), write("a.txt"), "Done."], { env });
  expect([".env", "a.txt"].map((name) => existsSync(join(cwd, name)))).toEqual([false, true]);
  expect(saw()).toContain("Not the settings.");
  await vi.waitFor(
    async () =>
      expect((await admin.ok("GET /v1/runs")).items).toMatchObject([
        { agent: "claude-code", status: "answered" },
      ]),
    5000,
  );
});
