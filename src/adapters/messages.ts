import { type GuestRun, unlessEnded } from "../guest/guest-run.js";

/** How a framework writes a message. */
export interface MessageForm<Message> {
  /** The text of a user's message. Undefined for any other, and for one with no text. */
  userText(message: Message): string | undefined;
  withText(message: Message, text: string): Message;
  /** Whether it is a model's words or a tool's result. */
  isFromRun(message: Message): boolean;
}

/** A conversation as the model may see it. The framework's own copy is left as it is. Throws `RunEnded`. */
export async function guarded<Message>(
  run: GuestRun,
  messages: Message[],
  form: MessageForm<Message>,
): Promise<Message[]> {
  const places: number[] = [];
  const texts: string[] = [];
  for (let place = 0; place < messages.length; place++) {
    const text = form.userText(messages[place] as Message);
    if (text === undefined) continue;
    places.push(place);
    texts.push(text);
  }
  const isLastNew = messages.findLastIndex(form.isFromRun) < (places.at(-1) ?? -1);
  const shown = unlessEnded(await run.hear(texts, isLastNew));
  let result = messages;
  for (const [index, place] of places.entries()) {
    if (shown[index] === texts[index]) continue;
    if (result === messages) result = [...messages];
    result[place] = form.withText(messages[place] as Message, `${shown[index]}`);
  }
  return result;
}

/** The text among a message's parts, which most frameworks write as `{ type, text }`. */
export function textIn(parts: readonly object[], type: string, joint = "\n"): string | undefined {
  let text: string | undefined;
  for (const part of parts as readonly { type?: string; text?: string }[])
    if (part.type === type) text = (text === undefined ? "" : text + joint) + (part.text ?? "");
  return text;
}

/** `parts` with `replacement` where the first that `isReplaced` was, and none of the others. */
export function replacing<Part>(
  parts: readonly Part[],
  isReplaced: (part: NoInfer<Part>) => boolean,
  replacement: NoInfer<Part>,
): Part[] {
  const kept = parts.filter((part) => !isReplaced(part));
  return kept.toSpliced(Math.max(0, parts.findIndex(isReplaced)), 0, replacement);
}
