import { countrySpecs, isValidIBAN } from "ibantools";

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
  /** Whether it is the real thing, or how much of it is. `before` is the text that leads up to it. */
  accept?(found: string, before: () => string): boolean | number;
}

const digitsOf = (text: string): string => text.replace(/\D/g, "");

/** A test of whether text ends in one of `names`, as a key or a phrase would put it. */
function after(names: string): NonNullable<Form["accept"]> {
  const lead = new RegExp(
    `(?:${names})s?(?:[ _-]?(?:number|num|no)s?)?[\\s"':=#.]{0,4}(?:(?:is|at|on)[: ]{1,2})?$`,
    "i",
  );
  return (_found, before) => lead.test(before());
}

const LOCAL = "\\p{Script=Latin}\\d_.%+\\-";
const NUMERIC = { reach: 48, alphabet: /[\d \u00a0().+-]/ };

/** The first digits and the lengths that the card networks issue. */
const ISSUED =
  /^(?:4\d{15}(?:\d{3})?|(?:5[1-5]|2[2-7])\d{14}|3[47]\d{13}|3(?:0[0-5]|[68]\d)\d{11}|(?:35|6[0245])\d{14,17})$/;

function isCard(found: string, before: () => string): boolean {
  const digits = digitsOf(found);
  if (!ISSUED.test(digits)) return false;
  const luhn = [...digits].reverse().reduce((sum, digit, at) => {
    const value = Number(digit) * (1 + (at % 2));
    return sum + (value > 9 ? value - 9 : value);
  }, 0);
  // One id in ten passes the checksum too.
  const name = /\w*(?:\bid|_id|Id|ID)s?(?=[\s"':=#]{1,4}$)/.exec(before())?.[0];
  return luhn % 10 === 0 && (name === undefined || /card/i.test(name));
}

function ibanLength(found: string): number {
  const length = countrySpecs[found.slice(0, 2).toUpperCase()]?.chars;
  const [whole = ""] = (length && new RegExp(`^(?: ?\\w){${length}}\\b`).exec(found)) || [];
  return whole && isValidIBAN(whole.replaceAll(" ", "").toUpperCase()) ? whole.length : 0;
}

const isSsn = (found: string): boolean =>
  /^(?!000|666|9)\d{3}(?!00)\d\d(?!0000)/.test(digitsOf(found));
const afterSsn = after("ssn|social[ _-]?security");

const KEYS = [
  /sk-(?=[\w-]{0,64}\d)[\w-]{20,512}/, // OpenAI, Anthropic
  /[sr]k_(?:live|test)_\w{16,256}/, // Stripe
  /gh[pousr]_\w{36,256}|github_pat_\w{22,256}|glpat-[\w-]{20,256}/,
  /(?:AKIA|ASIA)[A-Z\d]{16}\b/, // AWS
  /AIza[\w-]{35}/, // Google
  /xox[abeprs]-[\w-]{10,256}/, // Slack
  /(?:hf|npm)_[A-Za-z\d]{34,64}/,
  /SG\.[\w-]{22}\.[\w-]{43}/, // SendGrid
  /eyJ[\w-]{8,1024}\.eyJ[\w-]{8,8192}\.[\w-]{8,1024}/, // JSON Web Tokens
];

const FORMS: Record<Kind, Form[]> = {
  email: [
    {
      pattern: new RegExp(
        `(?<![${LOCAL}])[${LOCAL}]{1,64}@(?:[\\p{Script=Latin}\\d\\-]{1,63}\\.){1,8}\\p{Script=Latin}{2,24}`,
        "gu",
      ),
      reach: 640,
      alphabet: new RegExp(`[${LOCAL}@]`, "u"),
      // A package's version, an image's density and a git remote have the same shape.
      accept: (found) => !/@(?:\d+\.\d|\dx\.)|^git@/.test(found),
    },
  ],
  phone: [
    {
      ...NUMERIC,
      pattern: /(?<![\w+])\+[1-9](?:[ \u00a0.-]?\(?\d\)?){7,14}(?<!\))(?!\w)/g,
      reach: 64,
      accept: (found) => !/^\+\d+\.\d+$|^\+\d{4}-\d\d-\d\d/.test(found),
    },
    {
      ...NUMERIC,
      pattern:
        /(?<![\w.-])(?:1[ .-])?(?:\([2-9]\d\d\) ?|[2-9]\d\d[.-])[2-9]\d\d[.-]\d{4}(?!\w|[.-]\d)/g,
    },
    {
      ...NUMERIC,
      pattern: /(?<![\w+])\(?\d(?:\)?[ \u00a0.-]?\d){6,14}(?!\w)/g,
      accept: after("(?<!i)phone|\\btel|mobile|\\bcell|\\bfax|whatsapp|\\b(?:call|text) (?:me|us)"),
    },
  ],
  credit_card: [
    /(?<!\w|\d\.)\d{14,19}(?!\w|\.\d)/g,
    /(?<!\w|\d-)\d{4}([ \u00a0-])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5})(?!\w|-\d)/g,
    /(?<!\w|\d-)\d{4}([ \u00a0-])\d{4}\1\d{4}\1\d{4}\1\d{3}(?!\w|-\d)/g,
  ].map((pattern) => ({ ...NUMERIC, pattern, accept: isCard })),
  iban: [
    {
      pattern: /\b[A-Z]{2}\d\d(?: ?[A-Z\d]){11,31}/gi,
      reach: 72,
      alphabet: /[A-Za-z\d ]/,
      accept: ibanLength,
    },
  ],
  ssn: [
    { ...NUMERIC, pattern: /(?<![\w-])\d{3}-\d\d-\d{4}(?![\w-])/g, accept: isSsn },
    {
      ...NUMERIC,
      pattern: /\b\d{3} ?\d\d ?\d{4}\b/g,
      accept: (found, before) => isSsn(found) && afterSsn(found, before),
    },
  ],
  api_key: [
    {
      pattern: new RegExp(`(?<![\\w-])(?:${KEYS.map(({ source }) => source).join("|")})`, "g"),
      reach: 10_300,
      alphabet: /[\w.-]/,
    },
    {
      pattern: /(?<![\w/+])[A-Za-z\d/+]{40}(?![\w/+])/g,
      reach: 48,
      alphabet: /[\w/+]/,
      accept: after("secret[ _]?access[ _]?key"),
    },
  ],
  private_key: [
    {
      // This one repeat has no bound, and cannot fail: a key that is cut short is still a secret.
      pattern:
        /-----BEGIN [A-Z\d ]{0,24}PRIVATE KEY(?: BLOCK)?-----[\s\S]*?(?:-----END [A-Z\d ]{0,48}-----|$)/g,
      reach: 64,
      alphabet: /[A-Z\d -]/,
    },
  ],
};

export function detectorsOf(kind: Kind): Detector[] {
  return FORMS[kind].map((form) => ({
    kind,
    reach: form.reach,
    alphabet: form.alphabet,
    scan: (text, from, label) => scan(form, text, from, label),
  }));
}

function scan({ pattern, accept }: Form, text: string, from: number, label: string): Span[] {
  const spans: Span[] = [];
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
