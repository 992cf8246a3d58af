import { ReinsError } from "../base/errors.js";

export interface Dialect {
  /** The store's clock, in milliseconds since 1970. */
  now: string;
  /** What follows a table whose rows should be kept in key order. */
  clustered: string;
}

/** Migration N takes a database from format N to N + 1. A released one is never edited. */
const MIGRATIONS: ((dialect: Dialect) => string)[] = [
  ({ clustered }) => `
    CREATE TABLE reins_runs (
      id TEXT PRIMARY KEY,
      agent TEXT NOT NULL DEFAULT '',
      status TEXT NOT NULL DEFAULT 'running',
      steps INTEGER NOT NULL DEFAULT 0,
      waiting TEXT NOT NULL DEFAULT '[]',
      length INTEGER NOT NULL DEFAULT 0,
      head TEXT NOT NULL DEFAULT '',
      epoch INTEGER NOT NULL DEFAULT 0,
      lease_until BIGINT NOT NULL DEFAULT 0,
      inbox_length INTEGER NOT NULL DEFAULT 0,
      inbox_read INTEGER NOT NULL DEFAULT 0,
      created_at BIGINT NOT NULL,
      updated_at BIGINT NOT NULL
    );
    CREATE TABLE reins_events (
      run_id TEXT NOT NULL,
      seq INTEGER NOT NULL,
      body TEXT NOT NULL,
      hash TEXT NOT NULL,
      PRIMARY KEY (run_id, seq)
    ) ${clustered};
    CREATE TABLE reins_inbox (
      run_id TEXT NOT NULL,
      key TEXT NOT NULL,
      position INTEGER NOT NULL,
      body TEXT NOT NULL,
      PRIMARY KEY (run_id, key)
    );
    CREATE TABLE reins_blobs (hash TEXT PRIMARY KEY, body TEXT NOT NULL);
    CREATE TABLE reins_run_blobs (
      run_id TEXT NOT NULL,
      hash TEXT NOT NULL REFERENCES reins_blobs,
      PRIMARY KEY (run_id, hash)
    );
    CREATE INDEX reins_run_blobs_by_hash ON reins_run_blobs (hash);`,
  () => `
    CREATE TABLE reins_debits (
      call_key TEXT NOT NULL,
      account TEXT NOT NULL,
      amount DOUBLE PRECISION NOT NULL,
      made_at BIGINT NOT NULL,
      expires_at BIGINT NOT NULL,
      PRIMARY KEY (call_key, account)
    );
    CREATE INDEX reins_debits_by_account ON reins_debits (account, made_at);
    CREATE TABLE reins_vault (
      run_id TEXT NOT NULL,
      token TEXT NOT NULL,
      body TEXT NOT NULL,
      expires_at BIGINT NOT NULL,
      PRIMARY KEY (run_id, token)
    );
    CREATE INDEX reins_vault_by_expiry ON reins_vault (expires_at);`,
];

export const FORMAT = MIGRATIONS.length;

export const CREATE_FORMAT_TABLE =
  "CREATE TABLE IF NOT EXISTS reins_format (version INTEGER NOT NULL)";
export const READ_FORMAT = "SELECT coalesce(max(version), 0) AS version FROM reins_format";

/** The SQL that brings a database at `format` up to date; empty if it is. Throws for a newer one. */
export function upgrade(format: number, dialect: Dialect, location: string): string {
  if (format > FORMAT) {
    const cause = `${location} has format ${format}, from a newer Reins; this one reads up to format ${FORMAT}.`;
    throw new ReinsError("invalid", `${cause} Upgrade Reins.`);
  }
  return MIGRATIONS.map((migration, from) =>
    from < format ? "" : `${migration(dialect)} INSERT INTO reins_format VALUES (${from + 1});`,
  ).join("");
}
