import { messageOf } from "../base/errors.js";
import {
  canonical,
  clone,
  isObject,
  type Json,
  type JsonObject,
  valueAt,
  withValueAt,
} from "../base/json.js";
import type { Vault } from "../controls/situation.js";
import { TOKENS } from "../text/masking.js";
import { referredTo } from "./json-schema.js";
import type { InputValidator } from "./validator.js";

/** For a tool that gets the values behind tokens. */
export interface Reveal {
  readonly paths: readonly string[][];
  /** The tool's own schema, which only the real values can meet. */
  readonly schema: InputValidator;
}

/** `root` with each of `paths` as plain text, which a token fits. Throws for a path it lacks. */
export function takingTokens(root: JsonObject, paths: Reveal["paths"]): JsonObject {
  const loosen = (given: Json | undefined, path: readonly string[], whole: string): JsonObject => {
    const schema = (isObject(given) && referredTo(given, root)) || given;
    const [key, ...rest] = path;
    if (!isObject(schema)) throw new Error(`it has no argument "${whole}" to reveal`);
    if (key === undefined) {
      const description = `${schema.description ?? ""} Pass a [token] on as it is.`.trim();
      return { type: "string", description };
    }
    const inner = loosen(valueAt(schema, ["properties", key]), rest, whole);
    return withValueAt(schema, ["properties", key], inner) as JsonObject;
  };
  return paths.reduce((schema, path) => loosen(schema, path, path.join(".")), root);
}

export interface Revealed {
  /** What the tool gets. */
  value: unknown;
  /** Puts the tokens back in whatever the tool says. */
  conceal(said: Json): Json;
}

/** The last step before a tool is called. Throws, with no value in the message, if it must not be. */
export async function reveal(
  { paths, schema }: Reveal,
  args: JsonObject,
  vault: Vault | undefined,
): Promise<Revealed> {
  const tokens = new Map<string, string>();
  let opened: Json = args;
  for (const path of paths) {
    let text = valueAt(args, path);
    if (typeof text !== "string") continue;
    for (const token of new Set(text.match(TOKENS))) {
      const value = await vault?.valueOf(token);
      if (value === undefined)
        throw new Error(
          `${token} has expired, or is no token of this run. Ask for the value again.`,
        );
      text = text.split(token).join(value);
      // A tool often repeats a number without its spaces.
      for (const form of [value, value.replace(/[\s-]/g, "")]) if (form) tokens.set(form, token);
    }
    opened = withValueAt(opened, path, text);
  }
  const conceal = (said: Json): Json => concealed(said, tokens);
  const valid = await schema.validate(clone(opened), true).catch((error: unknown) => {
    throw new Error(`${conceal(messageOf(error))}`);
  });
  if ("complaint" in valid)
    throw new Error(`The arguments are not valid: ${conceal(valid.complaint)}.`);
  const others = (all: Json): string =>
    canonical(paths.reduce((rest, path) => withValueAt(rest, path, undefined), all));
  if (others(valid.args) !== others(args))
    throw new Error("The tool's schema changes the arguments after the controls have seen them.");
  return { value: valid.value, conceal };
}

function concealed(said: Json, tokens: ReadonlyMap<string, string>): Json {
  const inText = (text: string): string =>
    [...tokens].reduce((rest, [value, token]) => rest.split(value).join(token), text);
  if (typeof said === "string") return inText(said);
  if (typeof said === "number") return tokens.get(`${said}`) ?? said;
  if (Array.isArray(said)) return said.map((item) => concealed(item, tokens));
  if (!isObject(said)) return said;
  return Object.fromEntries(
    Object.entries(said).map(([key, inner]) => [inText(key), concealed(inner, tokens)]),
  );
}
