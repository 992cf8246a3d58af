import { setTimeout as sleep } from "node:timers/promises";
import type { Blueprint } from "../agent/draft.js";
import { messageOf } from "../base/errors.js";
import { maskSecrets } from "../base/secrets.js";
import type { SqlStore } from "../stores/sql.js";
import { Catalog } from "./catalog.js";
import { Host } from "./host.js";
import { Indexer } from "./indexer.js";
import { Sessions } from "./keys.js";
import { Supplies } from "./supplies.js";
import { activeAgents } from "./tallies.js";
import { Uploads } from "./uploads.js";
import { Notifier, type WebhookOptions } from "./webhook.js";

export interface PlaneOptions {
  agents?: readonly Blueprint[];
  /** Whether a URL among a hosted agent's controls is this server's. */
  isOwnUrl?(url: string): boolean;
  webhook?: WebhookOptions;
  log(line: string): void;
}

/** How often the database is asked for news, which bounds how long another server's change takes. */
const POLL = 200;

/** The control plane, apart from HTTP. All that it knows is in the database, so several can share one. */
export class Plane {
  readonly store: SqlStore;
  readonly catalog: Catalog;
  readonly sessions: Sessions;
  readonly supplies: Supplies;
  readonly uploads: Uploads;
  readonly indexer: Indexer;
  readonly host: Host;
  readonly log: PlaneOptions["log"];
  readonly #notifier: Notifier | undefined;
  readonly #stopper = new AbortController();
  readonly #chores: Promise<void>[] = [];

  constructor(
    store: SqlStore,
    { agents = [], isOwnUrl = () => false, webhook, log: write }: PlaneOptions,
  ) {
    const log = (line: string): void => write(maskSecrets(line));
    const catalog = new Catalog(store);
    const supplies = new Supplies(catalog);
    this.store = store;
    this.log = log;
    this.catalog = catalog;
    this.supplies = supplies;
    this.sessions = new Sessions(store, catalog);
    this.uploads = new Uploads(store);
    this.indexer = new Indexer(store, { notifies: webhook !== undefined, log });
    this.host = new Host(agents, { store, catalog, supplies, isOwnUrl, log });
    this.#notifier = webhook && new Notifier(store, webhook, log);
  }

  /** Those that are hosted, have ever connected, or were active in the last 30 days. */
  async agentNames(): Promise<string[]> {
    const active = await activeAgents(this.store);
    const names = new Set([
      ...this.host.blueprints.keys(),
      ...this.catalog.agents.keys(),
      ...active,
    ]);
    return [...names].filter(Boolean).sort();
  }

  /** Starts the work that no request asks for. `url` is where people reach the dashboard. */
  start(url: string): void {
    const notifier = this.#notifier;
    this.#repeat(() => this.catalog.sync());
    this.#repeat(() => this.host.wakeDue());
    this.#repeat(() => this.indexer.flush());
    this.#repeat(() => this.indexer.advance());
    if (notifier) this.#repeat(() => notifier.sendDue(url, this.#stopper.signal));
  }

  /** The store stays open. */
  async stop(): Promise<void> {
    this.#stopper.abort();
    await Promise.all(this.#chores);
    await this.indexer.flush().catch((error: unknown) => this.log(messageOf(error)));
  }

  /** A chore that gives true goes again at once. A fault is logged when it begins, not each time. */
  #repeat(chore: () => Promise<unknown>): void {
    const { signal } = this.#stopper;
    const repeat = async (): Promise<void> => {
      let fault: string | undefined;
      while (!signal.aborted) {
        let hasMore = false;
        try {
          hasMore = (await chore()) === true;
          fault = undefined;
        } catch (error) {
          if (fault !== messageOf(error)) this.log(messageOf(error));
          fault = messageOf(error);
        }
        await sleep(hasMore ? 0 : POLL, undefined, { signal }).catch(() => {});
      }
    };
    this.#chores.push(repeat());
  }
}
