// A script behind the Chat Completions API, so that the examples run with no model and no key.
// It books for 15, or for the number in any guidance, and then says what it booked.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

function replyTo(messages) {
  const news = JSON.stringify(messages.at(-1).content);
  const [, booked] = /BK-1001.*?guests\D+(\d+)/.exec(news) ?? [];
  if (booked) return { content: `I booked Grand Hotel for ${booked} guests.` };
  const guests = Number(/Book for (\d+)/.exec(news)?.[1] ?? 15);
  const args = { hotel: "Grand Hotel", guests, check_in: "2026-05-01", check_out: "2026-05-03" };
  const call = { name: "book_hotel", arguments: JSON.stringify(args) };
  return {
    tool_calls: [{ index: 0, id: `call_${messages.length}`, type: "function", function: call }],
  };
}

export async function startStandIn() {
  const server = createServer(async (request, response) => {
    const { messages, stream } = await json(request);
    const message = { role: "assistant", ...replyTo(messages) };
    const finish_reason = message.tool_calls ? "tool_calls" : "stop";
    const body = (choice) =>
      JSON.stringify({ id: `reply_${messages.length}`, choices: [{ index: 0, ...choice }] });
    response.setHeader("connection", "close");
    response.setHeader("content-type", stream ? "text/event-stream" : "application/json");
    if (!stream) return response.end(body({ message, finish_reason }));
    const chunks = [body({ delta: message }), body({ delta: {}, finish_reason }), "[DONE]"];
    return response.end(chunks.map((chunk) => `data: ${chunk}\n\n`).join(""));
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${server.address().port}/v1`;
}
