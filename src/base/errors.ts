import { inspect } from "node:util";

/** One thing wrong with a file or a definition. `message` gives the cause and the mend. */
export interface Problem {
  /** Absent when the definition was given in code. */
  file?: string;
  line?: number;
  column?: number;
  message: string;
}

/**
 * - `invalid`: a bad argument, definition or file
 * - `not_found`: no such run or waiting item
 * - `conflict`: the request contradicts what is stored, such as a second decision
 * - `busy`: a live process owns the run
 * - `damaged`: the journal fails its hash chain
 * - `store`: the database cannot be opened, read or written
 * - `overloaded`: the agent's queue is full, and nothing was stored
 */
export type ErrorCode =
  "invalid" | "not_found" | "conflict" | "busy" | "damaged" | "store" | "overloaded";

/** The one error that Reins throws. What goes wrong inside a run is an outcome instead. */
export class ReinsError extends Error {
  override readonly name = "ReinsError";
  readonly code: ErrorCode;
  readonly problems: readonly Problem[];

  constructor(
    code: ErrorCode,
    message: string,
    options: { problems?: readonly Problem[]; cause?: unknown } = {},
  ) {
    super(message, options);
    this.code = code;
    this.problems = options.problems ?? [];
  }
}

export function invalid(problems: readonly Problem[]): ReinsError {
  const lines = problems.map(({ file, line, column, message }) => {
    const place = [file, line, column].filter((part) => part !== undefined).join(":");
    return place ? `${place}: ${message}` : message;
  });
  return new ReinsError("invalid", lines.join("\n"), { problems });
}

/** The text of anything that was thrown, with no stack. */
export function messageOf(thrown: unknown): string {
  if (thrown instanceof AggregateError && !thrown.message) return messageOf(thrown.errors[0]);
  if (thrown instanceof Error) return thrown.message || thrown.name;
  if (typeof thrown === "string") return thrown;
  const { message } = Object(thrown) as { message?: unknown };
  return typeof message === "string" ? message : inspect(thrown, { breakLength: Infinity });
}

/** For a fault that stops nothing. Listeners to the process's warnings know it by its name. */
export function warn(message: string): void {
  process.emitWarning(message, "ReinsWarning");
}
