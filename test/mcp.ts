import { join } from "node:path";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { expect, onTestFinished, vi } from "vitest";
import { BIN, folder, ROOT, reins } from "./support.js";

export const FILESYSTEM = join(
  ROOT,
  "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js",
);
export const SHOP = join(ROOT, "test/shop-server.mjs");
export const GATEWAY_KEY = "the-key-of-this-gateway";

export const textIn = ({ content }) => content.map(({ text }) => text).join("\n");

async function connect(transport, { era = "legacy", prepare, ...options }) {
  const versionNegotiation = era === "modern" ? { mode: { pin: "2026-07-28" } } : undefined;
  const client = new Client({ name: "test", version: "1" }, { versionNegotiation, ...options });
  prepare?.(client);
  await client.connect(transport);
  onTestFinished(() => client.close());
  expect(client.getProtocolEra()).toBe(era);
  return client;
}

/** The official client on `reins mcp ARGS`, over stdio. `logged()` is what the gateway has said. */
export async function throughGateway(args, { cwd = folder(), env, ...options } = {}) {
  const command = { command: process.execPath, args: [BIN, "mcp", ...args], cwd, env };
  const transport = new StdioClientTransport({ ...command, stderr: "pipe" });
  let logged = "";
  transport.stderr.on("data", (chunk) => {
    logged += chunk;
  });
  return { client: await connect(transport, options), logged: () => logged };
}

/** `reins mcp ARGS` on HTTP. `client(options)` connects to it. */
export async function httpGateway(args, { cwd = folder() } = {}) {
  const running = reins(["mcp", "--json", "--port", "0", ...args], {
    cwd,
    env: { REINS_MCP_KEY: GATEWAY_KEY },
  });
  const { url } = await vi.waitFor(() => JSON.parse(running.output.stdout), 30_000);
  const client = ({ headers, ...options } = {}) => {
    const requestInit = { headers: { authorization: `Bearer ${GATEWAY_KEY}`, ...headers } };
    return connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }), options);
  };
  return { url, client, running };
}
