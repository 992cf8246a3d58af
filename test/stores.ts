import { randomUUID } from "node:crypto";
import { join } from "node:path";
import Database from "better-sqlite3";
import pg from "pg";
import { openStore } from "reins";
import { inject, onTestFinished } from "vitest";
import { folder } from "./support.js";

export const STORES = inject("stores");
/** Those that outlive a process. */
export const DATABASES = STORES.filter((kind) => kind !== "memory");

export function postgresUrl() {
  const url = process.env.REINS_TEST_POSTGRES;
  if (!url) throw new Error("Set REINS_TEST_POSTGRES, or run under scripts/with-postgres.sh.");
  return url;
}

/** The location of an empty store that lasts for the test. */
export async function freshLocation(kind) {
  if (kind === "memory") return ":memory:";
  if (kind === "sqlite") return join(folder(), "reins.db");
  const schema = `test_${randomUUID().replaceAll("-", "")}`;
  await sql(postgresUrl(), `CREATE SCHEMA ${schema}`);
  onTestFinished(() => sql(postgresUrl(), `DROP SCHEMA ${schema} CASCADE`));
  const url = new URL(postgresUrl());
  url.searchParams.set("options", `-c search_path=${schema}`);
  return url.href;
}

export function storeAt(location) {
  const store = openStore(location);
  onTestFinished(() => store.close());
  return store;
}

export const freshStore = async (kind) => storeAt(await freshLocation(kind));

/** Runs one statement behind Reins' back. */
export async function sql(location, text) {
  if (!location.includes("://")) {
    const db = new Database(location);
    const statement = db.prepare(text);
    const rows = statement.reader ? statement.all() : void statement.run();
    db.close();
    return rows;
  }
  const client = new pg.Client(location);
  await client.connect();
  return (await client.query(text).finally(() => client.end())).rows;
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
