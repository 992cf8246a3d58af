import type { CallPart, EventOf, RunEvent } from "../../../src/journal/events";

/** A proposed call, with all that then happened to it. */
export interface CallEntry {
  type: "call";
  key: string;
  at: number;
  part: CallPart;
  events: RunEvent[];
  /** Whether it passed the gate after an earlier reply's call to the same tool was steered. */
  isCorrection: boolean;
}

export type Entry = CallEntry | { type: "event"; key: string; at: number; event: RunEvent };

/** A journal as a person reads it: each call in one piece, under the reply that proposed it. */
export function entriesOf(events: readonly RunEvent[]): Entry[] {
  const entries: Entry[] = [];
  const calls = new Map<string, CallEntry>();
  const steeredAt = new Map<string, number>();
  const isGuest = events[0]?.type === "started" && events[0].loop !== undefined;
  let controls = "";
  let replySeq = 0;
  // An answer is journalled before the verdict that needed it.
  let consulted: EventOf<"consulted">[] = [];
  const add = (event: RunEvent): void =>
    void entries.push({ type: "event", key: `${event.seq}`, at: event.at, event });
  for (const event of events) {
    if (event.type === "consulted") {
      consulted.push(event);
      continue;
    }
    const call = "call" in event ? calls.get(event.call) : undefined;
    // A guest run learns of its tools one by one, which is no news.
    const isQuiet =
      isGuest && event.type === "configured" && JSON.stringify(event.controls) === controls;
    if (event.type === "configured") controls = JSON.stringify(event.controls);
    if (call) call.events.push(...consulted, event);
    else if (!isQuiet) [...consulted, event].forEach(add);
    consulted = [];

    if (event.type === "input") steeredAt.clear();
    if (event.type === "decision" && call) {
      const { decision } = event.verdict;
      const isAfterSteer = (steeredAt.get(event.tool) ?? Infinity) < replySeq;
      call.isCorrection ||= isAfterSteer && (decision === "allow" || decision === "ask");
      if (decision === "steer") steeredAt.set(event.tool, replySeq);
      else if (isAfterSteer) steeredAt.delete(event.tool);
    }
    if (event.type !== "reply" && event.type !== "proposed") continue;
    replySeq = event.seq;
    // In another's loop a call begins when it reaches the gate, whatever a reply said.
    const parts = event.type === "proposed" ? [event.part] : isGuest ? [] : event.parts;
    for (const part of parts) {
      if (part.type !== "call" || (isGuest && calls.has(part.id))) continue;
      const key = `${event.seq} ${part.id}`;
      const entry: CallEntry = {
        type: "call",
        key,
        at: event.at,
        part,
        events: [],
        isCorrection: false,
      };
      calls.set(part.id, entry);
      entries.push(entry);
    }
  }
  // What became of a request is told with its call, so only a wait that still goes on is an entry.
  const isPastWait = (entry: Entry): boolean =>
    entry.type === "event" &&
    entry.event.type === "outcome" &&
    entry.event.status === "waiting" &&
    entry.event !== events.at(-1);
  return entries.filter((entry) => !isPastWait(entry));
}

/** The arguments as the model wrote them: parsed, unless that would change or hide anything. */
export function proposalOf({ input }: CallPart): unknown {
  try {
    return /\d{16}/.test(input) ? input : JSON.parse(input);
  } catch {
    return input;
  }
}
