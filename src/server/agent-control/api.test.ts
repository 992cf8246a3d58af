import { expect, test } from "vitest";
import { client, decides, gateOn, server, soon } from "../../../test/server.js";

const AGENT = "billing-helper";
const regex = (pattern, more = {}) => ({
  execution: "server",
  condition: { selector: { path: "input" }, evaluator: { name: "regex", config: { pattern } } },
  action: { decision: "deny" },
  ...more,
});

async function registered() {
  const plane = await server();
  const api = (line, body) => plane.admin.ok(line.replace(" ", " /api/v1"), body);
  const refusal = async (line, body) => {
    const { status, body: problem } = await plane.admin(line.replace(" ", " /api/v1"), body);
    return [status, problem.error_code];
  };
  await api("POST /agents/initAgent", { agent: { agent_name: " Billing-Helper " } });
  return {
    ...plane,
    api,
    refusal,
    async attached(name, data) {
      const { control_id } = await api("PUT /controls", { name, data });
      await api(`POST /agents/${AGENT}/controls/${control_id}`);
      return control_id;
    },
    evaluate: (input, step = {}, stage = "pre") =>
      api("POST /evaluation", {
        agent_name: AGENT,
        stage,
        step: { type: "llm", name: "chat", input, ...step },
      }),
  };
}

test("a control is created, read, listed, patched, detached and deleted", async () => {
  const { api, refusal, evaluate, attached } = await registered();
  const { selector, evaluator } = regex("x").condition;
  const flat = {
    execution: "server",
    selector,
    evaluator,
    action: { decision: "deny" },
    tags: ["t"],
    description: null,
  };
  const { control_id: id } = await api("PUT /controls", { name: "No-X", data: flat });
  expect((await evaluate("x")).is_safe).toBe(true);
  expect(await refusal("PUT /controls", { name: "No-X", data: flat })).toEqual([
    409,
    "CONTROL_NAME_CONFLICT",
  ]);
  expect(await api(`GET /controls/${id}`)).toMatchObject({
    name: "No-X",
    data: { enabled: true, scope: {}, condition: { selector, evaluator } },
  });

  const other = await attached("other", regex("never", { scope: { stages: ["post"] } }));
  const ids = async (query) =>
    (await api(`GET /controls?${query}`)).controls.map((control) => control.id);
  expect(
    await Promise.all(
      ["", "name=no-x", "tag=t", "stage=pre", "enabled=false", `cursor=${other}`].map(ids),
    ),
  ).toEqual([[other, id], [id], [id], [id], [], [id]]);
  expect((await api("GET /controls?limit=1")).pagination).toEqual({
    limit: 1,
    total: 2,
    next_cursor: `${other}`,
    has_more: true,
  });

  await api(`POST /agents/${AGENT}/controls/${id}`);
  await api(`PUT /controls/${id}/data`, { data: regex("y") });
  expect([(await evaluate("x")).is_safe, (await evaluate("y")).is_safe]).toEqual([true, false]);
  expect(await api(`PATCH /controls/${id}`, { name: "no-y", enabled: false })).toEqual({
    success: true,
    name: "no-y",
    enabled: false,
  });
  expect((await evaluate("y")).is_safe).toBe(true);
  expect(await refusal(`PATCH /controls/${id}`, { name: "other" })).toEqual([
    409,
    "CONTROL_NAME_CONFLICT",
  ]);
  expect(
    (await api(`GET /agents/${AGENT}/controls?enabled_state=disabled`)).controls,
  ).toMatchObject([{ id }]);
  expect((await api(`GET /controls/${id}/versions`)).versions).toHaveLength(4);
  expect((await api(`GET /controls/${id}/versions/1`)).snapshot.name).toBe("No-X");

  expect(await refusal(`DELETE /controls/${id}`)).toEqual([409, "CONTROL_IN_USE"]);
  expect(await api(`DELETE /agents/${AGENT}/controls/${id}`)).toEqual({
    success: true,
    removed_direct_association: true,
    control_still_active: false,
  });
  await api(`DELETE /controls/${id}`);
  expect(await api(`DELETE /controls/${other}?force=true`)).toMatchObject({
    dissociated_from_agents: [AGENT],
  });
  expect(await refusal(`GET /controls/${id}`)).toEqual([404, "CONTROL_NOT_FOUND"]);
});

test("a policy brings its controls to an agent, and to a Reins agent whose key is in that group", async () => {
  const { api, refusal, evaluate, url, key } = await registered();
  const { control_id } = await api("PUT /controls", { name: "no-x", data: regex("x") });
  const { policy_id } = await api("PUT /policies", { name: "strict" });
  expect(await refusal("PUT /policies", { name: "strict" })).toEqual([409, "POLICY_NAME_CONFLICT"]);
  await api(`POST /policies/${policy_id}/controls/${control_id}`);
  await api(`POST /agents/${AGENT}/policies/${policy_id}`);
  expect((await evaluate("x")).is_safe).toBe(false);
  await decides(
    gateOn(url, await key("agent", { group: "strict" })),
    { at: "input", text: "x" },
    "deny",
  );
  expect(await api(`GET /policies/${policy_id}/controls`)).toEqual({ control_ids: [control_id] });
  expect((await api("GET /agents")).agents).toMatchObject([
    { agent_name: AGENT, policy_ids: [policy_id], active_controls_count: 1 },
  ]);
  expect(await api(`POST /agents/${AGENT}/policy/${policy_id}`)).toMatchObject({
    old_policy_id: policy_id,
  });

  await api(`DELETE /agents/${AGENT}/policies/${policy_id}`);
  expect([(await evaluate("x")).is_safe, await api(`GET /agents/${AGENT}/policies`)]).toEqual([
    true,
    { policy_ids: [] },
  ]);
  await api(`DELETE /policies/${policy_id}/controls/${control_id}`);
  expect(await api(`GET /policies/${policy_id}/controls`)).toEqual({ control_ids: [] });
  expect(await refusal(`POST /agents/${AGENT}/policies/99`)).toEqual([404, "POLICY_NOT_FOUND"]);
});

test("registering merges or overwrites steps, and a restart adds nothing to the log", async () => {
  const { api, refusal, admin } = await registered();
  const step = (name, type = "object") => ({ type: "tool", name, input_schema: { type } });
  const body = (steps, conflict_mode) => ({
    agent: { agent_name: AGENT, agent_created_at: `${Math.random()}` },
    steps,
    conflict_mode,
  });
  for (const name of ["a", "b"]) await api("POST /agents/initAgent", body([step(name)]));
  expect(await refusal("POST /agents/initAgent", body([step("a", "string")]))).toEqual([
    409,
    "SCHEMA_INCOMPATIBLE",
  ]);
  expect(await refusal("POST /agents/initAgent", body([step("a"), step("a")]))).toEqual([
    400,
    "VALIDATION_ERROR",
  ]);
  const overwrite = () => api("POST /agents/initAgent", body([step("a", "string")], "overwrite"));
  expect(await overwrite()).toMatchObject({
    created: false,
    overwrite_applied: true,
    overwrite_changes: { steps_updated: [{ name: "a" }], steps_removed: [{ name: "b" }] },
  });
  const log = await admin.ok("GET /v1/changes");
  await overwrite();
  expect(await admin.ok("GET /v1/changes")).toEqual(log);
  expect(
    await api(`PATCH /agents/${AGENT}`, { remove_steps: [{ type: "tool", name: "a" }] }),
  ).toMatchObject({ steps_removed: [{ name: "a" }] });
  expect((await api(`GET /agents/${AGENT}`)).steps).toEqual([]);
});

test("an evaluation lists matches and the rest, keeps to scopes, and skips the client's own controls", async () => {
  const { evaluate, attached } = await registered();
  await attached(
    "steers",
    regex("x", {
      action: { decision: "steer", steering_context: { message: "Say y." } },
      scope: { step_names: ["chat"] },
    }),
  );
  await attached("watches", regex("w", { action: { decision: "observe" } }));
  await attached("theirs", regex("x", { execution: "sdk" }));
  await attached("tools", regex("x", { scope: { step_types: ["tool"], stages: ["post"] } }));
  expect(await evaluate("x")).toMatchObject({
    is_safe: false,
    matches: [
      {
        control_name: "steers",
        action: "steer",
        result: { matched: true },
        steering_context: { message: "Say y." },
      },
    ],
    non_matches: [{ control_name: "watches" }],
    errors: null,
  });
  expect(await evaluate("w")).toMatchObject({ is_safe: true, matches: [{ action: "observe" }] });
  expect(await evaluate("x", { name: "other" })).toMatchObject({ is_safe: true, matches: null });
  expect((await evaluate("x", { type: "trace", children: [] })).is_safe).toBe(false);
  const tool = { type: "tool", name: "pay" };
  expect([
    (await evaluate({ a: "x" }, tool)).is_safe,
    (await evaluate({ a: "x" }, tool, "post")).is_safe,
  ]).toEqual([true, false]);
});

test("Reins' own controls and the pause reach these clients, as a deny where they can do no more", async () => {
  const { api, evaluate, save, pause } = await registered();
  const runtime = async () =>
    (await api(`GET /agents/${AGENT}/controls?rendered_state=rendered&enabled_state=enabled`))
      .controls;
  expect(await runtime()).toEqual([]);
  await save({ name: "large", when: "args.n > 10", ask: "Large." });
  await save({ name: "mask", at: "input", redact: "email" });
  await save({ name: "broken", when: "args.missing > 1", deny: "No.", mode: "shadow" });
  expect(await runtime()).toMatchObject([{ id: 0, control: { execution: "server", scope: {} } }]);
  const tool = { type: "tool", name: "pay" };
  expect(await evaluate({ n: 1 }, tool)).toMatchObject({ is_safe: true, errors: null });
  for (const verdict of [await evaluate({ n: 11 }, tool), await evaluate("to kim@example.com")])
    expect(verdict).toMatchObject({ is_safe: false, matches: [{ action: "deny" }] });
  expect(await evaluate({}, tool)).toMatchObject({
    is_safe: false,
    confidence: 0,
    errors: [{ control_name: "large" }],
  });
  await pause(AGENT);
  expect(await evaluate("hi")).toMatchObject({
    is_safe: false,
    matches: [{ action: "deny", result: { message: expect.stringContaining("paused") } }],
  });
});

test("a template is rendered for its clients, and new values do not switch it on", async () => {
  const { api, evaluate, attached, refusal } = await registered();
  const template = {
    parameters: { p: { type: "regex_re2", label: "P" } },
    definition_template: regex({ $param: "p" }),
  };
  const id = await attached("made", { template, template_values: { p: "x" } });
  expect((await api(`GET /controls/${id}/data`)).data).toMatchObject({
    ...regex("x"),
    template_values: { p: "x" },
  });
  expect((await evaluate("x")).is_safe).toBe(false);
  await api(`PATCH /controls/${id}`, { enabled: false });
  await api(`PUT /controls/${id}/data`, { data: { template, template_values: { p: "y" } } });
  expect((await evaluate("y")).is_safe).toBe(true);
  expect(await refusal(`PUT /controls/${id}/data`, { data: regex("z") })).toEqual([
    409,
    "CONTROL_TEMPLATE_CONFLICT",
  ]);
  expect((await api("GET /controls?include_attachments=true")).controls).toMatchObject([
    { attachments: { agents: [{ agent_name: AGENT }] } },
  ]);
});

test("uploaded events reach the audit once, and not again those that an evaluation entered", async () => {
  const { admin, evaluate, attached } = await registered();
  await attached("no-x", regex("x"));
  const [match] = (await evaluate("x and a secret")).matches;
  const event = (more) => ({
    trace_id: "t",
    span_id: "s",
    agent_name: AGENT,
    control_id: 9,
    control_name: "local",
    check_stage: "pre",
    applies_to: "tool_call",
    action: "warn",
    matched: true,
    confidence: 1,
    timestamp: new Date().toISOString(),
    ...more,
  });
  const events = [event(), event({ ...match, metadata: match.result.metadata })];
  for (const _try of [1, 2])
    expect(await admin("POST /api/v1/observability/events", { events })).toMatchObject({
      status: 202,
      body: { received: 2, status: "queued" },
    });
  await soon(async () =>
    expect((await admin.ok("GET /v1/overview")).decisions).toEqual({ deny: 1 }),
  );
  const { items } = await admin.ok("GET /v1/audit");
  expect(items.flatMap(({ control }) => control ?? []).sort()).toEqual(["local", "no-x"]);
  expect(JSON.stringify(items)).not.toContain("secret");
});

test("errors have Agent Control's form", async () => {
  const { url, refusal, admin } = await registered();
  expect((await client(url)("GET /api/v1/agents")).body).toMatchObject({
    status: 401,
    error_code: "AUTH_MISSING_KEY",
    reason: "Unauthorized",
  });
  const step = { type: "llm", name: "n", input: "" };
  expect(
    await refusal("POST /evaluation", { agent_name: "somebody-else", stage: "pre", step }),
  ).toEqual([404, "AGENT_NOT_FOUND"]);
  expect(await refusal("POST /agents/initAgent", { agent: { agent_name: "short" } })).toEqual([
    422,
    "VALIDATION_ERROR",
  ]);
  expect((await refusal("POST /auth/runtime-token-exchange"))[0]).toBe(404);
  const { body } = await admin("POST /api/v1/controls/validate", { data: regex("(?=x)") });
  expect(body).toMatchObject({
    status: 422,
    detail: expect.stringContaining("data.condition.evaluator.config.pattern"),
  });
});
