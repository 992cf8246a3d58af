import { existsSync, readdirSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import writeFileAtomic from "write-file-atomic";
import { stringify } from "yaml";
import { z } from "zod";
import { invalid } from "../base/errors.js";
import { parseShape } from "../base/shape.js";
import { readSource, readText } from "../base/source.js";
import { type Document, documentsIn } from "../controls/documents.js";
import { faultsOfServed } from "../controls/served.js";
import { runControlTests } from "../lab/control-tests.js";
import { limitsShape } from "../run/limits.js";
import { controlsIn } from "./check.js";

/** One control, as a server would keep it. */
export interface LocalControl {
  name: string;
  text: string;
  file: string;
  /** Whether `text` is the whole file, which a pull can therefore replace. */
  isWholeFile: boolean;
}

export function isFolder(path: string): boolean {
  return statSync(path, { throwIfNoEntry: false })?.isDirectory() ?? !/\.(ya?ml|json)$/i.test(path);
}

/** The controls in a file, or in the files of a folder. Throws unless all load and pass their tests. */
export async function localControls(path: string): Promise<Map<string, LocalControl>> {
  const names = isFolder(path) && existsSync(path) ? readdirSync(path).sort() : [];
  const files = isFolder(path)
    ? names.filter((name) => /^[^.].*\.(ya?ml|json)$/i.test(name)).map((name) => join(path, name))
    : [path];
  const found = new Map<string, LocalControl>();
  for (const file of files) {
    const limits = limitsShape.parse(undefined);
    const { failures } = await runControlTests(controlsIn(file), { agent: "", limits });
    if (failures.length > 0) throw invalid(failures);
    for (const control of split(file)) {
      const other = found.get(control.name);
      if (other && other.text !== control.text)
        throw invalid([{ file, message: `"${control.name}" is also in ${other.file}. Keep one.` }]);
      found.set(control.name, other ?? control);
    }
  }
  return found;
}

function split(file: string): LocalControl[] {
  const source = { value: file, problem: (_path: unknown, message: string) => ({ message }) };
  const documents = documentsIn(source, { collect: (load) => [load()] });
  const root = documents.at(-1) as Document;
  const isWholeFile = faultsOfServed(readSource(file)).length === 0;
  return documents.flatMap((document) =>
    document.controls.map((control): LocalControl => {
      const { vars, let: definitions, failed, attach = root.attach } = document;
      const rest = { let: definitions, failed, controls: [control.value] };
      // So that a change to a file's values makes no new version of a control that reads none.
      const whole = {
        attach,
        vars: /\bvars\b/.test(JSON.stringify(rest)) ? vars : undefined,
        ...rest,
      };
      const needsCode = Object.keys(document.functions).length > 0;
      const faults = faultsOfServed({
        value: needsCode ? { ...whole, functions: true } : whole,
        problem: (path, message) =>
          path[0] === "controls"
            ? control.problem(path.slice(2), message)
            : root.source.problem(path, message),
      });
      if (faults.length > 0) throw invalid(faults);
      const text = isWholeFile
        ? readText(file).replaceAll("\r\n", "\n")
        : stringify(whole, { lineWidth: 0, aliasDuplicateObjects: false });
      return { name: `${Object(control.value).name}`, text, file, isWholeFile };
    }),
  );
}

const lockShape = z.record(z.string(), z.record(z.string(), z.string())).nullable();

/** For each control, a digest of what this folder and one server had when they last agreed. */
export class Lock extends Map<string, string> {
  readonly #file: string;
  readonly #byServer: z.output<typeof lockShape>;

  constructor(path: string, serverId: string) {
    const file = join(isFolder(path) ? path : dirname(path), "controls.lock");
    const byServer = existsSync(file) ? parseShape(lockShape, readSource(file)) : null;
    super(Object.entries(byServer?.[serverId] ?? {}));
    this.#file = file;
    this.#byServer = byServer;
  }

  /** An empty database gets its id with its first change, so this may not be the one read with. */
  save(serverId: string): void {
    const note = "# Written by reins controls, to tell whose change is whose. Commit it.\n";
    const all = { ...this.#byServer, [serverId]: Object.fromEntries(this) };
    writeFileAtomic.sync(this.#file, note + stringify(all, { sortMapEntries: true }));
  }
}
