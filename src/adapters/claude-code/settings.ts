import { z } from "zod";
import { HOOK_EVENTS, type HookEntry, type HookEvent, type HookSettings } from "./protocol.js";

export const HOOK_PATH = "/v1/hooks/claude-code";

/** How Claude Code reaches Reins: a shell command, or a server's URL. */
export type Way = { command: string } | { url: string };

/** Keys that Reins does not know are kept as they are. */
export const settingsShape = z.looseObject({
  hooks: z
    .record(
      z.string(),
      z.array(z.looseObject({ hooks: z.array(z.record(z.string(), z.unknown())) })),
    )
    .optional(),
});
type Settings = z.output<typeof settingsShape>;

export function settingsFor(way: Way): HookSettings {
  const hooks = HOOK_EVENTS.map((event) => [event, [{ hooks: [entryFor(way, event)] }]]);
  return { hooks: Object.fromEntries(hooks) };
}

function entryFor(way: Way, event: HookEvent): HookEntry {
  // Stop runs the done checks. To block it for a hook that cannot start would only loop.
  const isStop = event === "Stop";
  const limits = isStop ? { timeout: 1800 } : ({ timeout: 600, onFailure: "block" } as const);
  if ("url" in way) {
    const headers = { Authorization: "Bearer $REINS_API_KEY" };
    return { type: "http", url: way.url, headers, allowedEnvVars: ["REINS_API_KEY"], ...limits };
  }
  // Versions that do not know `onFailure` block on this exit code alone.
  return { type: "command", command: isStop ? way.command : `${way.command} || exit 2`, ...limits };
}

/** `settings` with Reins' hooks in place of any that it had, and all else as it was. */
export function merged(settings: Settings, way: Way): Settings {
  const isOurs = ({ command, url }: Record<string, unknown>): boolean =>
    /reins.* hook claude-code /s.test(`${command}`) ||
    /bin\.js'? hook claude-code /.test(`${command}`) ||
    `${url}`.includes(HOOK_PATH);
  const hooks = { ...settings.hooks };
  for (const [event, groups] of Object.entries(settingsFor(way).hooks)) {
    const others = (hooks[event] ?? []).flatMap((group) => {
      const kept = group.hooks.filter((entry) => !isOurs(entry));
      return kept.length === 0 && group.hooks.length > 0 ? [] : { ...group, hooks: kept };
    });
    hooks[event] = [...others, ...groups];
  }
  return { ...settings, hooks };
}
