import { existsSync } from "node:fs";
import { userInfo } from "node:os";
import { checked } from "../agent/agent.js";
import type { Loader } from "../agent/loader.js";
import { messageOf, ReinsError } from "../base/errors.js";
import { type Json, parseExactly } from "../base/json.js";
import { actorShape } from "../controls/shapes.js";
import type { Actor } from "../controls/types.js";
import type { Store } from "../journal/store.js";
import type { Plan } from "../run/run.js";
import { defaultLocation, isFile, openStore } from "../stores/open.js";
import { quoted, type Terminal, visible } from "./terminal.js";

/** What every command is given. */
export class Invocation {
  readonly terminal: Terminal;
  readonly #db: string | undefined;
  #store: Store | undefined;
  #loader: Loader | undefined;

  constructor(terminal: Terminal, db: string | undefined) {
    this.terminal = terminal;
    this.#db = db;
  }

  /** Only starting a run makes a database file. For all else, a missing one reads as empty. */
  store({ create = false, mustExist = false } = {}): Store {
    const location = this.#db ?? defaultLocation();
    const isAbsent = !create && location !== "" && isFile(location) && !existsSync(location);
    const absence = `There is no database at ${location}.`;
    if (isAbsent && mustExist)
      throw new ReinsError("not_found", `${absence} Check --db or REINS_DB.`);
    if (isAbsent && !this.#store) process.stderr.write(`${visible(absence)}\n`);
    this.#store ??= openStore(isAbsent ? ":memory:" : location);
    return this.#store;
  }

  /** A command to paste. A URL may hold a password, so it is left for the reader to fill in. */
  command(...words: string[]): string {
    const db = this.#db === undefined ? [] : ["--db", isFile(this.#db) ? quoted(this.#db) : "URL"];
    return ["reins", ...words, ...db].join(" ");
  }

  /** Loads the command's agent, whose servers are then closed with the store. */
  plan(loader: Loader): Promise<Plan> {
    this.#loader = loader;
    return loader.plan();
  }

  async close(): Promise<void> {
    await this.#loader?.close();
    await this.#store?.close();
  }
}

export function jsonFlag(flag: string, text: string, example: string): Json {
  try {
    return parseExactly(text).value;
  } catch (error) {
    throw new ReinsError(
      "invalid",
      `${flag} is not JSON (${messageOf(error)}). Write it as ${flag} '${example}'.`,
    );
  }
}

export function actorFlag(text: string | undefined): Actor | undefined {
  if (text === undefined) return undefined;
  return checked(actorShape, jsonFlag("--actor", text, '{"id":"u1","scopes":["a:b"]}'), "--actor");
}

/** Who is deciding: `--actor`, or else the account that runs the command, with no scopes. */
export function decider(text: string | undefined): Actor {
  try {
    return actorFlag(text) ?? { id: userInfo().username };
  } catch (error) {
    if (error instanceof ReinsError) throw error;
    // A container's user often has no name.
    return { id: `uid ${process.getuid?.()}` };
  }
}
