import { guardedText } from "../journal/events.js";
import type { StreamItem } from "../journal/follow.js";
import type { Outcome } from "../journal/outcome.js";

const HEADERS = {
  "content-type": "text/event-stream",
  "cache-control": "no-cache",
  "x-vercel-ai-ui-message-stream": "v1",
  "x-accel-buffering": "no",
};

interface Source extends AsyncIterable<StreamItem> {
  readonly runId: string;
  readonly outcome: Promise<Pick<Outcome, "status" | "output">>;
}

/** A run in the AI SDK's UI message stream protocol. */
export function chatResponse(run: Source, init: ResponseInit = {}): Response {
  const chunks = chunksOf(run);
  const body = new ReadableStream<string>({
    async pull(controller) {
      const { done, value } = await chunks.next();
      controller.enqueue(`data: ${done ? "[DONE]" : JSON.stringify(value)}\n\n`);
      if (done) controller.close();
    },
    cancel: () => void chunks.return(undefined),
  });
  const headers = { ...HEADERS, ...Object.fromEntries(new Headers(init.headers)) };
  return new Response(body.pipeThrough(new TextEncoderStream()), { ...init, headers });
}

/** Only text and the status: a reason, a call or an error can hold what was kept from the user. */
async function* chunksOf(run: Source): AsyncGenerator<object> {
  const { runId } = run;
  yield { type: "start", messageMetadata: { runId } };
  const reply = new Reply();
  let status: Outcome["status"] = "failed";
  try {
    for await (const item of run) {
      if (item.type === "text") yield* reply.say(item.text);
      // The rest of a reply's text comes just after its event.
      else if (item.type === "reply" && guardedText(item) !== undefined) reply.stands = true;
      // A shadow control's judge or lookup is journalled between a reply's early text and its event.
      else if (item.type !== "consulted") yield* reply.end();
    }
    const outcome = await run.outcome;
    ({ status } = outcome);
    // The message was sent before, or another process answered it.
    if (reply.count === 0 && (status === "done" || status === "answered")) {
      yield* reply.say(outcome.output ?? "");
      reply.stands = true;
    }
  } catch {
    // The server has the error, as the rejection of `outcome`.
  }
  yield* reply.end();
  if (status === "failed") yield { type: "error", errorText: "The run failed." };
  yield { type: "finish", messageMetadata: { runId, status } };
}

/** The reply that is being shown. Unless it comes to stand, its text is taken back. */
class Reply {
  count = 0;
  stands = false;
  #isOpen = false;

  *say(delta: string): Generator<object> {
    if (!this.#isOpen)
      yield* [{ type: "start-step" }, { type: "text-start", id: `${++this.count}` }];
    this.#isOpen = true;
    yield { type: "text-delta", id: `${this.count}`, delta };
  }

  *end(): Generator<object> {
    if (this.#isOpen) {
      yield { type: "text-end", id: `${this.count}` };
      if (!this.stands) yield { type: "reset-step" };
      yield { type: "finish-step" };
    }
    this.#isOpen = false;
    this.stands = false;
  }
}
