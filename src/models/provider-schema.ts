import { isObject, type Json, type JsonObject } from "../base/json.js";
import { mapSubschemas, referredTo } from "../gate/json-schema.js";

// A provider's schema only guides generation. The gate validates against the tool's own.

/** `root` without what providers choke on, or what would only cost tokens. */
export function plainSchema(root: JsonObject): JsonObject {
  const names = new Map<string, string>();
  const moved: JsonObject = {};
  const simplify = (schema: JsonObject): JsonObject => {
    const { $schema, $id, ...plain } = mapSubschemas(schema, simplify);
    // Zod gives every integer these bounds, and a grammar built from them is enormous.
    if (plain.minimum === Number.MIN_SAFE_INTEGER) delete plain.minimum;
    if (plain.maximum === Number.MAX_SAFE_INTEGER) delete plain.maximum;
    const target = referredTo(schema, root);
    const pointer = `${plain.$ref}`;
    if (!isObject(target) || /^#\/(\$defs|definitions)\/[^/]+$/.test(pointer)) return plain;
    // Some providers follow a reference only into the definitions.
    if (!names.has(pointer)) {
      const name = `Ref${names.size + 1}`;
      const { $defs, definitions, ...body } = target;
      names.set(pointer, name);
      moved[name] = simplify(body);
    }
    return { ...plain, $ref: `#/$defs/${names.get(pointer)}` };
  };
  const plain: JsonObject = {
    type: "object",
    properties: {},
    ...simplify(withoutCombination(root)),
  };
  return names.size === 0 ? plain : { ...plain, $defs: { ...Object(plain.$defs), ...moved } };
}

/** Providers refuse a combination at the root, so its parts become one object that admits them all. */
function withoutCombination(root: JsonObject): JsonObject {
  const merge = (schema: Json, seen: Json[]): Outline => {
    if (!isObject(schema) || seen.includes(schema)) return { properties: [], required: [] };
    const outlines = (...parts: (Json | undefined)[]): Outline[] =>
      parts.flatMap((part) => part ?? []).map((part) => merge(part, [...seen, schema]));
    const all = outlines(schema.allOf, referredTo(schema, root));
    const any = outlines(schema.anyOf, schema.oneOf);
    const common = any[0]?.required.filter((name) =>
      any.every(({ required }) => required.includes(name)),
    );
    return {
      properties: [
        ...Object.entries<Json>(Object(schema.properties)),
        ...[...all, ...any].flatMap(({ properties }) => properties),
      ],
      required: [
        schema.required ?? [],
        common ?? [],
        ...all.map(({ required }) => required),
      ].flat(),
    };
  };
  const { allOf, anyOf, oneOf, $ref, not, unevaluatedProperties, ...rest } = root;
  if (!(allOf ?? anyOf ?? oneOf ?? $ref ?? not)) return root;
  const { properties, required } = merge(root, []);
  const choicesFor = (name: string): Json => {
    const texts = properties
      .filter(([key]) => key === name)
      .map(([, value]) => JSON.stringify(value));
    const choices: Json[] = [...new Set(texts)].map((text) => JSON.parse(text));
    return choices.length === 1 ? (choices[0] as Json) : { anyOf: choices };
  };
  return {
    ...rest,
    properties: Object.fromEntries(properties.map(([name]) => [name, choicesFor(name)])),
    required: [...new Set(required)],
    // It says less than the tool's own, so strict mode must not hold the model to it.
    additionalProperties: true,
  };
}

interface Outline {
  properties: [name: string, schema: Json][];
  required: Json[];
}

const STRICT_KEYWORDS = new Set(
  `type title description properties required additionalProperties items anyOf enum const $ref $defs
   pattern format minimum maximum exclusiveMinimum exclusiveMaximum multipleOf minItems maxItems`.split(
    /\s+/,
  ),
);
const STRICT_FORMATS = "date-time time date duration email hostname ipv4 ipv6 uuid".split(" ");
/** Leaving these out loosens nothing that the gate will not check. */
const DISPENSABLE = [
  "default",
  "examples",
  "$comment",
  "minLength",
  "maxLength",
  "unevaluatedProperties",
];

/**
 * `root` for OpenAI's strict mode, which wants every property required: an optional one becomes
 * nullable, and the gate drops that null again. Undefined if the schema cannot be put that way.
 */
export function strictSchema(root: JsonObject): JsonObject | undefined {
  let isPossible = true;
  const convert = (schema: JsonObject): JsonObject => {
    const strict = mapSubschemas(schema, convert);
    for (const keyword of DISPENSABLE) delete strict[keyword];
    if (!STRICT_FORMATS.includes(`${strict.format}`)) delete strict.format;
    if (/\(\?<?[=!]/.test(`${strict.pattern}`)) delete strict.pattern;
    const keywords = Object.keys(strict);
    const types = [strict.type].flat();
    isPossible &&=
      keywords.every((keyword) => STRICT_KEYWORDS.has(keyword)) &&
      ["type", "anyOf", "$ref"].some((keyword) => keyword in strict) &&
      !("$ref" in strict && keywords.length > 1) &&
      !(types.includes("array") && !isObject(strict.items));
    if (!types.includes("object")) return strict;

    const { properties, required = [], additionalProperties } = strict;
    isPossible &&= isObject(properties) && !additionalProperties;
    const entries = Object.entries(Object(properties) as JsonObject).map(([name, property]) => {
      if ([required].flat().includes(name)) return [name, property];
      // A null here would be taken at its word, and the model could no longer leave it out.
      isPossible &&= !JSON.stringify(mapSubschemas(Object(property), withoutInsides)).includes(
        '"null"',
      );
      return [name, { anyOf: [property, { type: "null" }] }];
    });
    const names = entries.map(([name]) => `${name}`);
    return {
      ...strict,
      properties: Object.fromEntries(entries),
      required: names,
      additionalProperties: false,
    };
  };
  const strict = convert(root);
  return isPossible ? strict : undefined;
}

function withoutInsides(schema: JsonObject, isInner: boolean): JsonObject {
  return isInner ? {} : mapSubschemas(schema, withoutInsides);
}
