// The process that gets killed. It takes jobs until then, and reports each event once committed.
import { openStore } from "reins";
import { agentFor } from "./job.mjs";

const awaited = new Map();
let requests = 0;
process.on("message", ({ request, answer }) => awaited.get(request)(answer));
process.on("disconnect", () => process.exit(1));

function ask(type, body) {
  return new Promise((resolve) => {
    awaited.set(++requests, resolve);
    process.send({ type, body, request: requests });
  });
}

const store = openStore(process.argv[2]);
for (let job = await ask("ready"); job; ) {
  const run = agentFor(job, store, ask).stream("go", { id: job.id, messageId: "go" });
  for await (const item of run) {
    if (item.type !== "text") process.send({ type: "event", body: { id: job.id, event: item } });
  }
  job = await ask("outcome", await run.outcome);
}
process.exit(0);
