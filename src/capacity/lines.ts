import { ReinsError } from "../base/errors.js";
import { nameMatcher } from "../base/globs.js";
import { digestOf } from "../base/json.js";
import { count } from "../base/words.js";
import { isNamed } from "../controls/history.js";
import type { McpName } from "../controls/types.js";
import type { Store } from "../journal/store.js";
import { shared } from "./meter.js";
import type { SettledCapacity } from "./options.js";
import { Pacer } from "./pacer.js";
import { Seats } from "./seats.js";

/** The lines that an agent's work stands in. */
export interface Lines {
  readonly capacity: SettledCapacity;
  readonly runs: Seats | undefined;
  /** By the names of the tools that have a limit. */
  readonly tools: ReadonlyMap<string, Seats>;
}

export function linesFor(
  agent: string,
  capacity: SettledCapacity,
  tools: readonly { name: string; mcp?: McpName }[],
  store: Store | undefined,
): Lines {
  // The limit is no part of the meter's name, so that a change of it takes over the seats in use.
  const seats = (name: string, limit: number): Seats =>
    shared(store, `${name} ${limit}`, () => new Seats(store, name, limit));
  const limits = Object.entries(capacity.tools);
  const limited = tools.flatMap(({ name, mcp }) => {
    const found = limits.find(([pattern]) => isNamed(nameMatcher([pattern]), name, mcp));
    return found ? [[name, seats(`tool ${found[0]}`, found[1])] as const] : [];
  });
  return {
    capacity,
    runs: capacity.runs === undefined ? undefined : seats(`runs ${agent}`, capacity.runs),
    tools: new Map(limited),
  };
}

export function queueIsFull(agent: string, queue: number): ReinsError {
  const cause = `The queue of "${agent}" is full, with ${count(queue, "run")} (capacity.queue).`;
  return new ReinsError("overloaded", `${cause} Nothing was stored. Try again later.`);
}

/** A model is known by its name and its server. */
export function pacerFor(
  model: string,
  baseUrl: string | undefined,
  store: Store | undefined,
): Pacer {
  const name = `model ${digestOf([model, baseUrl?.replace(/\/+$/, "")])}`;
  return shared(store, name, () => new Pacer(store, name));
}
