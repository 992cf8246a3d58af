import { join } from "node:path";
import Database from "better-sqlite3";
import { openStore } from "reins";
import { inject, onTestFinished } from "vitest";
import { query, scratchSchema } from "./postgres.mjs";
import { folder } from "./support.js";

export const STORES = inject("stores");
/** Those that outlive a process. */
export const DATABASES = STORES.filter((kind) => kind !== "memory");

/** The location of an empty store that lasts for the test. */
export async function freshLocation(kind) {
  if (kind === "memory") return ":memory:";
  if (kind === "sqlite") return join(folder(), "reins.db");
  const { location, drop } = await scratchSchema();
  onTestFinished(drop);
  return location;
}

export function storeAt(location) {
  const store = openStore(location);
  onTestFinished(() => store.close());
  return store;
}

export const freshStore = async (kind) => storeAt(await freshLocation(kind));

/** Runs one statement behind Reins' back. */
export async function sql(location, text) {
  if (location.includes("://")) return query(location, text);
  const db = new Database(location);
  const statement = db.prepare(text);
  const rows = statement.reader ? statement.all() : void statement.run();
  db.close();
  return rows;
}

/**
 * `store` as one process sees it. After `die()` nothing more gets through, and the process's leases
 * are as good as run out. `onBoundary` is called on both sides of every write.
 */
export function mortal(store, onBoundary = () => {}) {
  const leases = new Map();
  const life = { isDead: false };
  const check = () => {
    if (life.isDead) throw new Error("the process is dead");
  };
  life.die = () => {
    life.isDead = true;
  };
  life.expireLeases = () => Promise.all([...leases].map(([id, epoch]) => store.release(id, epoch)));
  life.store = new Proxy(store, {
    get: (_, method) =>
      store[method] &&
      (async (...args) => {
        const isWrite = method === "append" || method === "post";
        if (isWrite) onBoundary(`before ${method}`);
        check();
        const result = await store[method](...args);
        if (method === "claim" && result?.isWon) leases.set(result.row.id, result.row.epoch);
        if (isWrite) onBoundary(`after ${method}`);
        check();
        return result;
      }),
  });
  return life;
}
