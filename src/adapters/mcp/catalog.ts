import type { Tool } from "@modelcontextprotocol/client";
import { canonical, digestOf } from "../../base/json.js";
import { wireName } from "../../context/tool-specs.js";
import type { RegisteredTool } from "../../gate/registry.js";
import { type GuestTool, registered } from "../../guest/tools.js";
import { distinctNames, effectOf, resultOf } from "../../tools/mcp.js";
import { driftOf, type Pins } from "./pins.js";
import type { Upstream } from "./upstream.js";

/** One tool of one server. */
export interface Entry {
  upstream: Upstream;
  definition: Tool;
  /** As the gate knows it. */
  tool: GuestTool & Required<Pick<GuestTool, "mcp">>;
  /** Set while it differs from its pin, and so may be neither offered nor called. */
  drift: string | undefined;
}

/** The tools of every server, by the names that clients know them by. */
export class Catalog {
  readonly upstreams: readonly Upstream[];
  readonly #pins: Pins;
  readonly #listed = new Map<Upstream, Tool[]>();
  #entries = new Map<string, Entry>();
  #builtFrom: object | undefined;
  #refreshing: Promise<unknown> = Promise.resolve();

  constructor(upstreams: readonly Upstream[], pins: Pins) {
    this.upstreams = upstreams;
    this.#pins = pins;
  }

  /** Asks the servers for their tools. A server that has no pins yet is trusted as it is. */
  refresh(): Promise<void> {
    const read = async (upstream: Upstream): Promise<void> => {
      const tools = await upstream.tools();
      if (!this.#pins.of(upstream.name)) this.#pins.accept(upstream.name, tools);
      if (canonical(tools) === canonical(this.#listed.get(upstream))) return;
      this.#listed.set(upstream, tools);
      this.#builtFrom = undefined;
    };
    const refreshing = this.#refreshing.then(async () => {
      const readings = await Promise.allSettled(this.upstreams.map(read));
      const failure = readings.find((reading) => reading.status === "rejected");
      if (failure) throw failure.reason;
    });
    this.#refreshing = refreshing.catch(() => {});
    return refreshing;
  }

  /** Resolves once no refresh is under way, so that a call is not judged by a list known to be old. */
  async settled(): Promise<void> {
    await this.#refreshing;
  }

  repin(): void {
    for (const [{ name }, tools] of this.#listed) this.#pins.accept(name, tools);
  }

  get entries(): ReadonlyMap<string, Entry> {
    const pinned = this.#pins.current;
    if (pinned !== this.#builtFrom) this.#entries = this.#build();
    this.#builtFrom = pinned;
    return this.#entries;
  }

  /** The tools that a control's `lookup` may call. */
  get readers(): Map<string, RegisteredTool> {
    const readers = [...this.entries.values()].filter(
      ({ tool, drift }) => tool.effect === "read" && !drift,
    );
    return new Map(
      readers.map(({ upstream, definition, tool }) => {
        const known = registered(tool) as RegisteredTool;
        const run: RegisteredTool["implementation"]["run"] = async (args, { signal }) =>
          resultOf(await upstream.connection.call(definition, Object(args), signal));
        return [tool.name, { ...known, implementation: { ...known.implementation, run } }];
      }),
    );
  }

  #build(): Map<string, Entry> {
    const isAlone = this.upstreams.length === 1;
    const all = this.upstreams.flatMap((upstream) => {
      const pinned = this.#pins.of(upstream.name) ?? [];
      const listed = this.#listed.get(upstream) ?? [];
      // Of two with one name, a client might be shown one and be served the other.
      const firsts = listed.filter(
        (tool, index) => listed.findIndex(({ name }) => name === tool.name) === index,
      );
      return firsts.map((definition) => ({
        upstream,
        definition,
        drift: driftOf(definition, pinned),
        name: isAlone ? definition.name : `${upstream.name}_${definition.name}`,
        mcp: { server: upstream.name, name: definition.name },
      }));
    });
    const names = distinctNames(all);
    const entries = new Map<string, Entry>();
    for (const [index, { upstream, definition, drift, mcp }] of all.entries()) {
      const name = `${names[index]}`;
      const tool = {
        name,
        mcp,
        description: definition.description ?? "",
        input: definition.inputSchema,
        effect: effectOf(definition, upstream.settings),
        fingerprint: digestOf(definition),
      };
      // A server could name one tool after what another is shortened to.
      const shown = entries.has(wireName(name)) ? wireName(JSON.stringify(mcp)) : wireName(name);
      entries.set(shown, { upstream, definition, tool, drift });
    }
    return entries;
  }
}
