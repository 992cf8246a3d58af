import { type NameMatcher, nameMatcher } from "../base/globs.js";
import { canonical, type Json, type JsonObject, tryParse, valueAt } from "../base/json.js";
import type { CallMatch, PastCall, ToolNames } from "./types.js";

interface Entry {
  call: PastCall;
  succeeded: boolean;
}

/** The finished calls to some tools, grouped by their values at some paths. */
interface Index {
  covers: NameMatcher;
  paths: string[][];
  /** How many finished calls it has taken in. */
  size: number;
  groups: Map<string, PastCall[]>;
}

const NONE: readonly PastCall[] = Object.freeze([]);

/**
 * The calls of one run. Each form of question gets an index on first use, which afterwards takes
 * in only the new calls, so a rule costs the same however long the run has been going.
 */
export class History {
  /** Counts the answers that a call still under way could yet change. */
  provisionalAnswers = 0;
  readonly #finished: Entry[] = [];
  readonly #open = new Map<string, PastCall>();
  readonly #indexes = new Map<string, Index>();

  start(id: string, tool: string, args: JsonObject): void {
    this.#open.set(id, { tool, args, result: null });
  }

  finish(id: string, result: Json, succeeded: boolean): void {
    const call = this.#open.get(id);
    if (!call) return;
    this.#open.delete(id);
    this.#finished.push({ call: { ...call, result: asResult(result) }, succeeded });
  }

  /** For a call that turned out never to have run. */
  forget(id: string): void {
    this.#open.delete(id);
  }

  /** `except` is the call being judged, which is not part of its own history. */
  find(
    kind: "succeeded" | "attempted",
    query: { tools: ToolNames; match: CallMatch; except: string | undefined },
  ): readonly PastCall[] {
    const paths = Object.keys(query.match);
    const wanted = paths.map((path) => query.match[path]);
    if (wanted.includes(undefined)) throw new Error("a value to match is undefined");
    const key = canonical(wanted);
    const index = this.#indexFor(kind, query.tools, paths);
    let found = index.groups.get(key) ?? NONE;
    for (const [id, call] of this.#open) {
      if (id === query.except || !index.covers(call.tool)) continue;
      this.provisionalAnswers++;
      if (kind === "attempted" && keyOf(call, index) === key) found = [...found, call];
    }
    return found;
  }

  #indexFor(kind: "succeeded" | "attempted", tools: ToolNames, paths: string[]): Index {
    const name = JSON.stringify([kind, tools, paths]);
    const index = this.#indexes.get(name) ?? {
      covers: nameMatcher([tools].flat()),
      paths: paths.map(splitMatchPath),
      size: 0,
      groups: new Map(),
    };
    this.#indexes.set(name, index);
    for (const { call, succeeded } of this.#finished.slice(index.size)) {
      if (!index.covers(call.tool) || (kind === "succeeded" && !succeeded)) continue;
      const key = keyOf(call, index);
      const group = index.groups.get(key);
      if (group) group.push(call);
      else index.groups.set(key, [call]);
    }
    index.size = this.#finished.length;
    return index;
  }
}

export function splitMatchPath(path: string): string[] {
  const keys = path.split(".");
  if (keys[0] === "args" || keys[0] === "result" || path === "tool") return keys;
  throw new Error(`a path to match starts with args or result, such as "args.${path}"`);
}

/** A result as controls see it: parsed if it is JSON text. */
export function asResult(value: Json): Json {
  return typeof value === "string" ? (tryParse(value) ?? value) : value;
}

function keyOf(call: PastCall, { paths }: Index): string {
  const values = paths.map((path) => valueAt(call as unknown as JsonObject, path));
  // A call that lacks a path matches no value, not even null.
  return values.includes(undefined) ? "" : canonical(values);
}
