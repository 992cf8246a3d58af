import { setMaxListeners } from "node:events";
import type { Blueprint } from "../agent/draft.js";
import { type Loader, loaderFor } from "../agent/loader.js";
import { within } from "../base/deadline.js";
import { invalid, messageOf, ReinsError } from "../base/errors.js";
import { canonical } from "../base/json.js";
import { suggest } from "../base/words.js";
import { pauseOf } from "../controls/served.js";
import { isHalted, type Outcome } from "../journal/outcome.js";
import { findRun, readRun } from "../journal/read.js";
import { type DriveRequest, drive } from "../run/drive.js";
import type { Plan } from "../run/run.js";
import type { SqlStore } from "../stores/sql.js";
import type { Catalog } from "./catalog.js";
import { ownershipOf } from "./ownership.js";
import type { Supplies } from "./supplies.js";

const DUE = `
  SELECT id, agent, key_id FROM reins_runs
  WHERE wake_at <= NOW_MS AND lease_until <= NOW_MS AND length > 0 ORDER BY wake_at`;
const SET_DUE = "UPDATE reins_runs SET wake_at = NOW_MS + $2 WHERE id = $1 RETURNING inbox_length";
/** Mail that came meanwhile, or a new owner, keeps the run due. `$3` is when to look again, or 0. */
const REST = `
  UPDATE reins_runs SET wake_at = nullif(CAST($3 AS BIGINT), 0)
  WHERE id = $1 AND inbox_length = $2 AND lease_until = 0 AND (status <> 'running' OR length = 0)`;

const RETRY_AFTER_FAULT = 60_000;
/** The rest of a backlog waits for the next look, so that a restart does not start all at once. */
const MOST_WOKEN = 100;

interface Surroundings {
  store: SqlStore;
  catalog: Catalog;
  supplies: Supplies;
  isOwnUrl(url: string): boolean;
  log(line: string): void;
}

/**
 * Drives the runs of the agents that a server was started with. A run is marked due in the database
 * before it is driven and until it rests, so any server that hosts its agent takes it up after a crash.
 */
export class Host {
  readonly blueprints = new Map<string, Blueprint>();
  readonly #around: Surroundings;
  /** One for each agent and group, since a key's group brings controls of its own. */
  readonly #loaders = new Map<string, Loader>();
  readonly #driving = new Map<Promise<unknown>, string>();
  /** Runs that are due, and not worth trying until the log of changes is longer than this. */
  readonly #heldAt = new Map<string, number>();
  readonly #interrupter = new AbortController();
  #isStopping = false;

  constructor(blueprints: readonly Blueprint[], around: Surroundings) {
    this.#around = around;
    setMaxListeners(0, this.#interrupter.signal);
    for (const blueprint of blueprints) {
      const { name } = blueprint.definition;
      if (this.blueprints.has(name))
        throw invalid([
          blueprint.source.problem(["name"], `Two agents are called "${name}". Rename one.`),
        ]);
      this.blueprints.set(name, blueprint);
    }
  }

  plan(agent: string, group?: string): Promise<Plan> {
    const blueprint = this.blueprints.get(agent);
    if (!blueprint) {
      const names = [...this.blueprints.keys()];
      const mend = names.length > 0 ? suggest(agent, names) : 'Name its file after "reins serve".';
      throw new ReinsError("not_found", `This server does not host "${agent}". ${mend}`);
    }
    const { store, supplies } = this.#around;
    const key = canonical([agent, group]);
    const hostFeed = supplies.feed(agent, group, {
      isStopping: () => this.#isStopping,
      standsFor: this.#around.isOwnUrl,
    });
    const loader = this.#loaders.get(key) ?? loaderFor(blueprint, { store, hostFeed });
    this.#loaders.set(key, loader);
    return loader.plan();
  }

  /** Throws if `agent` cannot take work now. */
  async ready(agent: string, keyId: number): Promise<Plan> {
    const plan = await this.plan(agent, this.#around.catalog.keys.get(keyId)?.group);
    if (this.#isStopping) throw new ReinsError("store", "The server is shutting down. Try again.");
    if (plan.controls.halt) throw new ReinsError("conflict", pauseOf(agent));
    return plan;
  }

  /** Returns once the request is stored and would survive a crash. The run goes on by itself. */
  begin(plan: Plan, request: DriveRequest): Promise<void> {
    return new Promise((resolve, reject) => {
      const { message } = request;
      const onEvent: DriveRequest["onEvent"] = (event) => {
        if (!message || (event.type === "input" && event.messageId === message.messageId))
          resolve();
      };
      this.#drive(plan, { ...request, onEvent, onHeld: resolve }).then(
        (outcome) =>
          outcome.status === "failed" ? reject(new ReinsError("store", outcome.reason)) : resolve(),
        reject,
      );
    });
  }

  /** Takes up the runs that have mail, an expired request, or no live owner. */
  async wakeDue(): Promise<void> {
    if (this.blueprints.size === 0) return;
    const { store, catalog, log } = this.#around;
    const rows = await store.query(DUE);
    const busy = new Set(this.#driving.values());
    const due = rows
      .map((row) => ({ runId: `${row.id}`, agent: `${row.agent}`, keyId: Number(row.key_id) }))
      .filter(({ runId, agent }) => this.blueprints.has(agent) && !busy.has(runId))
      .filter(({ agent }) => !catalog.agents.get(agent)?.paused)
      .filter(({ runId }) => this.#heldAt.get(runId) !== catalog.changes.length);
    for (const { runId, agent, keyId } of due.slice(0, MOST_WOKEN)) {
      const putOff = async (error: unknown): Promise<void> => {
        if (Object(error).code === "busy") return;
        log(`Run "${runId}" cannot go on, and is tried again in a minute: ${messageOf(error)}`);
        // If the store is what failed, the run is still due.
        await store.query(SET_DUE, runId, RETRY_AFTER_FAULT).catch(() => {});
      };
      const plan = await this.plan(agent, catalog.keys.get(keyId)?.group).catch(putOff);
      if (plan && !this.#isStopping) this.#drive(plan, { runId }).catch(putOff);
    }
  }

  /**
   * Whether a server goes on with a run that has been decided. It takes over one that `reins run`
   * started on this database with the very same agent and model.
   */
  async takesUp(runId: string): Promise<boolean> {
    const { store } = this.#around;
    const ownership = await ownershipOf(store, runId);
    if (ownership?.isHosted) return true;
    // A journal that a key uploaded must never steer this process's tools.
    if (ownership?.keyId !== 0) return false;
    const origin = this.blueprints.get((await findRun(store, runId)).agent)?.origin;
    if (!origin) return false;
    const { configuration } = await readRun(store, runId);
    if (canonical(configuration?.origin) !== canonical(origin)) return false;
    await store.query("UPDATE reins_runs SET is_hosted = 1, wake_at = NOW_MS WHERE id = $1", runId);
    return true;
  }

  /** Lets each run finish the action that it is in, for up to `grace` ms. All stay due. */
  async close(grace: number): Promise<void> {
    this.#isStopping = true;
    const settled = (): Promise<unknown> => Promise.allSettled(this.#driving.keys());
    await within(grace, undefined, settled);
    this.#interrupter.abort();
    await settled();
    await Promise.all([...this.#loaders.values()].map((loader) => loader.close()));
  }

  #drive(plan: Plan, request: DriveRequest): Promise<Outcome> {
    const driving = this.#driveAndRest(plan, request).finally(() => this.#driving.delete(driving));
    this.#driving.set(driving, request.runId);
    return driving;
  }

  async #driveAndRest(plan: Plan, request: DriveRequest): Promise<Outcome> {
    const { store, catalog } = this.#around;
    const { runId } = request;
    const changesBefore = catalog.changes.length;
    this.#heldAt.delete(runId);
    const [before] = await store.query(SET_DUE, runId, 0);
    const { signal } = this.#interrupter;
    const outcome = await drive(plan, store, { ...request, drains: true, isHost: true, signal });
    // A pause may have stopped it short, even one that is over by now.
    const wasPaused = catalog.changes
      .slice(changesBefore)
      .some((change) => change.type === "agent_changed" && change.name === plan.agent);
    const mayBeHalted = outcome.status === "waiting" || outcome.status === "cancelled";
    if (mayBeHalted && (wasPaused || plan.controls.halt)) return outcome;
    // A sub-agent is paused. A person's cancel could give the same reason.
    if (isHalted(outcome) && !(await readRun(store, runId)).task.cancel) {
      this.#heldAt.set(runId, changesBefore);
      return outcome;
    }
    const expiry = Math.min(
      ...(outcome.waiting ?? []).map(({ expiresAt = Infinity }) => expiresAt),
    );
    await store.query(REST, runId, Number(before?.inbox_length), expiry < Infinity ? expiry : 0);
    return outcome;
  }
}
