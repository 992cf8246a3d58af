import type { Command, Redirection, SyntaxNode, Word } from "unbash";
import { BASH } from "./parsers.js";

export type ShellCommand = {
  /** The program, less its folder. Empty for an assignment or a redirection on its own. */
  name: string;
  /** With quotes removed. An expansion such as `$HOME` is left as it is written. */
  args: string[];
  /** The program as it is written, and its arguments. */
  argv: string[];
  /** The variables that it sets, and the files that it redirects into. */
  env: string[];
  writes: string[];
};

/** A word, and whether the shell will leave it as it is. */
type Argument = { value: string; isLiteral: boolean };

const DEEPEST = 16;

/**
 * Every command that a Bash line, or an argv, could run: in lists, pipes, substitutions, `sh -c` and
 * wrappers such as `sudo`. Throws if it does not parse, or if only running it would name a program.
 */
export function commandsIn(line: string | readonly string[], depth = 0): ShellCommand[] {
  if (depth > DEEPEST) throw new Error("the commands are nested too deeply");
  if (typeof line !== "string") {
    if (!Array.isArray(line)) throw new Error("a command must be a line or a list of words");
    const argv = line.map((value) => ({ value: `${value}`, isLiteral: true }));
    return invoked(argv, depth);
  }
  const { parse, forEachChild } = BASH.library;
  const found: ShellCommand[] = [];
  const visit = (node: SyntaxNode): void => {
    const [error] = (node.type === "Script" && node.errors) || [];
    if (error) throw new Error(`the shell line cannot be parsed: ${error.message}`);
    if (node.type === "Command") found.push(...commandsOf(node, depth));
    if (node.type === "Redirected" && writesOf(node.redirects).length > 0)
      found.push({ ...named([]), writes: writesOf(node.redirects) });
    forEachChild(node, visit);
  };
  visit(parse(line));
  return found;
}

function commandsOf({ name, args, prefix, redirects }: Command, depth: number): ShellCommand[] {
  const argv = [name ?? [], args].flat().map((word) => ({
    value: word.type === "Word" ? word.value : word.text,
    isLiteral: word.type === "Word" && isLiteral(word),
  }));
  const [own = named([]), ...inner] = invoked(argv, depth);
  const env = prefix.flatMap((item) => (item.type === "Assignment" ? item.name : []));
  return [{ ...own, env: [...env, ...own.env], writes: writesOf(redirects) }, ...inner];
}

function isLiteral({ parts = [] }: Pick<Word, "parts">): boolean {
  return parts.every((part) =>
    part.type === "DoubleQuoted"
      ? isLiteral(part)
      : ["Literal", "SingleQuoted", "AnsiCQuoted"].includes(part.type),
  );
}

function writesOf(redirects: readonly Redirection[]): string[] {
  return redirects.flatMap((redirect) => {
    if (redirect.type !== "Redirect" || !redirect.operator.includes(">")) return [];
    const target = redirect.target?.value ?? "";
    return redirect.operator === ">&" && /^(\d+|-)$/.test(target) ? [] : target;
  });
}

function named(argv: string[]): ShellCommand {
  const [program = "", ...args] = argv;
  return { name: program.replace(/^.*\//s, ""), args, argv, env: [], writes: [] };
}

/** Programs that run the rest of their arguments, and their options that take a value. */
const WRAPPERS = new Map(
  Object.entries({
    sudo: /^(-[A-Za-z]*[CDghpRrTtUu]|--(user|group|chdir|host|prompt))$/,
    doas: /^-[uC]$/,
    env: /^(-[i0v]*[uC]|--(unset|chdir))$/,
    xargs: /^(-[0rtpx]*[adEILnPs]|--(arg-file|delimiter|max-args|max-procs|max-chars))$/,
    timeout: /^(-[sk]|--(signal|kill-after))$/,
    nice: /^(-n|--adjustment)$/,
    ionice: /^-[cnp]$/,
    stdbuf: /^-[ioe]$/,
    time: /^-[fo]$/,
    exec: /^-a$/,
    ...Object.fromEntries(
      ["nohup", "setsid", "command", "builtin", "busybox"].map((n) => [n, /^$/]),
    ),
  }),
);

const SHELLS = /^(ba|da|z|k|a)?sh$|^su$/;

/** The command that `argv` is, and those that it goes on to run. */
function invoked(argv: Argument[], depth: number): ShellCommand[] {
  const [program, ...args] = argv;
  if (!program) return [];
  if (depth > DEEPEST) throw new Error("the commands are nested too deeply");
  const own = named([textOf([program]), ...args.map(({ value }) => value)]);
  const asScript = (words: Argument[]): ShellCommand[] => commandsIn(textOf(words), depth + 1);
  if (own.name === "eval") return [own, ...asScript(args)];
  if (own.name === "trap") return [own, ...asScript(args.slice(0, 1))];
  if (SHELLS.test(own.name)) {
    const joined = args.find(({ value }) => value.startsWith("--command="));
    if (joined)
      return [own, ...asScript([{ ...joined, value: joined.value.replace(/^.*?=/, "") }])];
    const flag = own.args.findIndex((arg) => /^(-[A-Za-z]*c[A-Za-z]*|--command)$/.test(arg));
    const rest = flag === -1 ? [] : withoutOptions(args.slice(flag), /^[-+]\w*[oO]$/);
    return [own, ...asScript(rest.slice(0, 1))];
  }
  if (own.name === "find") {
    const inner = own.args.flatMap((arg, at) => {
      if (!/^-(exec|ok)(dir)?$/.test(arg)) return [];
      const end = own.args.findIndex((word, index) => index > at && /^[;+]$/.test(word));
      return invoked(args.slice(at + 1, end === -1 ? undefined : end), depth + 1);
    });
    return [own, ...inner];
  }
  const takesValue = WRAPPERS.get(own.name);
  const onlyLooks = own.name === "command" && /^-[vV]$/.test(`${own.args[0]}`);
  if (!takesValue || onlyLooks) return [own];
  if (own.name === "env" && own.args.some((arg) => /^(-[i0v]*S|--split-string)/.test(arg)))
    throw new Error("env -S hides the program that it runs");
  const rest = withoutOptions(args, takesValue);
  own.env = own.args
    .slice(0, args.length - rest.length)
    .flatMap((arg) => /^\w+(?==)/.exec(arg) ?? []);
  return [own, ...invoked(own.name === "timeout" ? rest.slice(1) : rest, depth + 1)];
}

function withoutOptions(args: Argument[], takesValue: RegExp): Argument[] {
  let at = 0;
  for (let arg = args[0]; arg && /^[-+]|^\w+=/.test(arg.value); arg = args[at])
    at += takesValue.test(arg.value) ? 2 : 1;
  return args.slice(at);
}

function textOf(words: Argument[]): string {
  const unknown = words.find((word) => !word.isLiteral);
  if (unknown)
    throw new Error(`what ${unknown.value} runs is not known until the shell expands it`);
  return words.map(({ value }) => value).join(" ");
}
