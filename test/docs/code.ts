import { mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { folder, ROOT, start } from "../support.js";
import type { Sample } from "./pages.js";

export const CODE = ["ts", "js"];

/** A sample that imports one of these adapters, or opens with a comment that names it, gets its prelude. */
const FRAMEWORKS = {
  strands: "Strands",
  langchain: "LangChain",
  "ai-sdk": "AI SDK",
  "openai-agents": "OpenAI Agents",
};

const prelude = (name: string): string =>
  readFileSync(join(ROOT, "test/docs/preludes", `${name}.ts`), "utf8");

/** The prelude goes last, so that the sample keeps its line numbers, and less what the sample declares. */
function moduleOf({ code }: Sample): string {
  const [framework] = Object.entries(FRAMEWORKS).find(
    ([name, title]) => code.includes(`"reins/${name}"`) || code.startsWith(`// ${title}`),
  ) ?? [undefined];
  const assumed = (framework ? prelude(framework) : "").replace(
    /^export declare const (\w+).*$/gm,
    (line, name) => (new RegExp(`^(const |import .*\\b)${name}\\b`, "m").test(code) ? "" : line),
  );
  return `${code}${assumed}export {};\n`;
}

/** The errors of each sample, from one run of `tsc` against the built package. */
export async function typeErrors(samples: Sample[]): Promise<string[]> {
  const compilerOptions = {
    strict: true,
    noUncheckedIndexedAccess: true,
    module: "nodenext",
    target: "es2023",
    lib: ["es2023"],
    types: ["node"],
    skipLibCheck: true,
    noEmit: true,
  };
  const root = folder({
    "app/package.json": '{ "type": "module" }',
    "app/tsconfig.json": JSON.stringify({ compilerOptions }),
    "app/global.ts": prelude("global"),
    ...Object.fromEntries(samples.map((sample, index) => [`app/${index}.ts`, moduleOf(sample)])),
  });
  const cwd = join(root, "app");
  symlinkSync(join(ROOT, "node_modules"), join(root, "node_modules"));
  mkdirSync(join(cwd, "node_modules"));
  symlinkSync(ROOT, join(cwd, "node_modules/reins"));

  const tsc = join(ROOT, "node_modules/.bin/tsc");
  const { code, stdout, stderr } = await start(tsc, ["--pretty", "false"], { cwd });
  if (code === 0) return [];
  return `${stdout}${stderr}`
    .trim()
    .split(/\n(?! )/)
    .map((error) =>
      error.replace(/^(\d+)\.ts\((\d+),\d+\)/, (_, index, line) =>
        `${samples[index]?.where}`.replace(/\d+$/, (fence) => `${Number(fence) + Number(line)}`),
      ),
    );
}
