import { messageOf, warn } from "../base/errors.js";
import { remembering } from "../base/remember.js";
import type { McpName } from "../controls/types.js";
import { type RegisteredTool, standIn, withMaskedDescription } from "../gate/registry.js";
import type { Effect, Schema } from "../gate/tool.js";
import { ANY_ARGUMENTS, guestValidator, type InputValidator } from "../gate/validator.js";

/** A tool of another's loop, as far as it is known. Keep one object for each, since it is compiled once. */
export interface GuestTool {
  name: string;
  description?: string;
  /** With it, controls see the arguments with their defaults and repairs. */
  input?: Schema;
  effect?: Effect;
  mcp?: McpName;
  /** Of whatever else defines it. An approval stops covering a tool that has changed. */
  fingerprint?: string;
}

/** Undefined for a tool that is known by its name alone. */
export const registered = remembering((tool: GuestTool): RegisteredTool | undefined => {
  const { name, description, input: schema, effect = "write", mcp, fingerprint } = tool;
  if (description === undefined && !schema) return undefined;
  const input = validatorFor(tool);
  const library = input === ANY_ARGUMENTS ? undefined : "guest's";
  const record = { name, description: description ?? "", effect, library, mcp, fingerprint };
  return standIn(withMaskedDescription({ ...record, input: input.jsonSchema, scopes: [] }), input);
});

/** The tool's own side still checks its arguments, so a schema that Reins cannot read loses no check. */
function validatorFor({ name, input }: GuestTool): InputValidator {
  try {
    return input ? guestValidator(input) : ANY_ARGUMENTS;
  } catch (error) {
    const warning = `Controls see the arguments of ${name} without their defaults, since its schema cannot be used: ${messageOf(error)}`;
    warn(warning);
    return ANY_ARGUMENTS;
  }
}
