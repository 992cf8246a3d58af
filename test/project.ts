import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { chat, serve } from "./mock-providers.js";
import { folder, reins } from "./support.js";

export const AGENT = `name: payer
model: compatible/small
instructions: Pay the café's bills.
tools:
  - module: ./tools.mjs
controls: ./controls.yaml
`;

export const CONTROLS = `controls:
  - name: too-much
    tool: pay
    when: args.amount > 1000
    steer: Pay 1000 at most.
    tests:
      - { args: { amount: 1001 }, expect: steer }
  - name: large
    tool: pay
    when: args.amount > 100
    ask: Large payments need a look.
`;

/** `pay` adds a line to ledger.txt. Its `next` argument says what happens before it returns. */
const TOOLS = `import { appendFileSync } from "node:fs";
const NEXT = {
  hang: () => new Promise(() => {}),
  die: () => process.kill(process.pid, "SIGKILL"),
  freeze: () => process.kill(process.pid, "SIGSTOP"),
  log: () => console.log("a stray line"),
  litter: () => void Promise.reject(new Error("left behind")),
};
export default [{
  name: "pay",
  input: {
    type: "object",
    properties: { amount: { type: "number" }, memo: { type: "string" }, next: { type: "string" } },
    required: ["amount"],
  },
  async run({ amount, memo, next }) {
    appendFileSync(new URL("ledger.txt", import.meta.url), amount + "\\n");
    await NEXT[next]?.();
    return memo ?? { paid: amount };
  },
}];
`;

export const pay = (amount, rest = {}) => ({ calls: [{ tool: "pay", args: { amount, ...rest } }] });

/** A user's folder with an agent in it, and a model server that gives `replies` in order. */
export async function project(replies = [], files = {}) {
  const cwd = folder({
    "agent.yaml": AGENT,
    "controls.yaml": CONTROLS,
    "tools.mjs": TOOLS,
    ...files,
  });
  const inFull = (reply) => (typeof reply === "string" ? { text: reply } : reply);
  const server = await serve(typeof replies === "function" ? replies : chat(replies.map(inFull)));
  const ledger = join(cwd, "ledger.txt");
  const env = {};
  const cli = (...args) => reins(args, { cwd, env });
  return {
    cwd,
    env,
    server,
    cli,
    run: (...flags) => cli("run", "agent.yaml", "Pay", "--base-url", server.url, ...flags),
    paid: () =>
      existsSync(ledger) ? readFileSync(ledger, "utf8").trim().split("\n").map(Number) : [],
    write: (name, content) => writeFileSync(join(cwd, name), content),
  };
}
