import { isDeepStrictEqual } from "node:util";
import { labelOf } from "./job.mjs";

/** What is wrong with a finished job, in words. `reader` is an agent on the same store. */
export async function audit(job, ledger, reader) {
  const { id, turns, reported, outcome } = job;
  const faults = [];
  const calls = turns.flatMap((tools, step) =>
    tools.map((tool, at) => ({ tool, label: labelOf(id, step, at) })),
  );
  for (const { label } of calls.filter(({ tool }) => tool !== "read")) {
    const times = ledger.applied.get(label) ?? 0;
    if (times !== 1) faults.push(`${label} was applied ${times} times`);
  }
  const output = calls.map(({ label }) => JSON.stringify({ receipt: label })).join("\n");
  if (outcome.output !== output || outcome.steps !== turns.length + 1) {
    faults.push(`${id} did not end as an undisturbed run does: ${JSON.stringify(outcome)}`);
  }

  const events = await reader.events(id);
  for (const event of reported) {
    if (!isDeepStrictEqual(events[event.seq - 1], event))
      faults.push(`${id} lost event ${event.seq}, which was reported as committed`);
  }
  const doubts = events.filter(({ type }) => type === "waiting");
  for (const { tool } of doubts.filter(({ tool }) => tool !== "write"))
    faults.push(`${id} needed a person for its ${tool} tool`);
  if (!(await reader.replay(events)).same) faults.push(`${id} does not replay`);

  const caughtMidCall = events.filter(({ type }) => type === "lost").length;
  return { faults, events: reported.length, caughtMidCall, doubts: doubts.length };
}
