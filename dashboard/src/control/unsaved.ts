import type { ControlView } from "../../../src/server/routes/controls";
import type { Seed } from "./seed";

/** A draft with changes. It is kept in the tab, so it outlasts a look at another page and a reload. */
export interface Unsaved {
  text: string;
  /** The version that it started from. Undefined for a new control. */
  base: ControlView | undefined;
  seed?: Seed;
}

const PREFIX = "draft ";

export function placeOf({ base, seed }: Omit<Unsaved, "text">): string {
  return PREFIX + (base?.name ?? JSON.stringify([seed]));
}

export function unsavedAt(place: string): Unsaved | undefined {
  return JSON.parse(sessionStorage.getItem(place) ?? "null") ?? undefined;
}

export function allUnsaved(): Unsaved[] {
  return Object.keys(sessionStorage).flatMap(
    (key) => (key.startsWith(PREFIX) && unsavedAt(key)) || [],
  );
}

export function keep(place: string, draft: Unsaved | undefined): void {
  if (draft) sessionStorage.setItem(place, JSON.stringify(draft));
  else sessionStorage.removeItem(place);
}
