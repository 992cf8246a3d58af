import { isObject, type JsonObject } from "../base/json.js";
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
  const plain: JsonObject = { type: "object", properties: {}, ...simplify(root) };
  return names.size === 0 ? plain : { ...plain, $defs: { ...Object(plain.$defs), ...moved } };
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
  let isPossible = root.anyOf === undefined && root.$ref === undefined;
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
