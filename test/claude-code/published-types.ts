// This compiles only while what Reins reads and writes fits Claude Code's published types.
import type * as Published from "@anthropic-ai/claude-agent-sdk";
import type {
  HookEntry,
  HookEvent,
  HookOutput,
  HookSettings,
  InputOf,
} from "../../src/adapters/claude-code/protocol.js";

type Sent<Event> = Extract<Published.HookInput, { hook_event_name: Event }>;
type Taken<Event> = Extract<
  Published.SyncHookJSONOutput["hookSpecificOutput"],
  { hookEventName: Event }
>;
type Written<Event> = Extract<HookOutput["hookSpecificOutput"], { hookEventName: Event }>;
type Entry = NonNullable<Published.Settings["hooks"]>[string][number]["hooks"][number];

/** Assignment alone would let a misspelt optional field through. */
type Unknown<Ours, Theirs> = [Ours] extends [never] ? never : Exclude<keyof Ours, keyof Theirs>;
type None<Keys extends never> = Keys;

export const inputs = (
  sent: { [Event in HookEvent]: Sent<Event> },
): { [Event in HookEvent]: InputOf<Event> } => sent;
export const output = (ours: HookOutput): Published.SyncHookJSONOutput => ours;
export const settings = (ours: HookSettings): Published.Settings => ours;

export type NoUnknownFields = [
  None<{ [Event in HookEvent]: Unknown<InputOf<Event>, Sent<Event>> }[HookEvent]>,
  None<{ [Event in HookEvent]: Unknown<Written<Event>, Taken<Event>> }[HookEvent]>,
  None<Unknown<HookOutput, Published.SyncHookJSONOutput>>,
  None<
    {
      [Type in HookEntry["type"]]: Unknown<HookEntry & { type: Type }, Entry & { type: Type }>;
    }[HookEntry["type"]]
  >,
];

// @ts-expect-error The check has to be able to fail.
export type Misspelt = None<Unknown<{ updatedInputs?: object }, Taken<"PreToolUse">>>;
