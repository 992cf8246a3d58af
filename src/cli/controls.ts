import { existsSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { createTwoFilesPatch } from "diff";
import writeFileAtomic from "write-file-atomic";
import { ReinsError } from "../base/errors.js";
import { digestOf } from "../base/json.js";
import { parseSource } from "../base/source.js";
import { count } from "../base/words.js";
import { reachOf } from "../controls/attachment.js";
import type { ControlView } from "../server/routes/controls.js";
import type { Holder } from "../server/routes/sessions.js";
import { type Admin, adminOf } from "./admin.js";
import { isFolder, type LocalControl, Lock, localControls } from "./control-files.js";
import type { Invocation } from "./invocation.js";

/** One name, on both sides. */
interface Pair {
  name: string;
  local: LocalControl | undefined;
  server: ControlView | undefined;
  /** Which side has moved since they last agreed. */
  changed: "neither" | "local" | "server" | "both";
}

/** Layout and comments make no difference to what a control does, so they make no conflict. */
function meaningOf(side: { text: string } | undefined): string | undefined {
  return side && digestOf(parseSource(side.text.replaceAll("\r\n", "\n"), "").value);
}

async function serverIdOf(admin: Admin): Promise<string> {
  return (await admin<Holder>("GET /v1/me")).serverId;
}

async function compare(admin: Admin, path: string): Promise<{ pairs: Pair[]; lock: Lock }> {
  const locals = await localControls(path);
  const lock = new Lock(path, await serverIdOf(admin));
  const served = new Map(
    (await admin<ControlView[]>("GET /v1/controls")).map((one) => [one.name, one]),
  );
  // One file speaks only for its own controls.
  const names = isFolder(path)
    ? [...locals.keys(), ...served.keys(), ...lock.keys()]
    : locals.keys();
  const pairs = [...new Set(names)].sort().map((name): Pair => {
    const [local, server] = [locals.get(name), served.get(name)];
    const [ours, theirs, agreed] = [meaningOf(local), meaningOf(server), lock.get(name)];
    const changed =
      ours === theirs
        ? "neither"
        : theirs === agreed
          ? "local"
          : ours === agreed
            ? "server"
            : "both";
    return { name, local, server, changed };
  });
  return { pairs, lock };
}

function agree(lock: Lock, name: string, side: { text: string } | undefined): void {
  const meaning = meaningOf(side);
  if (meaning === undefined) lock.delete(name);
  else lock.set(name, meaning);
}

function checkExists(path: string): void {
  if (!existsSync(path))
    throw new ReinsError(
      "invalid",
      `There is no ${path}. Name a controls file, or a folder of them.`,
    );
}

function conflictOver(pairs: Pair[], mend: string): ReinsError {
  const lines = pairs.map(({ name, server }) =>
    server
      ? `"${name}" has changed here, and on the server (version ${server.version}, by ${server.author}).`
      : `"${name}" has changed here, and was deleted on the server.`,
  );
  return new ReinsError("conflict", `${lines.join("\n")}\nNothing was changed. ${mend}`);
}

const namesOf = (pairs: Pair[]): string[] => pairs.map(({ name }) => name);

function report(
  { terminal }: Invocation,
  lists: Record<string, Pair[]>,
  labels: Record<string, string>,
): number {
  const result = Object.entries(lists).map(([key, pairs]) => [key, namesOf(pairs)] as const);
  terminal.result(Object.fromEntries(result), () => {
    for (const [key, names] of result)
      if (names.length > 0) terminal.say(`${labels[key]}: ${names.join(", ")}`);
    if (result.every(([, names]) => names.length === 0)) terminal.say("Nothing to do.");
  });
  return 0;
}

export async function list(invocation: Invocation): Promise<number> {
  const { terminal } = invocation;
  const controls = await (await adminOf(invocation))<ControlView[]>("GET /v1/controls");
  terminal.result(controls, () =>
    terminal.table(
      ["CONTROL", "VERB", "MODE", "ATTACHED TO", "VERSION", "BY"],
      controls.map((one) => [
        one.name,
        one.verb,
        one.mode,
        reachOf(one.attach),
        `${one.version}`,
        one.author,
      ]),
    ),
  );
  return 0;
}

export async function push(
  invocation: Invocation,
  path = "controls",
  flags: { force?: boolean; prune?: boolean; note?: string },
): Promise<number> {
  checkExists(path);
  if (flags.prune && !isFolder(path))
    throw new ReinsError(
      "invalid",
      "--prune deletes what a folder no longer has. Name the folder.",
    );
  const admin = await adminOf(invocation, { create: true });
  const { pairs, lock } = await compare(admin, path);
  const isWanted = ({ changed, local, name }: Pair): boolean =>
    changed === "local" ||
    changed === "both" ||
    (changed === "server" && flags.force === true && (local !== undefined || lock.has(name)));
  const isReworded = ({ changed, local, server }: Pair): boolean =>
    changed === "neither" && local?.isWholeFile === true && local.text !== server?.text;
  const saved = pairs.filter((pair) => pair.local && (isWanted(pair) || isReworded(pair)));
  const gone = pairs.filter((pair) => !pair.local && isWanted(pair));
  const deleted = flags.prune ? gone : [];
  const clashes = [...saved, ...deleted].filter(({ changed }) => changed === "both");
  if (clashes.length > 0 && !flags.force)
    throw conflictOver(
      clashes,
      'See "reins controls diff". To overwrite the server\'s, add --force.',
    );

  const save = saved.map(({ local, server }) => ({
    text: local?.text,
    base: server?.version ?? 0,
  }));
  const remove = deleted.map(({ name, server }) => ({ name, base: server?.version }));
  await admin("POST /v1/controls", { body: { save, remove, note: flags.note } });
  for (const pair of pairs)
    if (pair.changed === "neither" || saved.includes(pair) || deleted.includes(pair))
      agree(lock, pair.name, pair.local);
  lock.save(await serverIdOf(admin));
  const behind = pairs.filter((pair) => pair.changed === "server" && !saved.includes(pair));
  return report(
    invocation,
    { saved, deleted, kept: flags.prune ? [] : gone, behind },
    {
      saved: "Saved",
      deleted: "Deleted",
      kept: "Gone from here, and kept on the server without --prune",
      behind: "Newer on the server, so pull them",
    },
  );
}

export async function pull(
  invocation: Invocation,
  path = "controls",
  flags: { force?: boolean },
): Promise<number> {
  if (!isFolder(path))
    throw new ReinsError("invalid", "A pull writes a file for each control. Name a folder.");
  const admin = await adminOf(invocation);
  const { pairs, lock } = await compare(admin, path);
  const isWanted = ({ changed, server, name }: Pair): boolean =>
    changed === "server" ||
    changed === "both" ||
    (changed === "local" && flags.force === true && (server !== undefined || lock.has(name)));
  const taken = pairs.filter(isWanted);
  const clashes = taken.filter(({ changed }) => changed === "both");
  if (clashes.length > 0 && !flags.force)
    throw conflictOver(clashes, 'See "reins controls diff". To overwrite your own, add --force.');
  const fileOf = ({ name, local }: Pair): string => local?.file ?? join(path, `${name}.yaml`);
  const shared = taken.find((pair) =>
    pair.local ? !pair.local.isWholeFile : existsSync(fileOf(pair)),
  );
  if (shared) {
    const cause = `"${shared.name}" belongs in ${fileOf(shared)}, which holds more than that control.`;
    const mend =
      'Make the change that "reins controls diff" shows, or move that file away and pull again.';
    throw new ReinsError("conflict", `${cause} Nothing was changed. ${mend}`);
  }

  mkdirSync(path, { recursive: true });
  for (const pair of taken) {
    if (pair.server) writeFileAtomic.sync(fileOf(pair), pair.server.text);
    else rmSync(fileOf(pair));
  }
  for (const pair of pairs)
    if (pair.changed === "neither" || taken.includes(pair)) agree(lock, pair.name, pair.server);
  lock.save(await serverIdOf(admin));
  return report(
    invocation,
    {
      written: taken.filter(({ server }) => server),
      deleted: taken.filter(({ server }) => !server),
      ahead: pairs.filter((pair) => pair.changed === "local" && !taken.includes(pair)),
    },
    { written: "Written", deleted: "Deleted", ahead: "Newer here, so push them" },
  );
}

export async function diff(invocation: Invocation, path = "controls"): Promise<number> {
  const { terminal } = invocation;
  checkExists(path);
  const { pairs } = await compare(await adminOf(invocation), path);
  const differences = pairs
    .filter(({ changed }) => changed !== "neither")
    .map(({ name, local, server, changed }) => {
      const labels = [
        `server: ${server ? `version ${server.version}` : "none"}`,
        local?.file ?? "none here",
      ] as const;
      return {
        name,
        changed,
        diff: createTwoFilesPatch(...labels, server?.text ?? "", local?.text ?? ""),
      };
    });
  const where = { local: "here", server: "on the server", both: "on both sides", neither: "" };
  terminal.result(differences, () => {
    for (const { name, changed, diff } of differences) {
      terminal.say(`${name}, changed ${where[changed]}`, "bold");
      for (const line of diff.split("\n").slice(1))
        terminal.say(
          line,
          line.startsWith("+") ? "green" : line.startsWith("-") ? "red" : undefined,
        );
    }
    terminal.say(`${differences.length} of ${count(pairs.length, "control")} differ.`);
  });
  return differences.length > 0 ? 1 : 0;
}
