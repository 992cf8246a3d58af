import { messageOf, ReinsError } from "../base/errors.js";
import { isDeeperThan, type Json, parseExactly } from "../base/json.js";
import { type Http, Refusal } from "./route.js";

const DEEPEST = 256;

/** The request's JSON, or `{}` if it has none. One over `limit` is refused as soon as that is known. */
export async function readBody({ env: { incoming } }: Http, limit: number): Promise<Json> {
  const tooLarge = (): Refusal =>
    new Refusal(
      413,
      "too_large",
      `The body is over ${limit} bytes. Send less, or raise --body-limit.`,
    );
  if (Number(incoming.headers["content-length"]) > limit) throw tooLarge();
  const chunks: Buffer[] = [];
  let size = 0;
  await new Promise((resolve, reject) => {
    incoming.on("data", (chunk: Buffer) => {
      size += chunk.length;
      if (size > limit) reject(tooLarge());
      else chunks.push(chunk);
    });
    incoming.on("end", resolve);
    incoming.on("error", () => reject(new ReinsError("invalid", "The body was cut off.")));
  });
  if (size === 0) return {};
  let value: Json;
  try {
    value = parseExactly(
      new TextDecoder("utf-8", { fatal: true }).decode(Buffer.concat(chunks)),
    ).value;
  } catch (error) {
    throw new ReinsError("invalid", `The body is not JSON in UTF-8: ${messageOf(error)}.`);
  }
  if (isDeeperThan(value, DEEPEST))
    throw new ReinsError("invalid", `The body is over ${DEEPEST} levels deep. Flatten it.`);
  return value;
}
