import {
  type CallToolResult,
  Client,
  type ClientOptions,
  ProtocolError,
  SdkHttpError,
  StreamableHTTPClientTransport,
  type Tool,
} from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { LONGEST_TIMER } from "../base/deadline.js";
import { messageOf } from "../base/errors.js";
import { OutcomeUnknown } from "../gate/traits.js";
import type { McpSettings } from "./mcp.js";

export const LARGEST_MESSAGE = 128 * 1024 * 1024;

/** For a caller that wants more of a server than its tools. */
interface Extras {
  options?: ClientOptions;
  prepare?(client: Client): void;
  onConnect?(client: Client): void;
  onLog?(text: string): void;
}

/** One MCP server, of either generation of the protocol. A lost connection is made again on use. */
export class McpConnection {
  readonly #settings: McpSettings;
  readonly #extras: Extras;
  #client: Promise<Client> | undefined;

  constructor(settings: McpSettings, extras: Extras = {}) {
    this.#extras = extras;
    this.#settings = settings;
  }

  async list(): Promise<Tool[]> {
    return (await (await this.connected()).listTools()).tools;
  }

  async call(
    tool: Tool,
    args: Record<string, unknown>,
    signal: AbortSignal,
  ): Promise<CallToolResult> {
    const client = await this.connected();
    try {
      // The loop has its own deadline. A result that breaks the server's schema has still landed.
      const toolDefinition = { ...tool, outputSchema: undefined };
      const options = { signal, timeout: LONGEST_TIMER, toolDefinition };
      return await client.callTool({ name: tool.name, arguments: args }, options);
    } catch (error) {
      if (signal.aborted || error instanceof ProtocolError) throw error;
      await this.close();
      const isTurnedAway = error instanceof SdkHttpError && error.status < 500;
      throw isTurnedAway ? error : new OutcomeUnknown(messageOf(error));
    }
  }

  async close(): Promise<void> {
    const client = this.#client;
    this.#client = undefined;
    await (await client?.catch(() => undefined))?.close();
  }

  connected(): Promise<Client> {
    if (this.#client) return this.#client;
    const forget = (): void => {
      if (this.#client === connecting) this.#client = undefined;
    };
    const connecting = this.#connect(forget);
    connecting.catch(forget);
    this.#client = connecting;
    return connecting;
  }

  async #connect(onClose: () => void): Promise<Client> {
    const { command = "", args, env, cwd, url, headers } = this.#settings;
    const { options, prepare, onConnect, onLog } = this.#extras;
    const stdio = { command, args, env, cwd, maxBufferSize: LARGEST_MESSAGE };
    const transport = url
      ? new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } })
      : new StdioClientTransport({ ...stdio, stderr: "pipe" });
    // What a server logs is no text for the terminal, but it explains a failure to start.
    let logged = "";
    if (transport instanceof StdioClientTransport) {
      transport.stderr?.on("data", (chunk) => {
        logged = `${logged}${chunk}`.slice(-1000);
        onLog?.(`${chunk}`);
      });
    }
    const versionNegotiation = { mode: "auto", probe: { timeoutMs: 10_000 } } as const;
    const client = new Client({ name: "reins", version: "1" }, { ...options, versionNegotiation });
    prepare?.(client);
    try {
      await client.connect(transport);
    } catch (error) {
      await transport.close();
      throw new Error(`${messageOf(error)}\n${logged}`.trim());
    }
    client.onclose = onClose;
    onConnect?.(client);
    return client;
  }
}
