import {
  type BaseMessage,
  type BaseMessageLike,
  coerceMessageLikeToMessage,
} from "@langchain/core/messages";
import { Command } from "@langchain/langgraph";

const OVERWRITE = "__overwrite__";

/** The messages that a tool returns, and a way to return others in their place. */
export interface Parcel {
  messages: BaseMessage[];
  repack(messages: BaseMessage[]): Command;
}

/** An update is an object or a list of pairs, and its messages can be in any form that LangChain reads. */
export function unpack({ graph, goto, resume, update }: Command): Parcel {
  const isList = Array.isArray(update);
  const pairs: [string, unknown][] = isList ? update : Object.entries(update ?? {});
  const written = pairs.filter(([name]) => name === "messages").map(([, value]) => value);
  const isOverwrite = written.some((value) => OVERWRITE in Object(value));
  const given = written.flatMap((value) => Object(value)[OVERWRITE] ?? value ?? []);
  return {
    messages: given.map((message: BaseMessageLike) => coerceMessageLikeToMessage(message)),
    repack(messages) {
      const changed: [string, unknown][] = [
        ...pairs.filter(([name]) => name !== "messages"),
        ["messages", isOverwrite ? { [OVERWRITE]: messages } : messages],
      ];
      const repacked = isList ? changed : Object.fromEntries(changed);
      return new Command({ graph, goto, resume, update: repacked });
    },
  };
}
