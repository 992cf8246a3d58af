import { visible } from "../base/words.js";
import { type Log, type LogEntry, logTo } from "../plane/log.js";
import { oneLine } from "./terminal.js";

export type LogFormat = "text" | "json";

/** For a command that stays up. As text, `isQuiet` leaves out what is only news. */
export function processLog(
  format: LogFormat,
  { isQuiet = false } = {},
): { write(entry: LogEntry): void; log: Log } {
  const write = (entry: LogEntry): void => {
    if (format === "json") process.stderr.write(`${visible(JSON.stringify(entry))}\n`);
    else if (entry.level !== "info" || !isQuiet || !entry.runId)
      process.stderr.write(`${entry.time} ${oneLine(entry.message)}\n`);
  };
  const log = logTo(write);
  if (format === "json")
    process.removeAllListeners("warning").on("warning", ({ message }) => log(message));
  return { write, log };
}
