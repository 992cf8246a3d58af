import { createReadStream } from "node:fs";
import { JSONParser } from "@streamparser/json";
import { invalid, messageOf, ReinsError } from "../base/errors.js";
import { isObject, type Json, type JsonObject, valueAt } from "../base/json.js";
import { whyUnreadable } from "../base/source.js";
import { sentence } from "../base/words.js";

/** The transcripts in a JSON array or in JSON Lines, one at a time, however large the file. */
export async function* transcriptsIn(file: string, key: string): AsyncGenerator<Json> {
  const ready: Json[] = [];
  let parser: JSONParser | undefined;
  let line = 1;
  const decoder = new TextDecoder("utf-8", { fatal: true });
  try {
    for await (const bytes of createReadStream(file)) {
      for (const text of decoder.decode(bytes, { stream: true }).split(/(?<=\n)/)) {
        if (!parser && text.trim())
          parser = parserFor(text.trimStart(), key, (found) => ready.push(found));
        parser?.write(text);
        if (text.endsWith("\n")) line++;
      }
      yield* ready.splice(0);
    }
    if (parser && !parser.isEnded) parser.end();
  } catch (error) {
    if (!parser || Object(error).code)
      throw new ReinsError("invalid", `Cannot read ${file}: ${whyUnreadable(error)}`);
    // The parser's positions count from a chunk, and its states mean nothing to a reader.
    const said = messageOf(error).replace(/ (at chunk position|in state) .*/s, "");
    const cause = sentence(/ ended in /.test(said) ? "it breaks off" : said);
    const message = `This is not valid JSON: ${cause} Mend it, or check that the file is whole.`;
    throw invalid([{ file, line, message }]);
  }
}

/** A list at the top holds either transcripts, or the messages of one. */
function parserFor(
  start: string,
  messagesKey: string,
  onTranscript: (transcript: Json) => void,
): JSONParser {
  const paths = start.startsWith("[") ? ["$", "$.*"] : ["$"];
  const parser = new JSONParser({ separator: "", keepStack: false, paths });
  const messages: Json[] = [];
  let holdsTranscripts = false;
  const isMessage = (value: unknown): value is JsonObject =>
    isObject(value) && "role" in value && valueAt(value, messagesKey.split(".")) === undefined;
  parser.onValue = ({ value, key }) => {
    if (typeof key === "string") throw new Error("lists and objects are mixed at the top");
    if (key === undefined && paths.length > 1) {
      if (messages.length > 0 || !holdsTranscripts) onTranscript(messages.splice(0));
      holdsTranscripts = false;
    } else if (key !== undefined && isMessage(value)) messages.push(value);
    else {
      holdsTranscripts = true;
      onTranscript(value as Json);
    }
  };
  return parser;
}
