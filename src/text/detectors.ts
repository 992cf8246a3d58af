import libraries from "../base/libraries.cjs";

export interface Span {
  start: number;
  end: number;
}

/** Finds one kind of value in text. */
export interface Detector {
  /** What stands in the mask, such as `email`. */
  readonly kind: string;
  /** The most characters that one attempt at a match can read. */
  readonly reach: number;
  /** If present, no attempt reads past a character that is outside it. */
  readonly alphabet?: RegExp;
  /** If present, a match can start only where this does. It also matches a start that is cut short. */
  readonly opening?: RegExp;
  /** The matches from `from` on, in order. `label` is the key that the text is the value of. */
  scan(text: string, from: number, label: string): Iterable<Span>;
}

/** How far back a detector looks for words such as "phone". */
export const CONTEXT = 48;

export const KINDS = [
  "email",
  "phone",
  "credit_card",
  "iban",
  "ssn",
  "api_key",
  "private_key",
] as const;
export type Kind = (typeof KINDS)[number];

// These run in V8, for its speed and its look-behind. Each can start only at the edge of a word and
// has only bounded repeats, so a scan is linear.

interface Form {
  pattern: RegExp;
  reach: number;
  alphabet: RegExp;
  opening?: RegExp;
  /** Text that every match holds, and that is far cheaper to look for. */
  clue?: string;
  /** Whether it is the real thing, or how much of it is. `before` is the text that leads up to it. */
  accept?(found: string, before: () => string): boolean | number;
}

const digitsOf = (text: string): string => text.replace(/\D/g, "");

/** A test of whether text ends in one of `names`, as a key, a phrase or markup would put it. */
function after(names: string): (found: string, before: () => string) => boolean {
  const lead = new RegExp(
    `(?:${names})s?(?:[ _-]?(?:number|num|no|home|work|\\d)s?)?[\\s"':=#.*>|\`-]{0,8}(?:(?:is|at|on)[: ]{1,2})?$`,
    "i",
  );
  return (_found, before) => lead.test(before());
}

/** These end in a letter or a digit and still end a word: `\n` as it is written, a colour, `%3D`. */
const ESCAPE = String.raw`\\[nrt]|(?:\x1b|\\u001b)\[[\d;]{0,16}m|%(?:20|3D)`;

/** `body`, unless it comes straight after `inside`. */
function word(inside: RegExp, body: RegExp, flags = ""): RegExp {
  return new RegExp(`(?:(?<!${inside.source})|(?<=${ESCAPE}))(?:${body.source})`, `g${flags}`);
}

// Models and word processors group digits with no-break spaces (U+00A0, U+202F) and hyphens (U+2011).

const LOCAL = "\\p{Script=Latin}\\d_.%+\\-";
const NUMERIC = { reach: 48, alphabet: /[\d \u00a0\u202f\u2011().+/_x-]/, opening: /[\d(+]/ };

/** The first digits and the lengths that the card networks issue. */
const ISSUED =
  /^(?:4\d{15}(?:\d{3})?|(?:5[1-5]|2[2-7]|50(?=18|20|38))\d{14}|3[47]\d{13}|3(?:0[0-5]|[68]\d)\d{11}|(?:35|6[023457])\d{14,17})$/;

function isCard(found: string, before: () => string): boolean {
  const digits = digitsOf(found);
  if (!ISSUED.test(digits)) return false;
  const luhn = [...digits].reverse().reduce((sum, digit, at) => {
    const value = Number(digit) * (1 + (at % 2));
    return sum + (value > 9 ? value - 9 : value);
  }, 0);
  // One id in ten passes the checksum too.
  const name = /\w*(?:(?:\b|_)(?:id|Id|ID)|[a-z]I[dD])s?(?=[\s"':=#]{1,4}$)/.exec(before())?.[0];
  return luhn % 10 === 0 && (name === undefined || /card/i.test(name));
}

function ibanLength(found: string): number {
  const { countrySpecs, isValidIBAN } = libraries.ibantools();
  const length = countrySpecs[found.slice(0, 2).toUpperCase()]?.chars;
  const [whole = ""] = (length && new RegExp(`^(?:\\W?\\w){${length}}\\b`).exec(found)) || [];
  return whole && isValidIBAN(whole.replace(/\W/g, "").toUpperCase()) ? whole.length : 0;
}

const isSsn = (found: string): boolean =>
  /^(?!000|666|9)\d{3}(?!00)\d\d(?!0000)/.test(digitsOf(found));
const afterSsn = after("ssn|social[ _-]?security");

const afterPhone = after(
  "(?<!\\bi|head|ear|micro|smart)phone|\\btel|(?<!auto)mobile|\\bcell|\\bfax|whatsapp|\\b(?:call|text) (?:me|us)",
);

const BASE64 = "[A-Za-z\\d+/=]";
const KEY_NAME = "[A-Z\\d ]{0,24}PRIVATE KEY(?: BLOCK)?-----";

const KEYS = [
  /sk-(?=[\w-]{0,64}\d)(?=[\w-]{0,64}(?:[A-Z]|[a-z\d]{20}))[\w-]{20,512}/, // OpenAI, Anthropic
  /(?:[sr]k_(?:live|test)|whsec)_\w{16,256}/, // Stripe
  /gh[pousr]_\w{36,256}|github_pat_\w{22,256}|glpat-[\w-]{20,256}/,
  /(?:AKIA|ASIA)[A-Z\d]{16}\b/, // AWS
  /AIza[\w-]{35}|GOCSPX-[\w-]{20,64}|ya29\.[\w.-]{20,2047}[\w-]/, // Google
  /(?:xox[abeprs]|xapp)-[\w-]{10,256}/, // Slack
  /(?:hf|npm)_[A-Za-z\d]{34,64}/,
  /SG\.[\w-]{22}\.[\w-]{43}/, // SendGrid
  /eyJ[\w-]{8,1024}\.eyJ[\w-]{8,8192}\.[\w-]{8,1024}/, // JSON Web Tokens
];

const FORMS: Record<Kind, Form[]> = {
  email: [
    {
      pattern: word(
        new RegExp(`[${LOCAL}]|\\\\(?=[nrt])`, "u"),
        new RegExp(
          `(?:(?:[${LOCAL}]{0,32}[._])?[OoDd]')?[${LOCAL}]{1,64}@(?:[\\p{Script=Latin}\\d\\-]{1,63}\\.){1,8}\\p{Script=Latin}{2,24}`,
          "u",
        ),
        "u",
      ),
      reach: 680,
      alphabet: new RegExp(`[${LOCAL}@']`, "u"),
      clue: "@",
      // A package's version, an image's density, a git remote and a systemd unit have the same shape.
      accept: (found) => !/@(?:\d+\.\d|\dx\.)|^git@|\.(?:service|socket|timer)$/.test(found),
    },
  ],
  phone: [
    {
      ...NUMERIC,
      pattern: word(
        /[\w+]/,
        /\+[1-9](?:[ \u00a0\u202f\u2011.-]?\(?\d\)?){7,14}(?<!\))(?!(?!x\d)\w)/,
      ),
      reach: 64,
      // A decimal, a date, and a number too short or too long for North America.
      accept: (found) => !/^\+\d+\.\d+$|^\+\d{4}-\d\d-\d\d|^\+1(?!\d{10}$)\d+$/.test(found),
    },
    {
      ...NUMERIC,
      pattern: word(
        /[\w.-]/,
        /(?:1[ .-])?(?:\([2-9]\d\d\)[ \u00a0\u202f.-]?[2-9]\d\d[ \u2011.-]|[2-9]\d\d[\u2011.-][2-9]\d\d[\u2011.-])\d{4}(?!(?!x\d)\w|[.-]\d)/,
      ),
    },
    {
      ...NUMERIC,
      pattern: word(/[\w+]/, /\(?\d(?:\)?[ \u00a0\u202f\u2011./-]?\d){6,14}(?!\w)/),
      accept: (found, before) =>
        !/^\d{4}-\d\d-\d\d\b|^\d\d?([./])\d\d?\1\d{4}\b/.test(found) && afterPhone(found, before),
    },
  ],
  credit_card: [
    word(/[^\W_]_{0,2}|\d\./, /\d{14,19}(?!_{0,2}[^\W_]|\.\d)/),
    word(
      /[^\W_]|\d-/,
      /\d{4}([ \u00a0\u202f\u2011-])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5})(?![^\W_]|-\d)/,
    ),
    word(/[^\W_]|\d-/, /\d{4}([ \u00a0\u202f\u2011-])\d{4}\1\d{4}\1\d{4}\1\d{3}(?![^\W_]|-\d)/),
  ].map((pattern) => ({ ...NUMERIC, pattern, accept: isCard })),
  iban: [
    {
      pattern: word(/\w/, /[A-Z]{2}\d\d(?:[ \u00a0\u202f\u2011-]?[A-Z\d]){11,31}/, "i"),
      reach: 72,
      alphabet: /[A-Za-z\d \u00a0\u202f\u2011-]/,
      opening: /[A-Z]{2}\d|[A-Z]{1,2}$/i,
      accept: ibanLength,
    },
  ],
  ssn: [
    {
      ...NUMERIC,
      pattern: word(/\w|\w-/, /\d{3}[\u2011-]\d\d[\u2011-]\d{4}(?![\w-])/),
      accept: isSsn,
    },
    {
      ...NUMERIC,
      pattern: word(/\w/, /\d{3}[ -]?\d\d[ -]?\d{4}\b/),
      accept: (found, before) => isSsn(found) && afterSsn(found, before),
    },
  ],
  api_key: [
    {
      pattern: word(/[^\W_]/, new RegExp(KEYS.map(({ source }) => source).join("|"))),
      reach: 10_300,
      alphabet: /[\w.-]/,
    },
    {
      pattern: word(/[\w/+]/, /[A-Za-z\d/+]{40}(?![\w/+])/),
      reach: 48,
      alphabet: /[\w/+]/,
      accept: after("secret[ _]?access[ _]?key"),
    },
  ],
  private_key: [
    {
      // The last repeat has no bound, and cannot fail: a key that is cut short is still a secret.
      // The look-ahead spares code that only names the first line.
      pattern: new RegExp(
        `-----BEGIN ${KEY_NAME}(?=[^]{0,160}?${BASE64}{32}|[^]{0,190}?-----END|[^]{0,200}$)[^]*?(?:-----END [A-Z\\d ]{0,48}-----|$)`,
        "g",
      ),
      reach: 64,
      alphabet: /[A-Z\d -]/,
    },
    {
      // The end of a key, as a read from the middle of its file gives it.
      pattern: word(
        new RegExp(`${BASE64}|\\\\(?=[nrt])`),
        new RegExp(
          `(?:${BASE64}{60,76}\\r?\\n){1,100}(?:${BASE64}{1,59}\\r?\\n){0,2}-----END ${KEY_NAME}`,
        ),
      ),
      reach: 8000,
      alphabet: /[A-Za-z\d+/=\r\n -]/,
      opening: new RegExp(`${BASE64}{60}|${BASE64}{1,60}$`),
      clue: "PRIVATE KEY",
    },
  ],
};

export function detectorsOf(kind: Kind): Detector[] {
  return FORMS[kind].map((form) => ({
    kind,
    reach: form.reach,
    alphabet: form.alphabet,
    opening: form.opening,
    scan: (text, from, label) => scan(form, text, from, label),
  }));
}

function scan(form: Form, text: string, from: number, label: string): Span[] {
  const { pattern, accept, clue = "" } = form;
  const spans: Span[] = [];
  if (!text.includes(clue)) return spans;
  pattern.lastIndex = from;
  for (let match = pattern.exec(text); match; match = pattern.exec(text)) {
    const { index: start, 0: found } = match;
    const before = (): string =>
      `${label && `${label}: `}${text.slice(Math.max(0, start - CONTEXT), start)}`.slice(-CONTEXT);
    const verdict = accept?.(found, before) ?? true;
    const length = verdict === true ? found.length : Number(verdict);
    if (length > 0) spans.push({ start, end: start + length });
    pattern.lastIndex = start + Math.max(length, 1);
  }
  return spans;
}
