import { breathe } from "../base/deadline.js";
import { parseUnchained, readEvents } from "./chain.js";
import type { RunEvent } from "./events.js";
import { notFound } from "./lease.js";
import type { WaitingItem } from "./outcome.js";
import { RunState } from "./state.js";
import type { RunRow, Store } from "./store.js";

export async function fold(runId: string, events: readonly RunEvent[]): Promise<RunState> {
  const state = new RunState(runId);
  for (const event of events) {
    state.apply(event);
    if (event.seq % 64 === 0) await breathe();
  }
  return state;
}

/** A run that has at least one event. */
export async function findRun(store: Store, runId: string): Promise<RunRow> {
  const row = await store.run(runId);
  if (!row || row.length === 0) throw notFound(runId);
  return row;
}

/** The open waiting items as a run's row lists them, without reading its events. */
export function listedItems(row: RunRow): WaitingItem[] {
  return parseUnchained(row.waiting, "The list of waiting items", row.id);
}

/** A run as it stands, without taking its lease. */
export async function readRun(store: Store, runId: string): Promise<RunState> {
  return fold(runId, await readEvents(store, await findRun(store, runId)));
}
