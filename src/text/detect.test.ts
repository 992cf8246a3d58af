import { createGate, detect } from "reins";
import { expect, test } from "vitest";

const ALL = ["email", "phone", "credit_card", "iban", "ssn", "api_key", "private_key"];
const judge = (step, redact = ALL) =>
  createGate({ controls: [{ name: "mask", at: ["call", "result", "reply"], redact }] }).check(step);
const masked = async (result, redact) => (await judge({ tool: "t", result }, redact)).result;

// Put together here, so that no scanner takes this file for a leak.
const key = (prefix, length) => prefix + "a1B2".repeat(20).slice(0, length);
const pem = (edge) => `-----${edge} RSA ${"PRIVATE"} KEY-----`;

test.each([
  ["email", "jo.e+tag@mail.example.co.uk"],
  ["email", "zoë@exämple.com"],
  ["phone", "+44 20 7946 0958"],
  ["phone", "+1 (415) 555-0123"],
  ["phone", "(415) 555-0123"],
  ["phone", "1-415-555-0123"],
  ["phone", "(415) 555 0123"],
  ["phone", "+14155550123"],
  ["phone", "415\u2011555\u20110123"],
  ["ssn", "078\u201105\u20111120"],
  ["credit_card", "4111\u202f1111\u202f1111\u202f1111"],
  ["email", "sean.o'brien@example.com"],
  ["credit_card", "6759649826438453"],
  ["iban", "GB82\u00a0WEST\u00a01234\u00a05698\u00a07654\u00a032"],
  ["api_key", key("whsec_", 32)],
  ["private_key", `${key("", 64)}\n${key("", 64)}\nAA==\n${pem("END")}`],
  ["credit_card", "4111111111111111"],
  ["credit_card", "5555-5555-5555-4444"],
  ["credit_card", "3782 822463 10005"],
  ["iban", "GB82 WEST 1234 5698 7654 32"],
  ["iban", "de89370400440532013000"],
  ["ssn", "078-05-1120"],
  ["api_key", key("sk-ant-", 40)],
  ["api_key", key("ghp_", 36)],
  ["api_key", key("sk_live_", 24)],
  ["api_key", `${key("eyJ", 20)}.${key("eyJ", 40)}.${key("", 43)}`],
  ["private_key", `${pem("BEGIN")}\nMIIB\nAAAA\n${pem("END")}`],
])("%s: %s", async (kind, value) => {
  expect(await masked(`It is ${value} and, again (${value}).`)).toBe(
    `It is [${kind}] and, again ([${kind}]).`,
  );
  // As a log line has it.
  for (const lead of ["said:\\n", "said:\\t"])
    expect(await masked(`${lead}${value} x`)).toBe(`${lead}[${kind}] x`);
  expect(ALL.filter((each) => detect(value, each))).toEqual([kind]);
});

test.each([
  ["My phone number is 4155550123", "My phone number is [phone]"],
  ["SSN: 078051120", "SSN: [ssn]"],
  ["SSN-078-05-1120 <ssn>078051120</ssn>", "SSN-[ssn] <ssn>[ssn]</ssn>"],
  ["**Phone:** 4155550123, Tel: 030/1234567", "**Phone:** [phone], Tel: [phone]"],
  ["415-555-0123x12", "[phone]x12"],
  ["PAID: 4111111111111111 _4111111111111111_", "PAID: [credit_card] _[credit_card]_"],
  [`-${key("ghp_", 36)}\n\u001b[32m${key("ghp_", 36)}`, "-[api_key]\n\u001b[32m[api_key]"],
  ['{"a":4111111111111111}\n{"b":"x"}\n', '{"a":"[credit_card]"}\n{"b":"x"}\n'],
  [
    '{"user":{"tel":"4155550123"},"phone":{"number":4155550123}}',
    '{"user":{"tel":"[phone]"},"phone":{"number":"[phone]"}}',
  ],
  ["4111 1111 1111 1111 123", "[credit_card] 123"],
  ["请发给a@example.com谢谢", "请发给[email]谢谢"],
  [`aws_secret_access_key = ${key("", 40)}`, "aws_secret_access_key = [api_key]"],
  [`cut short: ${pem("BEGIN")}\nMIIB`, "cut short: [private_key]"],
])("%s", async (text, expected) => {
  expect(await masked(text)).toBe(expected);
});

test.each([
  { invoice: 4820017733, epoch_ms: 1790000000000, firmware: "10.4.0.27" },
  { order_id: "4111111111111111", epoch_us: 1790000000000003, ean: 4006381333931 },
  "4111111111111112 fails its checksum, as does GB82 WEST 1234 5698 7654 33",
  "2026-05-01T15:00:00+05:30 20260501150000 1.0.0+20130313144700 0.4111111111111111",
  "123e4567-e89b-12d3-a456-426614174000 9fceb02d0ae598e95dc970b74767f19372d61af8",
  "react@18.3.0-beta.rc logo@2x.png git@example.com:org/repo.git",
  "+37.7749295, 192.168.100.1000, ISBN 978-0-306-40615-7, part 666-12-3456, 078051120",
  "Call me on 2026-12-26. Headphones 4006381333931, delta +15000000\n+1790000000000",
  "getty@tty1.service /docs/sk-learn-tutorial-2024-edition order_4111111111111111",
  `if (pem.startsWith("${pem("BEGIN")}")) {\n${"  return parse(pem);\n".repeat(20)}}`,
  "task-management-for-busy-people sk-learn-is-a-library-for-learning",
])("ordinary data is left alone: %j", async (result) => {
  expect(await judge({ tool: "t", result })).toEqual({ decision: "allow", controls: [], result });
});

test("structure stays valid, and the verdict says what was found where", async () => {
  const args = { to: ["x", "Mail a@example.com"], card: 4111111111111111, homePhone: 4155550123 };
  expect(await judge({ tool: "t", args })).toEqual({
    decision: "allow",
    controls: ["mask"],
    args: { to: ["x", "Mail [email]"], card: "[credit_card]", homePhone: "[phone]" },
    matches: [
      {
        control: "mask",
        verb: "redact",
        found: [
          { kind: "email", path: "to.1", start: 5, end: 18 },
          { kind: "credit_card", path: "card", start: 0, end: 16 },
          { kind: "phone", path: "homePhone", start: 0, end: 10 },
        ],
      },
    ],
  });
});

test("JSON text keeps its layout and its long numbers, and hides nothing behind an escape", async () => {
  const text = (a, b, c) =>
    `{ "n": 7300000000000000123,\n "a": "x\\n${a}", "b": ${b}, "c": "${c}" }`;
  expect(await masked(text("bo@example.com", "4111111111111111", "bo\\u0040example.com"))).toBe(
    text("[email]", '"[credit_card]"', "[email]"),
  );
});

test("keys are masked too, and stay apart", async () => {
  expect(await masked({ "a@example.com": 1, "b@example.com": 2 })).toEqual({
    "[email]": 1,
    "[email] 2": 2,
  });
});

test("a user's patterns have names, and matches that overlap become one mask", async () => {
  const redact = [{ pattern: "VOUCHER-\\d{6}", name: "voucher" }, { pattern: "\\d{3} x|y*" }];
  expect(await masked("use VOUCHER-481516 x, or 123 x", redact)).toBe(
    "use [voucher], or [redacted]",
  );
});

test("a pattern that would take quadratic time denies, and passes nothing on", async () => {
  expect(
    await judge({ tool: "t", result: "a".repeat(50_000) }, [{ pattern: "a*b|a" }]),
  ).toMatchObject({
    decision: "deny",
    message: expect.stringMatching(/too much work/),
    result: "[unchecked]",
  });
  expect(await masked("12 ".repeat(50_000), [{ pattern: "\\d+" }])).toBe(
    "[redacted] ".repeat(50_000),
  );
});

test("detect is an expression's too, and a slip in it stops the start", async () => {
  const gateWith = (when) => createGate({ controls: [{ name: "pii", when, deny: "No." }] });
  const gate = gateWith('detect(text, ["email", "ssn"]) || detect(args, {"pattern": "^99$"})');
  const decisions = [{ to: "a@example.com" }, { n: 99 }, { n: 990 }].map(
    async (args) => (await gate.check({ tool: "t", args })).decision,
  );
  expect(await Promise.all(decisions)).toEqual(["deny", "deny", "allow"]);
  expect(() => gateWith('detect(text, "emial")')).toThrow(/Did you mean "email"/);
});
