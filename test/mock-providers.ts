// Servers that speak each hosted API, and answer 400 where it does.
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";

const SIGNATURE = "c2lnbmVkLTE=";

/** `handle(body, response, request)` answers. A throw becomes a 400, and is kept in `refusals`. */
export async function serve(handle) {
  const bodies = [];
  const refusals = [];
  const server = createServer(async (request, response) => {
    const chunks = [];
    for await (const chunk of request) chunks.push(chunk);
    const raw = Buffer.concat(chunks).toString();
    bodies.push(JSON.parse(raw));
    try {
      JSON.parse(raw, (_key, value) =>
        must(typeof value !== "string" || value.isWellFormed(), "lone surrogate"),
      );
      await handle(bodies.at(-1), response, request);
    } catch (error) {
      refusals.push(error.message);
      const details = {
        type: "invalid_request_error",
        message: error.message,
        code: 400,
        status: "INVALID_ARGUMENT",
      };
      send(response, { type: "error", error: details }, 400);
    }
  });
  return { url: `${await listen(server)}/v1`, bodies, refusals };
}

/** Serves a function from `Request` to `Response`, and gives its URL. */
export function serveFetch(handle) {
  const server = createServer(async (request, response) => {
    const { method, headers } = request;
    const body = method === "POST" ? await buffer(request) : undefined;
    const answer = await handle(new Request(`http://${headers.host}`, { method, headers, body }));
    response.writeHead(answer.status, Object.fromEntries(answer.headers));
    for await (const chunk of answer.body ?? []) response.write(chunk);
    response.end();
  });
  return listen(server);
}

async function listen(server) {
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  return `http://127.0.0.1:${server.address().port}`;
}

export function send(response, value, status = 200, headers = {}) {
  response.writeHead(status, { "content-type": "application/json", ...headers });
  response.end(JSON.stringify(value));
}

export function sendEvents(response, events, { end = true } = {}) {
  response.writeHead(200, { "content-type": "text/event-stream" });
  for (const event of events) response.write(`data: ${JSON.stringify(event)}\n\n`);
  if (end) response.end();
}

function must(holds, rule) {
  if (!holds) throw new Error(rule);
}

function mustPair(calls, results) {
  must(JSON.stringify(calls) === JSON.stringify(results), `calls ${calls} have results ${results}`);
}

function mustBeUnique(ids) {
  must(
    new Set(ids).size === ids.length && ids.every((id) => /^[\w-]+$/.test(id)),
    `bad ids ${ids}`,
  );
}

const mustBeName = (name) => must(/^[A-Za-z_][\w-]{0,63}$/.test(name), `bad tool name ${name}`);

// Each takes a list of replies, `{ text?, calls?: [{ tool, args, id? }], finish? }`, and gives the
// one for the number of turns that the request already has. A reply on its own is given to any.

function replyFor(replies, messages, speaker) {
  if (!Array.isArray(replies)) return replies;
  return replies[messages.filter(({ role }) => role === speaker).length];
}

export const chat = (replies) => (body, response) => {
  const { messages } = body;
  for (const tool of body.tools ?? []) mustBeName(tool.function.name);
  const ids = messages.flatMap((message) => message.tool_calls ?? []).map(({ id }) => id);
  mustBeUnique(ids);
  mustPair(
    ids,
    messages.filter(({ role }) => role === "tool").map((message) => message.tool_call_id),
  );

  const { text, calls = [], finish, inputTokens = 10 } = replyFor(replies, messages, "assistant");
  const tool_calls = calls.map(({ tool, args, id = "same" }, index) => ({
    index,
    id,
    type: "function",
    function: { name: tool, arguments: typeof args === "string" ? args : JSON.stringify(args) },
  }));
  const message = {
    role: "assistant",
    content: text ?? null,
    ...(calls.length > 0 && { tool_calls }),
  };
  const finish_reason = finish === undefined ? (calls.length > 0 ? "tool_calls" : "stop") : finish;
  const usage = { prompt_tokens: inputTokens, completion_tokens: 5 };
  if (!body.stream)
    return send(response, { choices: [{ index: 0, message, finish_reason }], usage });
  sendEvents(response, [
    { choices: [{ index: 0, delta: message }] },
    { choices: [{ index: 0, delta: {}, finish_reason }], usage },
  ]);
};

export const anthropic = (replies) => (body, response) => {
  const { messages } = body;
  const blocks = (message, type) => message?.content.filter((block) => block.type === type) ?? [];
  for (const { name, input_schema: schema } of body.tools ?? []) {
    mustBeName(name);
    must(!(schema.oneOf ?? schema.anyOf ?? schema.allOf), "a combination at the top level");
  }
  mustBeUnique(messages.flatMap((message) => blocks(message, "tool_use")).map(({ id }) => id));
  for (const [index, message] of messages.entries()) {
    must(
      message.content.length > 0 && blocks(message, "text").every(({ text }) => text.trim()),
      "empty content",
    );
    const uses = blocks(message, "tool_use");
    mustPair(
      uses.map(({ id }) => id),
      blocks(messages[index + 1], "tool_result").map((block) => block.tool_use_id),
    );
    for (const { input, name } of uses) {
      mustBeName(name);
      must(Object(input) === input && !Array.isArray(input), "input must be an object");
    }
    const [{ signature, thinking }] = message.content;
    const signed = replyFor(replies, messages.slice(0, index), "assistant")?.thinking ?? "";
    must(
      uses.length === 0 || (signature === SIGNATURE && thinking === signed),
      "invalid thinking signature",
    );
  }

  const { text, calls = [], finish, thinking = "" } = replyFor(replies, messages, "assistant");
  const content = [
    { type: "thinking", thinking, signature: SIGNATURE },
    ...(text ? [{ type: "text", text }] : []),
    ...calls.map(({ tool, args, id = "same" }) => ({
      type: "tool_use",
      id,
      name: tool,
      input: args,
    })),
  ];
  const stop_reason = finish ?? (calls.length > 0 ? "tool_use" : "end_turn");
  const usage = { input_tokens: 10, output_tokens: 5 };
  const message = { type: "message", id: "msg", role: "assistant", model: body.model, usage };
  if (!body.stream) return send(response, { ...message, content, stop_reason });
  const halves = {
    thinking: () => [
      { type: "thinking", thinking: "" },
      { type: "thinking_delta", thinking },
      { type: "signature_delta", signature: SIGNATURE },
    ],
    text: (block) => [
      { type: "text", text: "" },
      { type: "text_delta", text: block.text },
    ],
    tool_use: (block) => [
      { ...block, input: {} },
      { type: "input_json_delta", partial_json: JSON.stringify(block.input) },
    ],
  };
  sendEvents(response, [
    { type: "message_start", message: { ...message, content: [] } },
    ...content.flatMap((block, index) => {
      const [content_block, ...deltas] = halves[block.type](block);
      return [
        { type: "content_block_start", index, content_block },
        ...deltas.map((delta) => ({ type: "content_block_delta", index, delta })),
        { type: "content_block_stop", index },
      ];
    }),
    { type: "message_delta", delta: { stop_reason }, usage },
    { type: "message_stop" },
  ]);
};

export const google = (replies) => (body, response, request) => {
  const { contents } = body;
  const names = (content, kind) => content?.parts.flatMap((part) => part[kind]?.name ?? []) ?? [];
  for (const tool of body.tools?.[0].functionDeclarations ?? []) mustBeName(tool.name);
  for (const [index, content] of contents.entries()) {
    must(content.parts.length > 0, "empty parts");
    mustPair(names(content, "functionCall"), names(contents[index + 1], "functionResponse"));
    const first = content.parts.find((part) => part.functionCall);
    must(!first || first.thoughtSignature === SIGNATURE, "invalid thought signature");
  }

  const { text, calls = [], finish = "STOP" } = replyFor(replies, contents, "model");
  const parts = [
    ...(text ? [{ text }] : []),
    ...calls.map(({ tool, args }, index) => ({
      functionCall: { name: tool, args },
      ...(index === 0 && { thoughtSignature: SIGNATURE }),
    })),
  ];
  const usageMetadata = { promptTokenCount: 10, candidatesTokenCount: 5, totalTokenCount: 15 };
  const answer = {
    candidates: [{ content: { role: "model", parts }, finishReason: finish }],
    usageMetadata,
  };
  if (request.url.includes("stream")) sendEvents(response, [answer]);
  else send(response, answer);
};

function mustBeStrict(schema) {
  if (Object(schema) !== schema) return;
  if (schema.type === "object") {
    must(schema.additionalProperties === false, "strict mode needs additionalProperties: false");
    must(
      `${Object.keys(schema.properties)}` === `${schema.required}`,
      "strict mode needs every property required",
    );
  }
  must(!schema.oneOf && !schema.allOf, "strict mode has no oneOf or allOf");
  for (const inner of Object.values(schema)) mustBeStrict(inner);
}

export function responses(replies) {
  const stored = new Map();
  let turn = 0;
  return (body, response) => {
    const input = body.input.map((item) =>
      item.type === "item_reference" ? stored.get(item.id) : item,
    );
    must(input.every(Boolean), "unknown item");
    for (const tool of body.tools ?? []) {
      mustBeName(tool.name);
      if (tool.strict) mustBeStrict(tool.parameters);
    }
    const ids = (type) => input.filter((item) => item.type === type).map((item) => item.call_id);
    mustBeUnique(ids("function_call"));
    mustPair(ids("function_call"), ids("function_call_output"));

    const { text, calls = [] } = replies[turn++];
    const output = [
      ...(text
        ? [
            {
              type: "message",
              role: "assistant",
              id: `msg_${turn}`,
              content: [{ type: "output_text", text, annotations: [] }],
            },
          ]
        : []),
      ...calls.map(({ tool, args }, index) => ({
        type: "function_call",
        id: `fc_${turn}_${index}`,
        call_id: `call_${turn}x${index}`,
        name: tool,
        arguments: JSON.stringify(args),
        status: "completed",
      })),
    ];
    for (const item of output) stored.set(item.id, item);
    const whole = {
      id: "resp",
      created_at: 1,
      model: body.model,
      output,
      usage: { input_tokens: 10, output_tokens: 5 },
    };
    if (!body.stream) return send(response, whole);
    sendEvents(response, [
      { type: "response.created", response: { ...whole, output: [] } },
      ...output.flatMap((item, output_index) => [
        { type: "response.output_item.added", output_index, item },
        ...(item.type === "message"
          ? [{ type: "response.output_text.delta", item_id: item.id, output_index, delta: text }]
          : []),
        { type: "response.output_item.done", output_index, item },
      ]),
      { type: "response.completed", response: whole },
    ]);
  };
}
