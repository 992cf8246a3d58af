import { once } from "node:events";
import { messageOf } from "../base/errors.js";
import { maskSecrets } from "../base/secrets.js";
import { type Invocation, modelFromEnvironment, untilSignalled, wholeFlag } from "./invocation.js";
import { oneLine } from "./terminal.js";

interface ServeFlags {
  port?: string;
  host?: string;
  origin?: string[];
  webhook?: string;
  rateLimit?: string;
  bodyLimit?: string;
  grace?: string;
  model?: string;
  baseUrl?: string;
}

export async function serve(
  invocation: Invocation,
  agents: string[],
  flags: ServeFlags,
): Promise<number> {
  const { terminal } = invocation;
  const log = (line: string): void =>
    void process.stderr.write(`${new Date().toISOString()} ${oneLine(line)}\n`);
  // Until the server is up, a signal is only noted.
  const stopped = once(untilSignalled(), "abort");
  const { model, baseUrl } = modelFromEnvironment();
  const server = await (await import("../server/index.js")).serve({
    agents,
    db: invocation.location,
    port: wholeFlag("--port", flags.port),
    host: flags.host,
    origins: flags.origin,
    webhook: flags.webhook === undefined ? undefined : { url: flags.webhook },
    rateLimit: wholeFlag("--rate-limit", flags.rateLimit),
    bodyLimit: wholeFlag("--body-limit", flags.bodyLimit),
    grace: flags.grace,
    model: flags.model ?? model,
    baseUrl: flags.baseUrl ?? baseUrl,
    log,
  });
  // Hosted tools run in this process, and what one leaves behind must not end it.
  process.on("uncaughtException", (error) =>
    log(`An error outside any call: ${maskSecrets(messageOf(error))}`),
  );
  const { url, adminKey } = server;
  // Output that is not a terminal may be a log, where a way to sign in does not belong.
  const signInLink = adminKey || terminal.stream.isTTY ? await server.signInLink() : undefined;
  terminal.result({ url, adminKey, signInLink });
  terminal.say(`Reins is at ${url}`, "green");
  if (adminKey) terminal.say(`The admin key, shown only this once: ${adminKey}`);
  terminal.say(
    signInLink
      ? `Sign in, within 15 minutes: ${signInLink}`
      : `For a sign-in link: ${invocation.command("keys", "link", "--url", url)}`,
  );
  await stopped;
  log("Shutting down.");
  await server.close();
  return 0;
}
