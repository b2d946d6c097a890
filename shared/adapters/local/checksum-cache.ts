// The checksums of shard files, by fingerprint, so that a resumed run does not read them again.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { getCacheDirectory } from "./cache-directory.ts";

/** Bounds the cache's size, and the time in which a disk can corrupt a file before publication. */
const MAX_AGE_MS = 24 * 3_600_000;
const BUSY_TIMEOUT_MS = 100;

/** A power failure can lose the last commits, but cannot corrupt the database. */
const SCHEMA = `
  PRAGMA journal_mode = WAL;
  PRAGMA synchronous = NORMAL;
  CREATE TABLE IF NOT EXISTS checksums (
    fingerprint TEXT PRIMARY KEY, crc32c INTEGER NOT NULL, expires_at INTEGER NOT NULL
  ) WITHOUT ROWID;`;

let connection: DatabaseSync | undefined;

function openDatabase(): DatabaseSync {
  mkdirSync(getCacheDirectory(), { recursive: true });
  using cleanup = new DisposableStack();
  const path = join(getCacheDirectory(), "checksums.sqlite");
  const database = cleanup.use(new DatabaseSync(path, { timeout: BUSY_TIMEOUT_MS }));
  database.exec(SCHEMA);
  database.prepare("DELETE FROM checksums WHERE expires_at <= ?").run(Date.now());
  cleanup.move();
  return database;
}

/** An error, such as a read-only or locked cache, is a cache miss. */
function queryChecksum(sql: string, ...values: (string | number)[]): unknown {
  try {
    connection ??= openDatabase();
    return connection.prepare(sql).get(...values)?.crc32c;
  } catch {
    return undefined;
  }
}

export function readCachedChecksum(fingerprint: string): number | undefined {
  const sql = "SELECT crc32c FROM checksums WHERE fingerprint = ? AND expires_at > ?";
  const crc32c = queryChecksum(sql, fingerprint, Date.now());
  return typeof crc32c === "number" ? crc32c : undefined;
}

export function writeCachedChecksum(fingerprint: string, crc32c: number): void {
  queryChecksum(
    "REPLACE INTO checksums VALUES (?, ?, ?)",
    fingerprint,
    crc32c,
    Date.now() + MAX_AGE_MS,
  );
}

export function closeChecksumCache(): void {
  connection?.close();
  connection = undefined;
}
