import pg from "pg";
import { sha256 } from "../base/json.js";
import { gatheringRenewals } from "./renewals.js";
import { CREATE_FORMAT_TABLE, type Dialect, FORMAT, READ_FORMAT, upgrade } from "./schema.js";
import { ADVANCE, type Driver, type Row } from "./sql.js";

const POSTGRES: Dialect = {
  now: "(extract(epoch FROM clock_timestamp()) * 1000)::bigint",
  clustered: "",
};

/** One statement, so that an append is one round trip and one commit. */
const APPEND = `
  WITH advanced AS (${ADVANCE}),
  inserted AS (
    INSERT INTO reins_events (run_id, seq, body, hash)
    SELECT $1, entry.* FROM advanced, unnest($12::int[], $13::text[], $14::text[]) AS entry
  )
  SELECT inbox_length FROM advanced`;

/** A server that has gone silent must stop the run, not hang it. */
const LONGEST_WAIT = 30_000;

export async function connectPostgres(url: string, location: string): Promise<Driver> {
  const pool = new pg.Pool({
    connectionString: url,
    allowExitOnIdle: true,
    connectionTimeoutMillis: LONGEST_WAIT,
    query_timeout: LONGEST_WAIT,
  });
  // A connection that breaks fails its query, if it has one. Unheard, it would end the process.
  pool.on("error", () => {});
  pool.on("connect", (client) => client.on("error", () => {}));

  const prepared = new Map<string, { name: string; text: string }>();
  const run = async (
    on: pg.Pool | pg.PoolClient,
    sql: string,
    values: unknown[],
  ): Promise<Row[]> => {
    const statement = prepared.get(sql) ?? {
      name: `reins_${sha256(sql).slice(0, 16)}`,
      text: sql.replaceAll("NOW_MS", POSTGRES.now).replace("SKIP_LOCKED", "FOR UPDATE SKIP LOCKED"),
    };
    prepared.set(sql, statement);
    return (await on.query({ ...statement, values })).rows;
  };
  const transaction = async <T>(work: (client: pg.PoolClient) => Promise<T>): Promise<T> => {
    const client = await pool.connect();
    try {
      // What is read after a lock must be fresh, whatever the server's default. The timeout frees
      // the locks of a process that freezes in the middle.
      await client.query(
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s'",
      );
      const result = await work(client);
      await client.query("COMMIT");
      client.release();
      return result;
    } catch (error) {
      // Dropping the connection rolls back, and works even if the connection is what failed.
      client.release(true);
      throw error;
    }
  };

  try {
    if ((await readFormat(pool)) !== FORMAT) {
      await transaction(async (client) => {
        await client.query("SELECT pg_advisory_xact_lock(hashtext('reins_format'))");
        await client.query(CREATE_FORMAT_TABLE);
        await client.query(upgrade(await readFormat(client), POSTGRES, location));
      });
    }
  } catch (error) {
    await pool.end();
    throw error;
  }

  return {
    query: (sql, ...values) => run(pool, sql, values),
    lock: "SELECT pg_advisory_xact_lock(hashtext($1))",
    guarded: (statements, guards) =>
      transaction(async (client) => {
        const results: Row[][] = [];
        for (const [sql, ...values] of statements) {
          const rows = await run(client, sql, values);
          if (rows.length === 0 && results.length < guards) break;
          results.push(rows);
        }
        return results;
      }),
    append: (advance, entries) => {
      const columns = (["seq", "body", "hash"] as const).map((key) =>
        entries.map((entry) => entry[key]),
      );
      return run(pool, APPEND, [...advance, ...columns]);
    },
    renew: gatheringRenewals((sql, values) => run(pool, sql, values)),
    close: () => pool.end(),
  };
}

async function readFormat(on: pg.Pool | pg.PoolClient): Promise<number> {
  const { rows } = await on.query("SELECT to_regclass('reins_format') AS found");
  return rows[0].found ? (await on.query(READ_FORMAT)).rows[0].version : 0;
}
