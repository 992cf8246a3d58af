import { once, setMaxListeners } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { getRequestListener } from "@hono/node-server";
import { z } from "zod";
import type { Agent } from "../agent/agent.js";
import type { Blueprint } from "../agent/draft.js";
import { type ModelChoice, readAgentFile } from "../agent/file.js";
import { blueprints } from "../agent/sub-agents.js";
import { within } from "../base/deadline.js";
import type { Duration } from "../base/duration.js";
import { messageOf, ReinsError } from "../base/errors.js";
import { isServerUrl } from "../base/paths.js";
import { callable, checked, duration, fields, words } from "../base/shape.js";
import { sentence } from "../base/words.js";
import { ensureAdmin, liveAdmins } from "../plane/keys.js";
import { Plane } from "../plane/plane.js";
import { DEFAULT_PORT } from "../remote/connection.js";
import { defaultLocation, openDatabase } from "../stores/open.js";
import { createApp } from "./app.js";

/** `model` and `baseUrl` take the place of those in the agents' files. */
export interface ServeOptions extends ModelChoice {
  /** Agent files' paths, or agents. Each gets the server's store, and its controls beside its own. */
  agents?: readonly (string | Pick<Agent, "name" | "events">)[];
  /** A SQLite file or a `postgres://` URL. Default: `REINS_DB`, or `.reins/reins.db`. */
  db?: string;
  /** Default: 7346. With 0, any that is free. */
  port?: number;
  /** Default: 127.0.0.1. */
  host?: string;
  /** The addresses at which it is reached by name, such as `https://reins.example.com`. */
  origins?: readonly string[];
  /** Becomes an admin key, unless it has been a key before. Default: `REINS_ADMIN_KEY`. */
  adminKey?: string;
  /** Told of each call that waits for a person. The secret's default is `REINS_WEBHOOK_SECRET`. */
  webhook?: { url: string; secret?: string };
  /** Requests a second for each key. Default: 1,000. */
  rateLimit?: number;
  /** In bytes. Default: 8 MB. */
  bodyLimit?: number;
  /** How long `close` lets calls under way finish. Default: 10s. */
  grace?: Duration;
  /** Default: stderr. */
  log?(line: string): void;
}

export interface Server {
  readonly url: string;
  /** The first admin key, if this start made it. It is kept nowhere else. */
  readonly adminKey: string | undefined;
  /** A link that signs one browser in as the oldest admin key, within 15 minutes. */
  signInLink(): Promise<string>;
  /** Takes no more requests, lets runs finish the action that they are in, and closes the store. */
  close(): Promise<void>;
}

const SHORTEST_KEY = 16;

const originShape = z
  .string()
  .refine((url) => isServerUrl(url) && URL.parse(url)?.pathname === "/", {
    error: "must be a URL with no path, such as https://reins.example.com",
  })
  .transform((url) => new URL(url));

const serveShape = fields({
  agents: z.array(z.unknown()).default([]),
  model: words.optional(),
  baseUrl: words.optional(),
  db: z.string().default(() => defaultLocation()),
  port: z.int().min(0).max(65_535).default(DEFAULT_PORT),
  host: words.default("127.0.0.1"),
  origins: z.array(originShape).default([]),
  adminKey: z.string().optional(),
  webhook: fields({
    url: z.string(),
    secret: z.string().default(() => process.env.REINS_WEBHOOK_SECRET ?? ""),
  }).optional(),
  rateLimit: z.int().min(1).default(1000),
  bodyLimit: z
    .int()
    .min(1024)
    .default(8 * 1024 * 1024),
  grace: duration.default(10_000),
  log: callable<(line: string) => void>().optional(),
});

/** Starts the control plane and its dashboard. Throws, with nothing left open, if it cannot. */
export async function serve(options: ServeOptions = {}): Promise<Server> {
  const settings = checked(serveShape, options, "serve");
  const { db, host, port, origins, webhook, grace, model, baseUrl } = settings;
  const { log = (line) => void process.stderr.write(`${line}\n`) } = settings;
  if (isServerUrl(db)) {
    const mend = "Give --db a SQLite file or a postgres:// URL.";
    throw new ReinsError("invalid", `A server cannot keep its data on another server. ${mend}`);
  }
  const given = adminKeyFor(host, settings.adminKey ?? process.env.REINS_ADMIN_KEY);
  const agents = settings.agents.map((agent) => blueprintOf(agent, { model, baseUrl }));
  const plane = new Plane(openDatabase(db), {
    agents,
    webhook,
    log,
    isOwnUrl: (url) => isOwn(url, settings),
  });
  const closer = new AbortController();
  setMaxListeners(0, closer.signal);
  const app = createApp(plane, { ...settings, closing: closer.signal });
  // Hosted tools share this process, and must keep Node's own Request and Response.
  const server = createServer(getRequestListener(app.fetch, { overrideGlobalObjects: false }));
  const shutDown = async (): Promise<void> => {
    closer.abort();
    const drained = new Promise((resolve) => server.close(resolve));
    const reaper = setInterval(() => server.closeIdleConnections(), 20);
    await Promise.all([plane.host.close(grace), within(grace, undefined, () => drained)]);
    clearInterval(reaper);
    server.closeAllConnections();
    await plane.stop();
    await plane.store.close();
  };
  let closed: Promise<void> | undefined;
  try {
    await plane.catalog.sync();
    for (const { definition } of agents) await plane.host.plan(definition.name);
    await once(server.listen(port, host), "listening").catch((error: unknown) => {
      const cause = sentence(`Cannot listen on ${host}:${port}: ${messageOf(error)}`);
      throw new ReinsError("invalid", `${cause} Choose another --port or --host.`);
    });
    if (plane.catalog.changes.length === 0)
      log(`No server has used ${plane.store.location} before, so it has no controls yet.`);
    // Last, so that a start which fails does not make a key that nobody is shown.
    const adminKey = await ensureAdmin(plane.catalog, given);
    const url = urlOf(server.address() as AddressInfo);
    const home = origins[0]?.origin ?? url;
    plane.start(home);
    return {
      url,
      adminKey,
      async signInLink() {
        const [admin] = liveAdmins(plane.catalog);
        if (!admin) throw new ReinsError("not_found", 'There is no admin key. Run "reins keys".');
        return `${home}/sign-in#${await plane.sessions.begin(admin, "link")}`;
      },
      close: () => {
        closed ??= shutDown();
        return closed;
      },
    };
  } catch (error) {
    await shutDown();
    throw error;
  }
}

function adminKeyFor(host: string, given: string | undefined): string | undefined {
  const key = given?.trim();
  if (!key) return undefined;
  const isLoopback = /^(localhost|127(\.\d+){3}|::1)$/.test(host);
  if (/^[!-~]+$/.test(key) && (isLoopback || key.length >= SHORTEST_KEY)) return key;
  const cause = `REINS_ADMIN_KEY must be printable, with no spaces, and beyond loopback have ${SHORTEST_KEY} characters or more.`;
  throw new ReinsError("invalid", `${cause} Make one with: openssl rand -hex 32`);
}

function isOwn(given: string, { host, port, origins }: z.output<typeof serveShape>): boolean {
  const own = ["localhost", "127.0.0.1", host].map((name) => `http://${name}:${port}`);
  return [...own, ...origins.map(({ origin }) => origin)].includes(`${URL.parse(given)?.origin}`);
}

function blueprintOf(agent: unknown, choice: ModelChoice): Blueprint {
  const blueprint =
    typeof agent === "string" ? readAgentFile(agent, [choice]) : blueprints.get(Object(agent));
  if (blueprint) return blueprint;
  throw new ReinsError("invalid", "serve.agents: Each must be a file's path, or made by agent().");
}

function urlOf({ address, family, port }: AddressInfo): string {
  if (address === "0.0.0.0" || address === "::") return `http://127.0.0.1:${port}`;
  return `http://${family === "IPv6" ? `[${address}]` : address}:${port}`;
}
