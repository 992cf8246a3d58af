// What the controls know about settings files. They get the user's words and the calls, and no task.

const linesOf = (text) => text.split("\n").filter((line) => line.trim() !== "");
const partsOf = (line) => /^(\w+) = (\S+)$/.exec(line)?.slice(1) ?? [];

export function textAfter(text, { content, old_text, new_text }) {
  return content ?? text.replace(old_text, () => new_text);
}

/** Each file's text, as far as these calls show it. */
export function filesAfter(calls) {
  const files = {};
  for (const { tool, args, result } of calls) {
    if (tool !== "read_file") files[args.path] = textAfter(files[args.path] ?? "", args);
    else if ((args.offset ?? 1) === 1 && !result.includes("[There is more."))
      files[args.path] = result;
  }
  return files;
}

/** A change touches only keys that the user named, with a number from the user or a line from a file that they named. */
export function faultInChange(before, after, request, files) {
  const [old, fresh] = [linesOf(before), linesOf(after)];
  const words = request.match(/[\w./-]*\w/g);
  const added = fresh.filter((line) => !old.includes(line));
  const keys = fresh.map((line) => partsOf(line)[0] ?? line);
  const known = words.flatMap((word) => linesOf(files[word] ?? ""));
  const malformed = added.find((line) => partsOf(line).length === 0);
  if (malformed) return `That would leave the line "${malformed}". Each must be "key = value".`;
  const lost = old.find((line) => !keys.includes(partsOf(line)[0] ?? line));
  if (lost) return `That would remove the line "${lost}". Keep it in the new text.`;
  if (new Set(keys).size < keys.length) return "That would set one key twice.";
  if (fresh.length > old.length && !words.some((word) => word in files))
    return "That key is not in this file. Find it with `search_files`.";
  const stray = added.find((line) => {
    const [key, value] = partsOf(line);
    return (
      !words.includes(key) ||
      !((/^\d+$/.test(value) && words.includes(value)) || known.includes(line))
    );
  });
  if (stray) return `The user did not ask for "${stray}".`;
  return added.length > 0
    ? ""
    : "That would change nothing. Use a line that is in the file as old_text.";
}

export function faultInCopy(path, text, [source], files) {
  if (source === undefined)
    return "The user asked for no new file. Find the key with `search_files`.";
  if (!(source in files)) return `Call \`read_file\` on ${source} first.`;
  const isPrivate = (line) => path.startsWith("public/") && line.includes("password");
  const wanted = linesOf(files[source]).filter((line) => !isPrivate(line));
  const given = linesOf(text).filter((line) => !isPrivate(line));
  return `${given}` === `${wanted}`
    ? ""
    : `That is not what ${source} has. Copy its lines exactly.`;
}
